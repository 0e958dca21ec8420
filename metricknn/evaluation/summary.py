"""Several results on the same rows, compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from metricknn.evaluation.intervals import Comparison, paired
from metricknn.evaluation.result import Result
from metricknn.evaluation.tables import evidence
from metricknn.exhibits.findings import Findings, Section


def compare(baseline: Result, challenger: Result) -> Comparison:
    """The challenger's gain in its score, with a paired 95% interval and McNemar's test. Each keeps its own K."""
    return paired(baseline.answers, challenger.answers, challenger.score)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Findings):
    """Results side by side. The first is the baseline, against which each of the others is tested."""

    results: Sequence[Result]

    @property
    def best(self) -> Result:
        """The last learned metric, or else the one that validated best, or else the first. Test rows play no part."""
        learned = [result for result in self.results if result.projection.method is not None]
        if learned:
            return learned[-1]
        return max(self.results, key=lambda result: result.validation.curve.max() if result.validation else 0)

    @property
    def verdict(self) -> str:
        baseline, best = self.results[0], self.best
        if len(self.results) == 1:
            return best.verdict
        if best.projection.method is None and best.validation is None:
            return "Nothing was validated, so no pipeline is preferred; let --cv choose, without --k, to get one."
        verdict = best.verdict if best.projection.method else f"Best on the training rows: {best.verdict}"
        if best is baseline or best.outcome is None or baseline.outcome is None:
            return verdict
        comparison = compare(baseline, best)
        verdict += " " + comparison.sentence("It", f"the baseline ({baseline.name})")
        if best.projection.method and comparison.finding != "better":
            verdict += " Learning did not help on the test rows."
        return verdict

    def _describe(self) -> list[Section]:
        return evidence(self.results, best=self.best)

    def record(self) -> dict[str, Any]:
        baseline, *others = self.results
        comparisons = [
            compare(baseline, other).entry(other.name, baseline.name)
            for other in others
            if baseline.outcome and other.outcome
        ]
        entries = [result.entry() for result in self.results]
        return {"verdict": self.verdict, "results": entries, "comparisons": comparisons}
