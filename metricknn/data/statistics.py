"""Column statistics in float64, gathered block by block and safe in any units."""

from typing import Any

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, View, blocks, read
from metricknn.data.sparse import announce_dense

_ROUNDING = {"float16": 5e-4, "float32": 5e-7}
_FLOAT64_ROUNDING = 1e-13


def column_mean(rows: Rows) -> np.ndarray:
    """Each column's mean; exactly its value where the column is constant."""
    announce_dense(rows, "taking off the columns' means", "do without centring, as l2 and cosine do")
    first = read(rows, slice(0, 1))[0].astype(np.float64)
    return first + sum(((block - first) / rows.shape[0]).sum(axis=0) for _, block in blocks(rows))


def column_deviation(rows: Rows, mean: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, with n as the divisor."""
    reach = _reach(rows, mean)
    squares = sum(np.square((block - mean) / reach).sum(axis=0) for _, block in blocks(rows))
    return reach * np.sqrt(squares / rows.shape[0])


def is_constant(rows: Rows, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """For each column, whether it varies only by the rounding of the type that its values were given in.

    A total of shares does. Scaling such a column up would let rounding pick neighbours.
    """
    size = np.abs(mean)
    while isinstance(rows, View) and rows.source.shape[1] == len(mean):
        # A column that has been centred keeps the rounding of the size that it had.
        function: Any = getattr(rows, "function", None)
        if hasattr(function, "shift"):
            size = size + np.abs(function.shift / function.scale)
        rows = rows.source
    given_type = read(rows, slice(0, 0)).dtype.name
    return deviation <= size * _ROUNDING.get(given_type, _FLOAT64_ROUNDING)


def correlation_matrix(rows: Rows, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """C and s such that the sample covariance is ``s[:, None] * C * s``, with every entry of C near or below 1."""
    count, width = rows.shape
    what = f"a {width:,} by {width:,} matrix and its eigenvectors"
    require_memory(4 * 8 * width**2, what, "use fewer features, or a metric and a learner that need no covariance")
    reach, scatter = _reach(rows, mean), np.zeros((width, width))
    # A block as tall as it is wide keeps the product, not the addition, as the main cost.
    size = max(width, 1024)
    for start in range(0, count, size):
        scaled = (read(rows, slice(start, start + size)) - mean) / reach
        scatter += scaled.T @ scaled
    lengths = np.sqrt(np.diag(scatter))
    divisors = np.where(lengths > 0, lengths, 1)
    return scatter / divisors / divisors[:, None], reach * lengths / np.sqrt(max(count - 1, 1))


def principal_axes(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the principal axes as rows, and the standard deviation along each, largest first."""
    mean = column_mean(rows)
    correlation, deviations = correlation_matrix(rows, mean)
    unit = deviations.max() or 1.0
    deviations = deviations / unit
    variances, axes = np.linalg.eigh(deviations[:, None] * correlation * deviations)
    axes = axes.T[::-1]
    # An eigenvector's sign is arbitrary: make its largest entry positive.
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return mean, axes * signs[:, None], unit * np.sqrt(variances[::-1].clip(0))


def _reach(rows: Rows, mean: np.ndarray) -> np.ndarray:
    """Each column's largest gap from its mean, or 1. Dividing by it keeps squares within range."""
    reach = np.zeros_like(mean)
    for _, block in blocks(rows):
        np.maximum(reach, np.abs(block - mean).max(axis=0), out=reach)
    return np.where(reach > 0, reach, 1)
