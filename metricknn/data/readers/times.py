"""A column of times, as numbers that sort as the times do."""

import re
import warnings
from typing import Any

import numpy as np

from metricknn.data.cell_values import parse_moment, parse_number

# Dates that would pass for numbers, and sort wrongly: 01.2021, 31012021, and 2021.9 before 2021.10.
_YEAR_LAST = re.compile(r"(\d\d?\.|[0-3]?\d(0[1-9]|[12]\d|3[01]))(19|20)\d\d")
_YEAR_AND_COUNT = re.compile(r"(19|20)\d\d\.[1-9]\d?")
_RESPELLINGS: dict[str, Any] = {
    r" (UTC|GMT)$": "",
    r"(?<!:\d\d)\.": "-",
    r"^(\d\d?)[/-](\d{4})$": r"\2-\1",
    r"[- ]?Q([1-4])$": lambda quarter: f"-{3 * int(quarter[1]) - 2}",
}


def parse_times(times: np.ndarray, file: str) -> np.ndarray:
    """Times as numbers, or as NumPy's times in UTC."""
    if times.dtype.kind in "OU":
        texts, places = np.unique(times.astype(str), return_inverse=True)
        times = _parsed_times(texts.tolist(), file)[places]
    for row in np.flatnonzero(times != times)[:1]:
        raise ValueError(f"{file} has no time at row {row} (counted from 0); fill it in or delete the row")
    return times


def check_later(training: np.ndarray | None, test: np.ndarray | None) -> None:
    """Warn if any of the test rows' times is before the latest of the training rows'."""
    if training is None or test is None or (training.dtype.kind == "M") != (test.dtype.kind == "M"):
        return
    if earlier := np.sum(test < training.max()):
        warnings.warn(
            f"{earlier:,} of the {len(test):,} test rows are earlier than the latest training row, so later rows teach "
            "them and the score may flatter; test on later rows, or leave out `time_column`",
            stacklevel=2,
        )


def _parsed_times(texts: list[str], file: str) -> np.ndarray:
    # Decimal years have a final 0 only if all are equally long.
    is_no_fraction = any(text.endswith("0") for text in texts) and len(set(map(len, texts))) > 1
    counts_months = is_no_fraction and all(map(_YEAR_AND_COUNT.fullmatch, texts))
    if not (counts_months or all(map(_YEAR_LAST.fullmatch, texts))):
        if all(map(str.isdecimal, texts)):  # nanoseconds need more digits than a float has
            return np.array(list(map(int, texts)))
        numbers = np.array(list(map(parse_number, texts)))
        if not np.isnan(numbers).any():
            return numbers
    moments = [parse_moment(text) or parse_moment(_respelled(text)) for text in texts]
    if None in moments:
        raise ValueError(
            f"`time_column` holds {texts[moments.index(None)][:40]!r} in {file}, which cannot be sorted as a time; "
            "write the year first, as in 2024-01-31 or 2024-01-31 14:30, since 01/02/2024 can be read two ways"
        )
    return np.array(moments, "M8[us]")


def _respelled(text: str) -> str:
    for pattern, replacement in _RESPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    return text
