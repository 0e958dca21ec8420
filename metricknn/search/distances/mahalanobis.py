"""The linear map L under which a Mahalanobis distance is Euclidean."""

import numpy as np

from metricknn.data.rows import Rows
from metricknn.data.statistics import correlation_matrix, is_constant

_NEGLIGIBLE = 1e-12
"""Eigenvalues under this share of the largest are rounding. Columns are first brought to one scale."""


def covariance_factor(references: Rows, mean: np.ndarray) -> np.ndarray:
    """L such that ``L.T @ L`` is the pseudo-inverse of the references' sample covariance."""
    correlation, deviations = correlation_matrix(references, mean)
    varies = ~is_constant(references, mean, deviations)
    correlation *= np.outer(varies, varies)
    deviations *= varies
    values, vectors = np.linalg.eigh(correlation)
    kept = values > _NEGLIGIBLE * values[-1]
    if not kept.any():
        return np.zeros((1, len(mean)))
    vectors /= np.where(deviations > 0, deviations, deviations.max())[:, None]
    factor = (vectors[:, kept] / np.sqrt(values[kept])).T
    # The pseudo-inverse ignores the directions in which the references do not vary.
    still, _ = np.linalg.qr(vectors[:, ~kept])
    return factor - (factor @ still) @ still.T


def matrix_factor(matrix: np.ndarray, features: int) -> np.ndarray:
    """L such that ``L.T @ L`` is ``matrix``, which must be symmetric and positive semidefinite."""
    if matrix.shape != (features, features):
        raise ValueError(f"matrix must be {features} by {features}, as the features are, but has shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError("matrix holds NaN or infinity")
    # A pseudo-inverse holds rounding where a column is constant; that is no scale to divide by.
    diagonal = np.abs(np.diag(matrix))
    scales = np.sqrt(np.maximum(diagonal, 1e-20 * diagonal.max()) + (not diagonal.any()))
    balanced = matrix / scales / scales[:, None]
    if np.abs(balanced - balanced.T).max() > 1e-4:
        raise ValueError("matrix must be symmetric; for a projection L, pass L.T @ L")
    values, vectors = np.linalg.eigh((balanced + balanced.T) / 2)
    if values[0] < -1e-5 * np.abs(values).max():
        raise ValueError("matrix must be positive semidefinite, but has a negative eigenvalue")
    kept = values > features * np.finfo(float).eps * values[-1]
    return (vectors[:, kept] * np.sqrt(values[kept])).T * scales if kept.any() else np.zeros((1, features))
