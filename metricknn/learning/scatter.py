"""The learners that have a closed form in scatter matrices: within-class whitening, RCA, LDA and LFDA."""

from collections.abc import Callable

import numpy as np

from metricknn.data.rows import Rows, Selected, read, spans
from metricknn.learning.batches import shuffle_classes
from metricknn.learning.training_set import Solution, TrainingSet, choose_setting

Ridge = float | str | None

_RIDGES = (100.0, 10.0, 1.0, 0.1, 0.01, 0.001)
_UNVALIDATED_RIDGE = 0.1
_MOST_OF_A_CLASS = 2000


def whiten(data: TrainingSet, *, ridge: Ridge = None) -> Solution:
    """``L = (W + ridge w I) ** -1/2``, where W is the within-class covariance and w its mean eigenvalue."""
    classes = _Scatter(data)
    return classes.best(_whitener(*classes.within_axes()), ridge)


def lda(data: TrainingSet, *, ridge: Ridge = None) -> Solution:
    """Linear discriminant analysis: whiten as `whiten` does, then keep the class means' ``dim`` leading axes."""
    classes = _Scatter(data)
    whitener = _whitener(*classes.within_axes())

    def solve(ridge: float) -> np.ndarray:
        matrix = whitener(ridge)
        few_chunks = len(classes.spread) < data.dim
        return np.linalg.svd(classes.spread @ matrix.T, full_matrices=few_chunks).Vh[: data.dim] @ matrix

    return classes.best(solve, ridge)


def rca(data: TrainingSet, *, ridge: Ridge = None) -> Solution:
    """Relevant components analysis (Bar-Hillel et al.): `whiten` on chunks of alike rows, or `lda` for a lower dim."""
    solver = lda if data.dim < data.rows.shape[1] else whiten
    return solver(data, ridge=ridge)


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
    whitener = _whitener(*np.linalg.eigh(within))

    def solve(ridge: float) -> np.ndarray:
        matrix = whitener(ridge)
        ratios, axes = np.linalg.eigh(matrix @ between @ matrix.T)
        return (axes * np.sqrt(ratios.clip(0))).T[::-1][: data.dim] @ matrix

    return classes.best(solve, ridge)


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

    def best(self, solve: Callable[[float], np.ndarray], ridge: Ridge) -> Solution:
        """The solution at this ridge. None is chosen on held-out rows.

        ``"auto"`` shrinks the covariance towards the identity as one more row of round noise for each feature would.
        """
        if isinstance(ridge, str):
            freedom = max(len(self.codes) - len(np.unique(self.codes)), 1)  # each class's mean takes one row's worth
            ridge = len(self.within) / freedom
            return Solution(solve(ridge), notes=(f"The numbers of rows and features gave ridge {ridge:.3g}.",))
        if ridge is not None or self._data.validation is None:
            return Solution(solve(ridge or _UNVALIDATED_RIDGE))
        return choose_setting(self._data, "ridge", _RIDGES, lambda candidate: Solution(solve(candidate)))


def _whitener(variances: np.ndarray, axes: np.ndarray) -> Callable[[float], np.ndarray]:
    """The matrix that whitens a covariance with these eigenvalues and eigenvectors, as a function of the ridge."""
    # Rows are about 1 apart, so this floor acts only where classes have no spread at all.
    unit = max(variances.mean(), 1e-12)
    return lambda ridge: axes.T / np.sqrt(variances.clip(0) + ridge * unit)[:, None]


def _local_scatter(rows: np.ndarray, neighbors: int) -> np.ndarray:
    """The sum over pairs of ``affinity * gap gap.T``, for one class's centred rows."""
    lengths = np.square(rows).sum(axis=1)
    squares = (lengths[:, None] + lengths - 2 * rows @ rows.T).clip(0)
    rank = min(neighbors, len(rows) - 1)
    reach = np.sqrt(np.partition(squares, rank, axis=1)[:, rank])
    affinity = np.exp(-squares / np.outer(reach, reach).clip(1e-30))
    return rows.T @ (affinity.sum(axis=1)[:, None] * rows - affinity @ rows)
