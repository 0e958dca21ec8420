"""The form that every score has: a ratio of two sums over the rows, or the mean of one such ratio for each column.

Sums add up over slabs and folds, and each row's share of them gives the score's variance.
"""

from typing import Any, NamedTuple

import numpy as np


class Terms(NamedTuple):
    """What each row adds to the numerators and the denominators of some ``columns``. All are shaped (rows, m)."""

    parts: np.ndarray
    wholes: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, parts: np.ndarray, wholes: Any = 1.0, columns: np.ndarray | None = None) -> "Terms":
        """From a vector, for a single ratio; or from a table, by default with a ratio for each of its columns."""
        shape = (len(parts), -1)
        parts, wholes = (np.asarray(values, np.float64).reshape(shape) for values in np.broadcast_arrays(parts, wholes))
        return cls(
            parts, wholes, np.broadcast_to(np.arange(parts.shape[1]) if columns is None else columns, parts.shape)
        )

    @property
    def totals(self) -> np.ndarray:
        """The numerators and the denominators, shaped (2, columns)."""
        return np.array([np.bincount(self.columns.ravel(), values.ravel()) for values in (self.parts, self.wholes)])

    @property
    def moves(self) -> np.ndarray:
        """The jackknife: for each row, the `ratio` with it minus that without it.

        The squares of the moves sum to the variance, and their sum estimates the bias. Unlike a derivative, this sees
        that a class with one row vanishes without it, as rarer classes already have.
        """
        totals = self.totals
        parts, wholes = totals[:, self.columns]
        without = _shares(parts - self.parts, wholes - self.wholes)
        sums = _shares(*totals).sum() + (without - _shares(parts, wholes)).sum(axis=1)
        counted = np.count_nonzero(totals[1]) - ((self.wholes > 0) & (self.wholes >= wholes)).sum(axis=1)
        return ratio(totals) - sums / np.maximum(counted, 1)


def ratio(totals: np.ndarray) -> np.ndarray:
    """The mean ratio of totals shaped (..., 2, columns). A column whose denominator is 0 is left out."""
    wholes = totals[..., 1, :]
    return _shares(totals[..., 0, :], wholes).sum(axis=-1) / np.maximum((wholes > 0).sum(axis=-1), 1)


def _shares(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return np.divide(parts, wholes, out=np.zeros(parts.shape), where=wholes > 0)
