"""Several results on the same rows, compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metricknn.evaluation.findings import Findings
from metricknn.evaluation.result import Result
from metricknn.evaluation.same_rows import matching_rows
from metricknn.scoring import Comparison, paired


def compare(baseline: Result, challenger: Result) -> Comparison:
    """The challenger's gain in its score, with a paired 95% interval and test. Each keeps its own K.

    Both must have been scored on the same rows, in any order, though perhaps as different embeddings of them.
    """
    if not (isinstance(baseline, Result) and isinstance(challenger, Result)):
        raise TypeError("compare takes two results of evaluate; for retrieval or pairs, call one.against(the other)")
    score = challenger.goal
    if baseline.task != challenger.task:
        raise ValueError("the two results are of different tasks; evaluate both with the same `task`")
    # A score that depends on no K needs no predictions.
    first, second = (
        (result.measured if score.by_k is not score else None) or result.answers for result in (baseline, challenger)
    )
    return paired(score, first, second.select(matching_rows(baseline.scored, challenger.scored)))


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Findings):
    """Results side by side. The first is the baseline, against which each of the others is tested."""

    view_name = "summary"

    results: Sequence[Result]

    @property
    def best(self) -> Result:
        """The last learned metric, or else the one that validated best, or else the first. Test rows play no part."""
        learned = [result for result in self.results if result.projection.learned]
        return learned[-1] if learned else max(self.results, key=validation_merit)


def validation_merit(result: Result) -> float:
    """How well a result validated, higher where better; the least possible if it was not validated."""
    return float(np.nan_to_num(result.goal.sign * result.validation_score, nan=-np.inf))
