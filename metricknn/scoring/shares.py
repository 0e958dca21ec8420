"""What the scores of each class's probability need, where the probabilities are given and no search is read."""

import numpy as np

from metricknn.scoring.log_loss import LOG_LOSS
from metricknn.scoring.roc_auc import ROC_AUC

_LEAST_PROBABILITY = 1e-15


def measures_of(probabilities: np.ndarray, codes: np.ndarray) -> dict[str, np.ndarray]:
    """What log loss and ROC AUC need, from a column of probabilities for each class, and the rows' true classes."""
    losses = -np.log(probabilities[np.arange(len(codes)), codes].clip(_LEAST_PROBABILITY))
    return {LOG_LOSS.name: losses, ROC_AUC.name: probabilities}
