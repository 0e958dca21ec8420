"""Leaving out the copies of a row that can be no one's neighbour, since ties go to the lower row."""

import numpy as np

from metricknn.data.copies import copy_groups
from metricknn.data.rows import Rows, blocks, read


def first_copies(rows: Rows) -> np.ndarray:
    """For each row, the number of an equal one that stands for it. Hashes propose it, and the values decide."""
    firsts = copy_groups(rows)
    if firsts is None:
        return np.arange(rows.shape[0])
    for start, block in blocks(rows):
        proposed = firsts[start : start + len(block)]
        differing = np.flatnonzero((block != read(rows, proposed)).any(axis=1))
        proposed[differing] = start + differing
    return firsts


def needed_rows(firsts: np.ndarray, groups: np.ndarray, k: int) -> np.ndarray:
    """The rows that are among the first k copies of themselves once any one group is left out, and a few more."""
    needed = np.flatnonzero(_earlier_equals(firsts * (groups.max() + 1) + groups) < k)
    most_left_out = min(k, np.bincount(groups).max())
    return needed[_earlier_equals(firsts[needed]) < k + most_left_out]


def _earlier_equals(keys: np.ndarray) -> np.ndarray:
    """For each key, how many before it are the same."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - ordered.searchsorted(ordered)
    return counts
