"""The pairs of rows that ITML and MMC constrain: all there are, or a sample if there are too many."""

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, read
from metricknn.learning.training_set import TrainingSet


def require_room(data: TrainingSet, pairs: int) -> None:
    """Refuse more pairs than fit in memory."""
    require_memory(32 * pairs * data.rows.shape[1], f"{pairs:,} pairs", "lower `pairs` or `pca`", data.engine.memory)


def draw_pairs(codes: np.ndarray, count: int, rng: np.random.Generator, *, same: bool) -> np.ndarray:
    """At most ``count`` distinct pairs of row numbers, shaped (pairs, 2), within classes or across them.

    The pairs are numbered without being listed: in class order, a row's partners are one run of later rows.
    """
    order = np.argsort(codes, kind="stable")
    class_ends = np.bincount(codes).cumsum()[codes[order]]
    firsts = np.arange(len(codes)) + 1 if same else class_ends
    stops = class_ends if same else len(codes)
    ends = (stops - firsts).cumsum()
    numbers = rng.choice(ends[-1], min(count, ends[-1]), replace=False)
    rows = np.searchsorted(ends, numbers, side="right")
    return order[np.column_stack([rows, (stops - ends)[rows] + numbers])]


def differences(rows: Rows, pairs: np.ndarray) -> np.ndarray:
    """Each pair's first row minus its second, shaped (pairs, width)."""
    gaps = read(rows, pairs[:, 0])
    gaps -= read(rows, pairs[:, 1])
    return gaps
