"""Several results on the same rows, compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metricknn.evaluation.findings import Findings
from metricknn.evaluation.intervals import Comparison, paired, paired_means
from metricknn.evaluation.result import Result
from metricknn.evaluation.scores import MAP_AT_R, merit


def compare(baseline: Result, challenger: Result) -> Comparison:
    """The challenger's gain in its score, with a paired 95% interval and McNemar's test. Each keeps its own K."""
    if challenger.goal != MAP_AT_R:
        return paired(baseline.answers, challenger.answers, challenger.score)
    if baseline.average_precisions is None or challenger.average_precisions is None:
        raise ValueError(f"{baseline.name} has no retrieval scores; evaluate it with `retrieval=True`")
    if not np.array_equal(baseline.problem.truth, challenger.problem.truth):
        raise ValueError("the two results were scored on different rows; evaluate both on the same queries")
    groups = challenger.problem.sampling_groups
    return paired_means(MAP_AT_R, baseline.average_precisions, challenger.average_precisions, groups)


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
    if result.validation_map_at_r is not None:
        return result.validation_map_at_r
    return merit(result.score, result.validation.curve).max() if result.validation else -math.inf
