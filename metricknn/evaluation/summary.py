"""Several results on the same rows, compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metricknn.data.copies import chance_matches
from metricknn.data.data import Data
from metricknn.evaluation.findings import Findings
from metricknn.evaluation.result import Result
from metricknn.scoring import Comparison, paired
from metricknn.scoring.outcome import as_columns

_OTHER_ROWS = "the two results were scored on different rows; evaluate both on the same queries"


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


def matching_rows(first: Data, second: Data) -> np.ndarray:
    """For each row of ``first``, the number of the same row in ``second``. It refuses rows that are not the same."""
    if len(first) != len(second):
        raise ValueError(_OTHER_ROWS)
    labels = first.task.targets
    others = first.task.aligned(second.task).targets
    order = np.arange(len(first))
    if first.rows is not second.rows and first.shape == second.shape:
        ours, theirs = first.fingerprints, second.fingerprints
        if np.array_equal(np.sort(ours), np.sort(theirs)):
            order[_sorted(ours, labels)] = _sorted(theirs, others)
        elif np.sum(np.isin(ours, theirs) & (ours != theirs)) > chance_matches(ours, len(ours), first.is_discrete):
            raise ValueError(_OTHER_ROWS)
    if not np.array_equal(labels, others[order]):
        raise ValueError(_OTHER_ROWS)
    return order


def _sorted(fingerprints: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The row numbers in order of content, and among copies in order of their targets."""
    return np.lexsort((*as_columns(targets).T, fingerprints))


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
