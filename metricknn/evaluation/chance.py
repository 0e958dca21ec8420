"""Whether rows are equal by chance, as in a table of a few coarse columns, or because they were copied."""

import numpy as np

from metricknn.data.copies import fingerprints
from metricknn.data.data import Data
from metricknn.data.rows import read

_FEWEST_ROWS = 30
_WIDEST = 48
_SPLICES = 2000
_FEWEST_NEW = 100
_NEARLY_ALL = 0.95


def equal_by_chance(training: Data, equal: int, count: int) -> bool:
    """Whether chance explains that ``equal`` of ``count`` rows each equal a training row.

    Two estimates bound it. Training rows equal each other about as often, unless the test rows alone were copied.
    And so do rows that are spliced from two, which no copying can have put there. Splicing breaks some ties
    between columns, so that estimate counts twice.
    """
    if not equal or len(training) < _FEWEST_ROWS or training.shape[1] > _WIDEST:
        return False
    repeated = count_repeated(training) / len(training)
    spliced = 1 if repeated > _NEARLY_ALL and training.is_discrete else _spliced_matches(training)
    share = 1 - max((1 - repeated) ** 1.1, (1 - spliced) ** 2)
    return bool(spliced and equal <= count * share + 3.5 * (count * share * (1 - share)) ** 0.5 + 2)


def count_repeated(data: Data) -> int:
    """How many of the rows equal another."""
    return 0 if data.copies is None else int(np.sum(np.bincount(data.copies)[data.copies] > 1))


def _spliced_matches(data: Data) -> float:
    """The share of new rows that equal one of the data, for the way of splicing that gives most.

    A new row takes one column, or the first few, from one row and the rest from another.
    """
    parents = np.random.default_rng(0).integers(len(data), size=(2, _SPLICES))
    first, second = (read(data.rows, numbers) for numbers in parents)
    known = np.unique(data.fingerprints)
    columns = np.arange(data.shape[1])
    shares = []
    for taken in (*(columns == columns[:, None]), *(columns < columns[:, None])):
        spliced = fingerprints(np.where(taken, first, second))
        new = spliced[(spliced != data.fingerprints[parents]).all(axis=0)]
        if len(new) >= _FEWEST_NEW:
            shares.append(np.mean(known[np.searchsorted(known, new) % len(known)] == new))
    return float(max(shares, default=data.is_discrete))
