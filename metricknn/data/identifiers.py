"""Columns of numbers that identify rows, and that would spoil a distance if they were taken for features."""

import numpy as np

ROWS_FOR_COUNTER = 10
_ROWS_FOR_DISTINCT = 30
_MOST_SUSPECTS = 3
_DAYS = (32_874, 51_136)  # a spreadsheet's numbers for the first days of 1990 and 2040


def counts_rows(column: np.ndarray) -> bool:
    """Whether these whole numbers count their rows one by one, in any order."""
    return np.ptp(column) == len(column) - 1 and len(np.unique(column)) == len(column)


def suspects(sample: np.ndarray) -> list[int]:
    """The counters, and columns of whole numbers that hardly ever repeat where that sets them apart from the rest."""
    if len(sample) < ROWS_FOR_COUNTER:
        return []
    distinct = _distinct_whole(sample)
    counters = [column for column in distinct if counts_rows(sample[:, column].astype(float))]
    counters = counters if len(counters) < sample.shape[1] else []
    if len(sample) < _ROWS_FOR_DISTINCT:
        return counters
    if 0 < len(distinct) <= min(_MOST_SUSPECTS, sample.shape[1] - 1):
        return distinct
    return counters or _serial_numbers(sample.astype(float))


def serial_dates(sample: np.ndarray) -> list[int]:
    """The few columns, among others, that hold only whole numbers which a spreadsheet would show as recent dates."""
    if len(sample) < ROWS_FOR_COUNTER:
        return []
    first, last = _DAYS
    values = sample.astype(float)
    found = np.flatnonzero(((values >= first) & (values < last) & (values == values.round())).all(axis=0))
    return found.tolist() if len(found) <= min(_MOST_SUSPECTS, sample.shape[1] - 1) else []


def _serial_numbers(sample: np.ndarray) -> list[int]:
    """A column of large whole numbers, few of which repeat, that is far wider than any other."""
    low, high = np.percentile(sample, [25, 75], axis=0, method="nearest") / 2
    spreads = high - low
    widest = int(spreads.argmax())
    values = sample[:, widest]
    serial = values.min() >= 1000 and not (values % 1).any() and len(np.unique(values)) >= 0.8 * len(values)
    return [widest] if serial and len(spreads) > 1 and spreads[widest] / 100 > np.sort(spreads)[-2] else []


def _distinct_whole(sample: np.ndarray) -> list[int]:
    """The columns of whole numbers that never repeat."""
    columns = np.arange(sample.shape[1])
    for rows in (sample[:ROWS_FOR_COUNTER], sample):  # the first few rule out most
        values = np.sort(rows[:, columns].astype(float), axis=0)
        # Every large float is whole, which says nothing about its meaning.
        is_whole = (values == values.round()) & (np.abs(values) < 2.0**63)
        columns = columns[is_whole.all(axis=0) & np.diff(values, axis=0).all(axis=0)]
    return columns.tolist()
