"""What the text of a cell stands for: a number, a gap or a category."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import blake2b
from math import isfinite, nan

import numpy as np

GAP = float(np.finfo(np.float64).min)
"""The code of a cell without a value. It is finite, so that rows with gaps are stored and compared as any others."""

FILL_REMEDY = 'train with `missing="median"` to fill such gaps'

Spellings = Mapping[int, Mapping[float, float]]
"""For the place of each column of categories: each `category_code` by meaning, and the code of its spelling there."""

THOUSANDS_OR_DECIMALS = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
"""A number such as ``2.626``, which does not show what its mark is for."""

_PADDED_CODES = 2**52
_PADDED = re.compile(r"0\d")
_MOMENT = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:\d\d(:\d\d.*|Z)?)?")
"""A date, perhaps with a time. Only a time with seconds has an offset, since ``08:00-12:00`` may be a shift."""
_INTERVAL = re.compile(r"[\[(][\d.inf-]+, [\d.inf-]+[\])]")
_DOTTED_DATE = r"\d{1,2}\.\d{1,2}\.(\d\d){1,2}$"
_DRESSED_NUMBER = re.compile(
    f"(?!{_DOTTED_DATE})" r"[^\w\[]{0,2}\d([\d.,'\s]*\d)?([^\w\s]{0,2}|\s\D{1,6}|[^\W\d]{1,3})"
)
_NUMBER = re.compile(r"[+\-\u2212]?(\d+([.,]\d+|\.)?|\.\d+)([eE][+\-\u2212]?\d+)?|[+-]?(nan|inf)|true|false", re.I)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_TRUTHS = {"true": 1.0, "false": 0.0}
_GAPS_AMONG_TEXT = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
GAPS_AMONG_NUMBERS = (*_GAPS_AMONG_TEXT, "none", "missing", "-", "\u2013", "\u2014", ".")


def as_written(cell: str) -> str:
    """A cell's text. An accent is the same whether it was saved as one character or two."""
    return cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell.strip())


def text_array(texts: list[str]) -> np.ndarray:
    """NumPy's text, which pads all to the longest; or objects, where that would waste much memory."""
    padded = max(map(len, texts), default=0) * len(texts)
    return np.array(texts, str if padded <= 2 * sum(map(len, texts)) + 64 * len(texts) else object)


def is_number(cell: str) -> bool:
    """Whether it is a number under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def looks_numeric(cell: str) -> bool:
    """Whether it is a number, perhaps with a unit, a currency, brackets or thousands marks."""
    return is_number(cell) or bool(_DRESSED_NUMBER.fullmatch(cell))


def has_fraction(cell: str) -> bool:
    return parse_number(cell.replace(",", ".")) % 1 > 0


def is_gap(cell: str) -> bool:
    """Whether it marks a missing value in a column of numbers."""
    return cell.strip().lower() in GAPS_AMONG_NUMBERS


def parse_number(cell: str, decimal: str = ".", mark_is_certain: bool = False) -> float:
    """The cell's value, or NaN. ``1,234`` has a thousands mark only if the decimal mark is certain."""
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    other = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(text) and (mark_is_certain or decimal in text or text.count(other) != 1):
        text = re.sub(f"[{other} ']", "", text)
    try:
        return nan if other in text or "_" in text else float(text.replace(",", "."))
    except ValueError:
        return _TRUTHS.get(text.lower(), nan)


def reads_under_some_mark(cell: str) -> bool:
    """Whether it is a finite number once the decimal mark is known."""
    return any(isfinite(parse_number(cell, mark, mark_is_certain=True)) for mark in ".,")


def parse_moment(cell: str) -> datetime | None:
    """The time, in UTC, of a cell that has the year first; or None."""
    padded = re.sub(r"(?<![\d.,])\d(?!\d)", r"0\g<0>", cell.replace("/", "-"))  # spreadsheets write 2024/1/5 9:30
    first_day = "-01" if re.fullmatch(r"\d{4}.\d\d", padded) else ""
    try:
        moment = datetime.fromisoformat(padded + first_day)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (OverflowError, ValueError):
        return None


def category_code(cell: str, by_meaning: bool = True) -> float:
    """A number that stands for a category in any file or frame. Model files store it, so it must never change.

    It is a 48-bit hash of the text. A category that is a number is its own code, so ``3``, ``"3"`` and ``3.0`` are one.
    If ``by_meaning``, a number with a leading zero is hashed, into a range of its own; and a time or an interval has
    one code, however a program spells it.
    """
    text = in_one_spelling(as_written(cell)) if by_meaning else as_written(cell)
    if text.lower() in _GAPS_AMONG_TEXT or text == "None":
        return GAP
    number = parse_number(text)
    if isfinite(number) and not (by_meaning and _PADDED.match(text)):
        return number
    hashed = int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest(), "little")
    return float(hashed + _PADDED_CODES * isfinite(number))


def in_one_spelling(text: str) -> str:
    """``2024-03-01T00:00:00.000Z`` as ``2024-03-01``, and ``(0.0, 1.0]`` as ``(0, 1]``. Other text stays as it is."""
    if _MOMENT.fullmatch(text) and (moment := parse_moment(text)):
        return str(moment).removesuffix(" 00:00:00")
    return re.sub(r"\.0\b", "", text) if _INTERVAL.fullmatch(text) else text
