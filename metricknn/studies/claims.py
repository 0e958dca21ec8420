"""The papers' findings as claims that can be tested, and the record that `study` returns."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from metricknn.evaluation.intervals import Estimate
from metricknn.evaluation.result import Result
from metricknn.evaluation.summary import compare
from metricknn.exhibits.charts import Chart
from metricknn.exhibits.findings import Findings, Section
from metricknn.exhibits.table import Table

HOLDS, FAILS, NOISE = "holds", "does not hold", "within noise"


class Claim(NamedTuple):
    """A finding of the papers, what was measured, and whether it `HOLDS`, `FAILS` or is within `NOISE` here."""

    statement: str
    evidence: str
    status: str


def beats(statement: str, winner: Result, loser: Result) -> Claim:
    """The claim that one pipeline is more accurate than another."""
    comparison = compare(loser, winner)
    return Claim(statement, comparison.gain.points(), {"better": HOLDS, "worse": FAILS}.get(comparison.finding, NOISE))


def matches(statement: str, first: Result, second: Result) -> Claim:
    """The claim that the choice between two pipelines matters little: by under one point, either way."""
    gain = compare(second, first).gain
    near, far = max(gain.low, -gain.high), max(-gain.low, gain.high)
    return Claim(statement, gain.points(), HOLDS if far < 0.01 else FAILS if near > 0.01 else NOISE)


def positive(statement: str, found: Estimate, evidence: str = "") -> Claim:
    """The claim that a quantity is above 0."""
    return Claim(statement, evidence or found.points(), HOLDS if found.low > 0 else FAILS if found.high < 0 else NOISE)


@dataclass(frozen=True)
class Chapter:
    """One study: its results by name, and what they show."""

    title: str
    results: Mapping[str, Result]
    claims: Sequence[Claim] = ()
    tables: Sequence[Table] = ()
    make_charts: Callable[[], Sequence[Chart]] = tuple
    notes: Sequence[str] = ()

    def section(self) -> Section:
        """Its tables, followed by the table of its claims."""
        rows = [{"Finding": claim.statement, "Measured": claim.evidence, "Here": claim.status} for claim in self.claims]
        claims = Table("The papers' findings", rows, "Differences are in points of test accuracy, with 95% intervals.")
        return Section(self.title, self.notes, [*self.tables, claims], self.make_charts)


@dataclass(frozen=True, eq=False, repr=False)
class Study(Findings):
    """What `study` found: a chapter for each study, by name."""

    chapters: Mapping[str, Chapter]

    @property
    def claims(self) -> list[Claim]:
        """Every finding that was tested."""
        return [claim for chapter in self.chapters.values() for claim in chapter.claims]

    @property
    def verdict(self) -> str:
        counts = Counter(claim.status for claim in self.claims)
        verdict = (
            f"Of {len(self.claims)} findings of the papers, these rows confirm {counts[HOLDS]}, "
            f"contradict {counts[FAILS]} and leave {counts[NOISE]} within noise."
        )
        contradicted = "; ".join(claim.statement for claim in self.claims if claim.status == FAILS)
        return f"{verdict} Contradicted: {contradicted}." if 0 < counts[FAILS] <= 3 else verdict

    def record(self) -> dict[str, Any]:
        results, claims = [], []
        for study, chapter in self.chapters.items():
            results += [result.entry() | {"name": name, "study": study} for name, result in chapter.results.items()]
            claims += [claim._asdict() | {"study": study} for claim in chapter.claims]
        return {"verdict": self.verdict, "results": results, "claims": claims}

    def _describe(self) -> list[Section]:
        return [chapter.section() for chapter in self.chapters.values()]
