"""What is shown of a `Study`: a section for each chapter, with the table of its claims and then its own layout."""

from collections import Counter
from typing import Any

from metricknn.report import Section, study_layouts
from metricknn.report.table import Table
from metricknn.report.views.result import entry
from metricknn.studies.claims import FAILS, HOLDS, NOISE, Chapter, Study


def verdict(study: Study) -> str:
    counts = Counter(claim.status for claim in study.claims)
    text = (
        f"Of {len(study.claims)} findings of the papers, these rows confirm {counts[HOLDS]}, "
        f"contradict {counts[FAILS]} and leave {counts[NOISE]} within noise."
    )
    contradicted = "; ".join(claim.statement for claim in study.claims if claim.status == FAILS)
    return f"{text} Contradicted: {contradicted}." if 0 < counts[FAILS] <= 3 else text


def sections(study: Study) -> list[Section]:
    return list(map(_section, study.chapters.values()))


def record(study: Study) -> dict[str, Any]:
    results = []
    claims = []
    for name, chapter in study.chapters.items():
        results += [entry(result) | {"name": key, "study": name} for key, result in chapter.results.items()]
        claims += [claim._asdict() | {"study": name} for claim in chapter.claims]
    return {"results": results, "claims": claims}


def _section(chapter: Chapter) -> Section:
    tables, make_charts = getattr(study_layouts, chapter.name)(chapter) if chapter.results else ([], tuple)
    rows = [{"Finding": claim.statement, "Measured": claim.evidence, "Here": claim.status} for claim in chapter.claims]
    claims = Table("The papers' findings", rows, "Differences are in points of test accuracy, with 95% intervals.")
    return Section(chapter.title, [claims, *tables], make_charts, chapter.notes)
