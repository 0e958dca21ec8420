"""Several results on the same rows, compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from metricknn.evaluation.findings import Findings
from metricknn.evaluation.intervals import Comparison, paired
from metricknn.evaluation.result import Result
from metricknn.evaluation.scores import merit


def compare(baseline: Result, challenger: Result) -> Comparison:
    """The challenger's gain in its score, with a paired 95% interval and McNemar's test. Each keeps its own K."""
    return paired(baseline.answers, challenger.answers, challenger.score)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Findings):
    """Results side by side. The first is the baseline, against which each of the others is tested."""

    view_name = "summary"

    results: Sequence[Result]

    @property
    def best(self) -> Result:
        """The last learned metric, or else the one that validated best, or else the first. Test rows play no part."""
        learned = [result for result in self.results if result.projection.method is not None]
        if learned:
            return learned[-1]
        return max(self.results, key=_best_in_validation)


def _best_in_validation(result: Result) -> float:
    return merit(result.score, result.validation.curve).max() if result.validation else -math.inf
