"""The form that every score has: a ratio of two sums over the rows, or the mean of one such ratio for each column.

Sums add up over slabs and folds, and each row's share of them gives the score's variance.
"""

from typing import Any, NamedTuple

import numpy as np

from metricknn.scoring.outcome import as_columns


class Terms(NamedTuple):
    """What each row adds to the numerators and the denominators of some ``columns``. All are shaped (rows, m)."""

    parts: np.ndarray
    wholes: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, parts: np.ndarray, wholes: Any = 1.0, columns: np.ndarray | None = None) -> "Terms":
        """From a vector, for a single ratio; or from a table, by default with a ratio for each of its columns."""
        parts, wholes = (as_columns(values).astype(float, copy=False) for values in np.broadcast_arrays(parts, wholes))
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
        without = shares_of(parts - self.parts, wholes - self.wholes)
        sums = shares_of(*totals).sum() + (without - shares_of(parts, wholes)).sum(axis=1)
        counted = np.count_nonzero(totals[1]) - ((self.wholes > 0) & (self.wholes >= wholes)).sum(axis=1)
        return ratio(totals) - sums / np.maximum(counted, 1)


def totals_by_k(parts: np.ndarray, wholes: Any) -> np.ndarray:
    """Totals shaped (K, 2, columns), from numerators shaped (K,) or (K, columns) and their denominators."""
    return np.stack(np.broadcast_arrays(as_columns(parts), wholes), axis=1)


def ratio(totals: np.ndarray) -> np.ndarray:
    """The mean ratio of totals shaped (..., 2, columns). A column whose denominator is 0 is left out."""
    wholes = totals[..., 1, :]
    return shares_of(totals[..., 0, :], wholes).sum(axis=-1) / np.maximum((wholes > 0).sum(axis=-1), 1)


def shares_of(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Each part over its whole, or 0 where the whole is 0."""
    return np.divide(parts, wholes, out=np.zeros(parts.shape), where=wholes > 0)
