"""The scores of verification: how well one threshold on the distance parts alike pairs from unlike ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from metricknn.scoring.retrieval import Retrieval
from metricknn.scoring.roc import Roc, auc, average_precision, equal_error_rate, log_auc, tar_at


@dataclass(frozen=True)
class PairScore(Retrieval):
    """A score of pairs. ``values`` gives each row's part in it, as `Roc.by_row` does."""

    values: Callable[[Roc], np.ndarray]


class PairError(PairScore):
    """A score of pairs that should be low."""

    sign = -1


def tar_score(far: float) -> PairScore:
    """The share of the alike pairs that is accepted while at most ``far`` of the unlike ones are."""
    return PairScore(f"tar-at-{far:g}", f"TAR at FAR {far:g}", partial(_tar, far))


def _tar(far: float, roc: Roc) -> np.ndarray:
    # Where unlike pairs tie, no threshold gives exactly that FAR.
    reached = roc.unlike[roc.place_of(far)] / roc.unlike[-1]
    return roc.by_row(partial(tar_at, reached))


AUC = PairScore("pair-auc", "AUC", partial(Roc.by_row, measure=auc))
LOG_AUC = PairScore("pair-log-auc", "log AUC", partial(Roc.by_row, measure=log_auc))
AVERAGE_PRECISION = PairScore("pair-ap", "average precision", partial(Roc.by_row, measure=average_precision))
EER = PairError("eer", "EER", partial(Roc.by_row, measure=equal_error_rate))
PAIR_SCORES = (AUC, LOG_AUC, AVERAGE_PRECISION, EER, tar_score(0.01), tar_score(0.001))
