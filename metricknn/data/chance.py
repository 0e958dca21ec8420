"""How often new rows will equal known ones by chance, as in a table of a few coarse columns."""

import numpy as np

from metricknn.data.copies import count_distinct, fingerprints, is_in
from metricknn.data.rows import Rows, read

FEWEST_ROWS = 30
WIDEST = 48
_SPLICES = 2000
_FEWEST_NEW = 100
_SHUFFLES = 16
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


def copies_follow_from_columns(rows: np.ndarray, strata: np.ndarray) -> bool:
    """Whether the labels have as many distinct rows as they would have, were each one's columns shuffled on their own.

    Rows that were copied with their labels leave fewer.
    """
    table = np.c_[rows[:, np.lexsort(rows[:100])], strata]  # sorted, so that the columns' order changes no draw
    by_label = np.split(table[np.argsort(strata, kind="stable")], np.bincount(strata).cumsum()[:-1])
    random = np.random.default_rng(0)

    def distinct(parts: list[np.ndarray]) -> int:
        return count_distinct(fingerprints(np.concatenate(parts)))

    expected = [distinct([random.permuted(part, axis=0) for part in by_label]) for _ in range(_SHUFFLES)]
    found = distinct(by_label)
    allowance = (len(rows) / found) ** 0.5  # the more rows are equal, the less one copy can flatter a score
    return bool(-allowance * np.std(expected) <= found - np.mean(expected) <= 3 * np.std(expected))


def spliced_matches(rows: Rows, hashes: np.ndarray) -> float | None:
    """The share of new rows that equal one of these, whose fingerprints are the ``hashes``; None if none can be made.

    A new row takes one column, or the first few, from one row and the rest from another. The way that gives most
    matches counts.
    """
    if rows.shape[0] < FEWEST_ROWS or rows.shape[1] > WIDEST:
        return 0.0
    parents = np.random.default_rng(0).integers(len(hashes), size=(2, _SPLICES))
    first, second = (read(rows, numbers) for numbers in parents)
    columns = np.arange(rows.shape[1])
    ways = (*(columns == columns[:, None]), *(columns < columns[:, None]))
    spliced = np.array([fingerprints(np.where(taken, first, second)) for taken in ways])
    are_new = (spliced[:, None] != hashes[parents]).all(axis=1)
    matches = [known[is_new] for known, is_new in zip(is_in(spliced, hashes), are_new, strict=True)]
    return max((float(np.mean(some)) for some in matches if len(some) >= _FEWEST_NEW), default=None)
