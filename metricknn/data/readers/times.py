"""A column of times, as numbers that sort as the times do."""

import numpy as np

from metricknn.data.cell_values import parse_moment, parse_number


def parse_times(times: np.ndarray, file: str) -> np.ndarray:
    """Times as numbers, or as NumPy's times in UTC."""
    if times.dtype.kind in "OU":
        texts, places = np.unique(times.astype(str), return_inverse=True)
        times = _parsed_times(texts.tolist(), file)[places]
    for row in np.flatnonzero(times != times)[:1]:
        raise ValueError(f"{file} has no time at row {row} (counted from 0); fill it in or delete the row")
    return times


def _parsed_times(texts: list[str], file: str) -> np.ndarray:
    if all(map(str.isdecimal, texts)):  # nanoseconds need more digits than a float has
        return np.array(list(map(int, texts)))
    numbers = np.array(list(map(parse_number, texts)))
    if not np.isnan(numbers).any():
        return numbers
    moments = list(map(parse_moment, texts))
    if None in moments:
        raise ValueError(
            f"`time_column` holds {texts[moments.index(None)][:40]!r} in {file}, which is neither a number nor an ISO "
            "date; write the year first, as in 2024-01-31 or 2024-01-31 14:30, since 01/02/2024 can be read two ways"
        )
    return np.array(moments, "M8[us]")
