"""The warning for bare vectors that another encoder seems to have made. It needs no calibration and no search."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import read_ahead
from metricknn.data.sparse import is_sparse

_FEWEST_ROWS = 10
_NARROWEST_EMBEDDING = 32
_SAMPLED_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class Strangers:
    """Tells queries that point elsewhere than a sample of the raw references does, or that have other lengths."""

    references: Data

    def warn_of(self, queries: Data) -> None:
        """Warn if nearly all of a sample of the queries are strangers."""
        if queries.items is not None or not (_are_embeddings(queries) and _are_embeddings(self.references)):
            return
        with np.errstate(all="ignore"):
            mean, directions, least_cosine, shortest, longest = self._usual
            rows = _sample(queries, 32)[1]
            lengths = np.linalg.norm(rows, axis=1)
            cosines = (_unit(rows - mean) @ directions.T).max(axis=1)
        if np.mean((cosines < least_cosine) | (lengths < shortest) | (lengths > longest)) > 0.9:
            warnings.warn(
                "nearly all of the queries are unfamiliar to the model. The usual cause is that another encoder made "
                "them, or that they were scaled otherwise; embed them as the references were embedded",
                stacklevel=5,
            )

    @cached_property
    def _usual(self) -> tuple[np.ndarray, np.ndarray, float, float, float]:
        """The sample's mean and directions, the cosine to another row that nine in ten reach, and bounds on lengths."""
        sample, rows = _sample(self.references, min(max(_SAMPLED_VALUES // self.references.shape[1], 64), 4096))
        lengths = np.linalg.norm(rows, axis=1)
        mean = rows.mean(axis=0)
        directions = _unit(rows - mean)
        some = slice(None, None, len(rows) // 128 + 1)
        cosines = directions[some] @ directions.T
        is_other = cosines < 0.999  # neither the row itself nor a copy
        if (groups := sample.group_codes) is not None:
            is_other &= groups[some, None] != groups
        nearest = cosines.max(axis=1, where=is_other, initial=-1)
        return mean, directions, np.quantile(nearest, 0.1), lengths.min() / 1.5, lengths.max() * 1.5


def _are_embeddings(data: Data) -> bool:
    """Whether they are many, wide and dense rows of plain numbers, a sample of which is cheap to read."""
    is_large = len(data) >= _FEWEST_ROWS and data.shape[1] >= _NARROWEST_EMBEDDING
    return is_large and read_ahead(data.rows) == 1 and not (is_sparse(data.rows) or data.schema.is_coded)


def _sample(data: Data, count: int) -> tuple[Data, np.ndarray]:
    """Evenly spaced rows, and their values."""
    sample = data.select(np.unique(np.linspace(0, len(data) - 1, count).astype(int)))
    return sample, np.asarray(sample, np.float32)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
