"""What is shown of a `Study`: a section for each chapter, with the table of its claims and then its results."""

from collections import Counter
from typing import Any

from metricknn.report import Section, study_charts
from metricknn.report.result_tables import by_k, first, headlines, times
from metricknn.report.table import Table
from metricknn.report.views.result import entry
from metricknn.studies.claims import FAILS, HOLDS, NOISE, Chapter, Study


def verdict(study: Study) -> str:
    counts = Counter(claim.status for claim in study.claims)
    return (
        f"Of {len(study.claims)} findings of the papers, these rows confirm {counts[HOLDS]}, "
        f"contradict {counts[FAILS]} and leave {counts[NOISE]} within noise."
    )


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
    results = chapter.results
    if not results:
        return Section(chapter.title, sentences=chapter.notes)
    # Each width of the study of dimension has rows of its own, so no result there is the others' baseline.
    scores = headlines(results, None if chapter.name == "dimension" else first(results))
    charts = getattr(study_charts, chapter.name, study_charts.usual)
    rows = [{"Finding": claim.statement, "Measured": claim.evidence, "Here": claim.status} for claim in chapter.claims]
    claims = Table("The papers' findings", rows, "Differences are in points of test accuracy, with 95% intervals.")
    tables = [claims, scores, by_k(results, detail=True), times(results)]
    return Section(chapter.title, tables, lambda: charts(chapter), chapter.notes)
