"""A column of times, as numbers that sort as the times do."""

import re
from datetime import UTC, datetime
from math import isnan

import numpy as np

from metricknn.data.cell_values import parse_number


def parse_times(values: np.ndarray, file: str) -> np.ndarray:
    """Numbers and NumPy's times as they are, and ISO dates as NumPy's times in UTC."""
    if values.dtype.kind in "OU":
        texts, places = np.unique(values.astype(str), return_inverse=True)
        numbers = np.array(list(map(parse_number, texts)))
        is_dated = any(map(isnan, numbers))
        values = np.array([_moment(text, file) for text in texts.tolist()], "M8[us]") if is_dated else numbers
        if all(map(str.isdecimal, texts)):  # nanoseconds need more digits than a float has
            values = np.array(list(map(int, texts)))
        values = values[places]
    for row in np.flatnonzero(values != values)[:1]:
        raise ValueError(f"{file} has no time at row {row} (counted from 0); fill it in or delete the row")
    return values


def _moment(text: str, file: str) -> datetime:
    spelled = text.replace("/", "-") + ("-01" if re.fullmatch(r"\d{4}.\d\d", text) else "")
    try:
        moment = datetime.fromisoformat(spelled)
    except ValueError:
        raise ValueError(
            f"`time_column` holds {text[:40]!r} in {file}, which is neither a number nor an ISO date; "
            "write the year first, as in 2024-01-31 or 2024-01-31 14:30, since 01/02/2024 can be read two ways"
        ) from None
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
