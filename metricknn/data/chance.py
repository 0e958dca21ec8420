"""How often new rows will equal known ones by chance, as in a table of a few coarse columns."""

import numpy as np

from metricknn.data.copies import fingerprints
from metricknn.data.rows import Rows, read

FEWEST_ROWS = 30
WIDEST = 48
_SPLICES = 2000
_FEWEST_NEW = 100
_SPLICING_ERROR = 0.04
"""How far `spliced_matches` may overstate a share."""


def is_chance(picked: float, count: float, share: float) -> bool:
    """Whether chance may pick that many of ``count`` rows, if on average it picks this ``share`` of them."""
    return bool(picked <= count * share + 3.5 * (count * share * (1 - share)) ** 0.5 + 2)


def copies_tell_labels(copies: np.ndarray, strata: np.ndarray, share: float) -> bool:
    """Whether too few rows equal one of another label for the labels to be random, if chance repeats this ``share``.

    Copying a row with its label removes no such conflict, so it cannot bring this about.
    """
    is_mixed = np.bincount(copies, strata != strata[copies]) > 0
    differ = 1 - np.square(np.bincount(strata) / len(strata)).sum()
    unmixed = (1 - max(share - _SPLICING_ERROR, 0)) ** differ  # at most, if the labels are random
    count = len(copies) ** 2 / np.square(np.bincount(copies)).sum()  # equal rows are mixed or not as one
    return not is_chance(count * np.mean(~is_mixed[copies]), count, unmixed)


def copies_follow_from_columns(rows: np.ndarray, copies: np.ndarray, strata: np.ndarray) -> bool:
    """Whether two rows of a label are equal as often as they would be, were its columns shuffled each on its own.

    Copying a row with its label makes them equal more often.
    """
    pairs = _equal_pairs(np.zeros(len(rows)), strata)
    expected = pairs.copy()
    for column in rows.T:
        expected *= _equal_pairs(column, strata) / np.maximum(pairs, 1)
    gap = abs(_equal_pairs(copies, strata).sum() - expected.sum())
    return bool(gap <= 0.02 * expected.sum() + 1.5 * expected.sum() ** 0.5)


def _equal_pairs(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """For each stratum, how many pairs of its rows have one value."""
    kinds = np.unique(values, return_inverse=True)[1]
    _, firsts, sizes = np.unique(kinds * (strata.max() + 1) + strata, return_index=True, return_counts=True)
    return np.bincount(strata[firsts], sizes * (sizes - 1) / 2)


def spliced_matches(rows: Rows, hashes: np.ndarray) -> float | None:
    """The share of new rows that equal one of these, whose fingerprints are the ``hashes``; None if none can be made.

    A new row takes one column, or the first few, from one row and the rest from another. The way that gives most
    matches counts.
    """
    if rows.shape[0] < FEWEST_ROWS or rows.shape[1] > WIDEST:
        return 0.0
    parents = np.random.default_rng(0).integers(len(hashes), size=(2, _SPLICES))
    first, second = (read(rows, numbers) for numbers in parents)
    known = np.sort(hashes)
    columns = np.arange(rows.shape[1])
    shares = []
    for taken in (*(columns == columns[:, None]), *(columns < columns[:, None])):
        spliced = fingerprints(np.where(taken, first, second))
        new = spliced[(spliced != hashes[parents]).all(axis=0)]
        if len(new) >= _FEWEST_NEW:
            shares.append(float(np.mean(known[np.searchsorted(known, new) % len(known)] == new)))
    return max(shares, default=None)
