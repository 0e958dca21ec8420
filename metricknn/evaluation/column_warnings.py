"""Warnings about one column that decides a score alone."""

import warnings

import numpy as np

from metricknn.data.rows import Selected, read
from metricknn.data.sparse import is_sparse
from metricknn.data.tables import WIDEST_TABLE
from metricknn.evaluation.problem import Problem
from metricknn.search import Metric
from metricknn.transforms import Projection
from metricknn.transforms.scaling import Center, ZScore

_PAIRS = 128
_NEARLY_ALL = 0.9
_LEAST_ROWS = 30
_WIDEST = 20 * WIDEST_TABLE
_POWERS = {"euclidean": 2.0, "sqeuclidean": 2.0, "manhattan": 1.0, "chebyshev": 2.0, "minkowski": 2.0}


def warn_dominant_column(problem: Problem, projection: Projection, metric: Metric) -> None:
    """Warn if one column makes up nearly all of the distance between most pairs of references."""
    count, width = problem.references.shape
    encoding = projection.encoding
    steps = projection.steps[bool(encoding) :]
    keeps_columns = all(isinstance(step, Center) and not isinstance(step, ZScore) for step in steps)
    if not keeps_columns or metric.name not in (*_POWERS, "cosine", "correlation") or metric.custom:
        return
    if count < _LEAST_ROWS or not 1 < projection.dim <= _WIDEST or is_sparse(problem.references):
        return
    numbers = np.random.default_rng(0).integers(count, size=2 * _PAIRS)
    rows = read(projection.view(Selected(problem.references, numbers))).astype(np.float64)
    with np.errstate(all="ignore"):
        gaps = np.abs(rows[:_PAIRS] - rows[_PAIRS:])
        parts = (gaps / gaps.max(axis=1, keepdims=True)) ** (metric.p or _POWERS.get(metric.name, 2))
        shares = np.median(np.nan_to_num(parts / parts.sum(axis=1, keepdims=True)), axis=0)
    place = int(shares.argmax())
    # Of two or three columns, one often leads by chance.
    if shares[place] >= max(_NEARLY_ALL, 1 - 0.01 * (width - 1)):
        source = np.r_[encoding.numbers, encoding.sources][place] if encoding else place
        warnings.warn(
            f"{_title(problem, source)} makes up {shares[place]:.0%} of a typical difference between rows, "
            "so it decides nearly all of the distance; leave it out if it is an identifier, "
            'or scale the columns with `norm="zscore"`',
            stacklevel=3,
        )


def warn_telling_text(problem: Problem, projection: Projection) -> None:
    """Warn of an encoded column whose category always gives the class, as a second spelling of the labels would."""
    encoding = projection.encoding
    if encoding is None or problem.labels.task != "classification" or len(problem.labels.codes) < _LEAST_ROWS:
        return
    cells = read(problem.references)
    for place in np.unique(encoding.sources):
        pairs = np.unique(np.c_[cells[:, place], problem.labels.codes], axis=0)
        if len(pairs) == len(np.unique(pairs[:, 0])) <= len(cells) / 5:
            warnings.warn(
                f"{_title(problem, place)} gives the class of every training row by itself; "
                "leave it out if it was derived from the labels",
                stacklevel=3,
            )


def _title(problem: Problem, place: int) -> str:
    if problem.feature_names:
        return f"the column {problem.feature_names[place]!r}"
    return f"column {place + 1} of the features"
