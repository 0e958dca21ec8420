"""The learners that have a closed form in scatter matrices: within-class whitening, RCA, LDA and LFDA."""

from collections.abc import Callable

import numpy as np

from metricknn.data.rows import Rows, Selected, read, spans
from metricknn.data.units import shuffle_classes
from metricknn.learning.training_set import Solution, TrainingSet

Ridge = float | str | None

_RIDGES = (100.0, 10.0, 1.0, 0.1, 0.01, 0.001)
_UNVALIDATED_RIDGE = 0.1
_MOST_OF_A_CLASS = 2000


def whiten(data: TrainingSet, *, ridge: Ridge = None) -> Solution:
    """``L = (W + ridge w I) ** -1/2``, where W is the within-class covariance and w its mean eigenvalue.

    On chunks of alike rows it is relevant components analysis (Bar-Hillel et al.), which for a lower dim is `lda`.
    """
    if data.dim < data.width:
        return lda(data, ridge=ridge)
    classes = _Scatter(data)
    return classes.solve(classes.within_axes(), ridge, lambda whitener: whitener)


def lda(data: TrainingSet, *, ridge: Ridge = None) -> Solution:
    """Linear discriminant analysis: whiten as `whiten` does, then keep the class means' ``dim`` leading axes."""
    classes = _Scatter(data)
    few_chunks = len(classes.spread) < data.dim

    def reduce(whitener: np.ndarray) -> np.ndarray:
        return np.linalg.svd(classes.spread @ whitener.T, full_matrices=few_chunks).Vh[: data.dim] @ whitener

    return classes.solve(classes.within_axes(), ridge, reduce)


def lfda(data: TrainingSet, *, neighbors: int = 7, ridge: Ridge = None) -> Solution:
    """Local Fisher discriminant analysis (Sugiyama): LDA in which only near rows of a class are drawn together.

    Two rows of a class have the affinity ``exp(-d / (s_i s_j))``, where d is their squared distance and s a row's
    distance to the ``neighbors``-th nearest of its class. Each axis is weighted by the root of its eigenvalue.
    """
    classes = _Scatter(data, most=_MOST_OF_A_CLASS)
    count = len(classes.codes)
    within = np.zeros_like(classes.within)
    between = classes.within + classes.spread.T @ classes.spread / count
    for members in np.split(np.arange(count), np.flatnonzero(np.diff(classes.codes)) + 1):
        data.progress("solving: local scatter", members[0], count)
        rows = read(classes.rows, members) - classes.means[classes.codes[members[0]]]
        local = _local_scatter(rows, neighbors) / count
        within += local / len(rows)
        # The total scatter counts a class's pairs in full. Here they count by their affinity, and against parting.
        between += local / count - local / len(rows) - len(rows) * (rows.T @ rows) / count**2
    data.progress("solving: local scatter", count, count)

    def reduce(whitener: np.ndarray) -> np.ndarray:
        ratios, axes = np.linalg.eigh(whitener @ between @ whitener.T)
        return (axes * np.sqrt(ratios.clip(0))).T[::-1][: data.dim] @ whitener

    return classes.solve(np.linalg.eigh(within), ridge, reduce)


def class_means(rows: Rows, codes: np.ndarray) -> np.ndarray:
    """Each class's mean row, shaped (classes, width)."""
    counts = np.bincount(codes)
    sums = np.zeros((len(counts), rows.shape[1]))
    for part in spans(0, len(codes), 1024):
        np.add.at(sums, codes[part], read(rows, part))
    return sums / np.maximum(counts, 1)[:, None]


def within_scatter(rows: Rows, codes: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``sum_i weights[c] (x_i - means[c]) (x_i - means[c]).T``, where c is row i's class."""
    scatter = np.zeros((rows.shape[1],) * 2)
    for part in spans(0, len(codes), 1024):
        gaps = (read(rows, part) - means[codes[part]]) * np.sqrt(weights[codes[part], None])
        scatter += gaps.T @ gaps
    return scatter


class _Scatter:
    """The classes, or chunks of alike rows. With ``most``, that many rows of each at most, class by class.

    Attributes:
        within: The covariance of the rows about their classes' ``means``.
        spread: The means about their own mean, each times the root of its class's size.
    """

    def __init__(self, data: TrainingSet, most: int | None = None) -> None:
        data.progress("solving: class covariance", 0, 1)
        self._data = data
        members, codes = data.supervision.chunks()
        if most is not None:
            order, ranks = shuffle_classes(codes, data.rng)
            members = members[order[ranks < most]]
            codes = codes[order[ranks < most]]
        self.rows = Selected(data.rows, members)
        self.codes = codes
        self.means = class_means(self.rows, codes)
        self.within = within_scatter(self.rows, codes, self.means, np.full(len(self.means), 1 / len(codes)))
        counts = np.bincount(codes)
        self.spread = np.sqrt(counts)[:, None] * (self.means - counts @ self.means / len(codes))
        data.progress("solving: class covariance", 1, 1)

    def within_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of ``within``. For a few wide rows, only their span is decomposed."""
        others = len(self.within) - len(self.codes)
        if others < len(self.codes):
            return np.linalg.eigh(self.within)
        span, rest = np.hsplit(np.linalg.qr(read(self.rows).T.astype(np.float64), "complete").Q, [len(self.codes)])
        variances, axes = np.linalg.eigh(span.T @ self.within @ span)
        return np.r_[np.zeros(others), variances], np.c_[rest, span @ axes]

    def solve(
        self, spectrum: tuple[np.ndarray, np.ndarray], ridge: Ridge, reduce: Callable[[np.ndarray], np.ndarray]
    ) -> Solution:
        """Whiten the covariance with these eigenvalues and eigenvectors, and ``reduce`` the matrix that does so.

        A ``ridge`` of None is chosen on held-out rows. ``"auto"`` shrinks the covariance towards the identity as one
        more row of round noise for each feature would.
        """
        variances, axes = spectrum
        # Rows are about 1 apart, so this floor acts only where classes have no spread at all.
        unit = max(variances.mean(), 1e-12)

        def at(ridge: float, *notes: str) -> Solution:
            return Solution(reduce(axes.T / np.sqrt(variances.clip(0) + ridge * unit)[:, None]), notes)

        if isinstance(ridge, str):
            freedom = max(len(self.codes) - len(np.unique(self.codes)), 1)  # each class's mean takes one row's worth
            ridge = len(variances) / freedom
            return at(ridge, f"The numbers of rows and features gave ridge {ridge:.3g}.")
        if ridge or not self._data.validates:
            return at(ridge or _UNVALIDATED_RIDGE)
        return self._data.choose("ridge", _RIDGES, at)


def _local_scatter(rows: np.ndarray, neighbors: int) -> np.ndarray:
    """The sum over pairs of ``affinity * gap gap.T``, for one class's centred rows."""
    lengths = np.square(rows).sum(axis=1)
    squares = (lengths[:, None] + lengths - 2 * rows @ rows.T).clip(0)
    rank = min(neighbors, len(rows) - 1)
    reach = np.sqrt(np.partition(squares, rank, axis=1)[:, rank])
    affinity = np.exp(-squares / np.outer(reach, reach).clip(1e-30))
    return rows.T @ (affinity.sum(axis=1)[:, None] * rows - affinity @ rows)
