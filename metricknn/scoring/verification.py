"""The scores of verification: how well one threshold on the distance parts alike pairs from unlike ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from metricknn.scoring.outcome import Outcome
from metricknn.scoring.retrieval import OfDistances
from metricknn.scoring.roc import AllPairs, Roc, auc, average_precision, equal_error_rate, log_auc, tar_at
from metricknn.scoring.score import Reader, Reading


class PairReader(Reader):
    """Scores every pair of the rows that are judged, but for pairs within a group. It needs no neighbours."""

    def finish(self) -> Reading:
        from metricknn.search.cpu.pair_distances import PairDistances  # it loads the compiler

        search = self.search
        rows = search.searcher.references if search.queries is None else search.queries
        units = np.arange(len(self.truth)) if search.units is None else search.units
        pairs = AllPairs(self.truth, units if search.groups is None else search.own_groups, search.engine.memory)
        roc = Roc(PairDistances(rows, search.searcher.fitted, search.engine), pairs, units)
        return Reading({}, Outcome.measuring(self.truth, {score.name: score.values(roc) for score in self.scores}))


@dataclass(frozen=True)
class PairScore(OfDistances):
    """A score of pairs. ``values`` gives each row's part in it, as `Roc.by_row` does."""

    values: Callable[[Roc], np.ndarray] = field(compare=False)

    reader = PairReader

    def counted(self, outcome: Outcome) -> Outcome:
        """The values allow already for the pairs that rows share, so their variance is not enlarged again."""
        return replace(super().counted(outcome), overlap=1.0)


class PairError(PairScore):
    """A score of pairs that should be low."""

    sign = -1


def tar_score(far: float) -> PairScore:
    """The share of the alike pairs that is accepted while at most ``far`` of the unlike ones are."""
    return PairScore(f"tar-at-{far:g}", f"TAR at FAR {far:g}", partial(_tar, far))


def _tar(far: float, roc: Roc) -> np.ndarray:
    # Where unlike pairs tie, no threshold gives exactly that FAR.
    reached = roc.unlike[roc.place_of(far)] / roc.sizes[1]
    return roc.by_row(partial(tar_at, reached))


AUC = PairScore("pair-auc", "pair AUC", partial(Roc.by_row, measure=auc))
LOG_AUC = PairScore("pair-log-auc", "pair log AUC", partial(Roc.by_row, measure=log_auc))
AVERAGE_PRECISION = PairScore("pair-ap", "pair average precision", partial(Roc.by_row, measure=average_precision))
EER = PairError("eer", "EER", partial(Roc.by_row, measure=equal_error_rate))
PAIR_SCORES = {one.name: one for one in (AUC, LOG_AUC, AVERAGE_PRECISION, EER, tar_score(0.01), tar_score(0.001))}
