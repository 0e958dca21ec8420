"""Random draws of batches and of pairs. All batches have one size and hold no row twice."""

import numpy as np

from metricknn.data.units import shuffle_classes

_RUN = 4


def random_batches(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """One epoch of ``count`` rows in random order: row numbers shaped (batches, size)."""
    return _cut(rng.permutation(count), size)


def paired_batches(codes: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """One epoch in which rows come in runs of a few of one class, so that every batch holds positive pairs.

    Each class's runs are spread evenly through the epoch, so a rare class meets the common ones as often as it can.
    The rows that are alone in their class are spread as if they were one class.
    """
    order, ranks = shuffle_classes(codes, rng)
    counts = np.bincount(codes)
    run_length = np.clip(size // 4, 2, _RUN)
    runs = np.maximum(counts // run_length, 1)
    phases = rng.random(len(counts))
    for kind in (counts == 1, (counts > 1) & (runs == 1)):
        phases[kind] = (rng.permutation(kind.sum()) + rng.random()) / max(kind.sum(), 1)
    classes = codes[order]
    run_numbers = ranks * runs[classes] // counts[classes]
    places = (run_numbers + phases[classes]) / runs[classes]
    return _cut(order[np.argsort(places, kind="stable")], size)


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


def _cut(order: np.ndarray, size: int) -> np.ndarray:
    """The last batch reaches back into the one before it, so that it is full."""
    starts = np.minimum(np.arange(0, len(order), size), len(order) - size)
    return np.sort(order[starts[:, None] + np.arange(size)], axis=1)
