"""The neighbour graph of some rows, and how labels spread over it.

It is the label spreading of Zhou and others ("Learning with Local and Global Consistency", 2003).
"""

import numpy as np
from scipy.sparse import csr_array, diags_array

from metricknn.data.data import Data
from metricknn.data.memory import require_memory
from metricknn.data.sparse import is_sparse
from metricknn.model import Pipeline

LINKS = 15
"""The neighbours that each row is linked to."""

_PASSED_ON = 0.95
_STEPS = 30


def usual_space(data: Data) -> Pipeline:
    """Where neighbours are found while labels are too few to choose: a table's scaled columns, or else angles."""
    if is_sparse(data.rows):
        return Pipeline((), "cosine")
    if data.schema.is_table:
        return Pipeline("categorical-zscore" if data.schema.text else "zscore")
    return Pipeline("l2+center", "cosine")


def as_matrix(indices: np.ndarray, values: np.ndarray) -> csr_array:
    """A square matrix with each row's ``values`` at its ``indices``. Both are shaped (rows, k)."""
    count, k = indices.shape
    return csr_array((values.ravel(), indices.ravel(), np.arange(count + 1) * k), shape=(count, count))


def links_of(indices: np.ndarray) -> csr_array:
    """Symmetric links from each row's neighbours. One of rank r weighs 1 / sqrt(r), so any distance will do."""
    nearest = indices[:, :LINKS]
    weights = np.arange(1, nearest.shape[1] + 1, dtype=np.float32) ** -0.5
    links = as_matrix(nearest, np.tile(weights, (len(nearest), 1)))
    return links + links.T


def spread(links: csr_array, codes: np.ndarray, memory: int | str | None = None) -> np.ndarray:
    """How much of each class reaches each row, shaped (rows, classes). ``codes`` has -1 for a row without a label.

    Every class sends out the same amount, however many labels it has.
    """
    classes = int(codes.max()) + 1
    what = f"spreading {classes:,} classes over {len(codes):,} rows"
    require_memory(20 * len(codes) * classes, what, "give fewer rows without labels", memory)
    degrees = links.sum(axis=1)
    scale = diags_array(np.where(degrees > 0, degrees, 1) ** -0.5)
    step = scale @ links @ scale * _PASSED_ON
    known = np.flatnonzero(codes >= 0)
    sources = np.zeros((len(codes), classes), np.float32)
    sources[known, codes[known]] = 1 / np.bincount(codes[known])[codes[known]]
    amounts = sources
    for _ in range(_STEPS):
        amounts = step @ amounts + sources
    return amounts


def shares_of(amounts: np.ndarray) -> np.ndarray:
    """Each row's shares of the classes, from what `spread` gives; all 0 where nothing arrived.

    A class whose labels lie in a well-linked place would flood its neighbours, so large classes are partly held back.
    """
    shares = _summing_to_one(_summing_to_one(amounts) ** 2)
    return _summing_to_one(shares / np.sqrt(shares.sum(axis=0)).clip(min=1e-6))


def _summing_to_one(table: np.ndarray) -> np.ndarray:
    totals = table.sum(axis=1, keepdims=True)
    return table / np.where(totals > 0, totals, 1)
