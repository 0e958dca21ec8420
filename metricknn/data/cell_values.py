"""What the text of a cell stands for: a number, a gap or a category."""

import re
import unicodedata
from hashlib import blake2b
from math import isfinite, nan

import numpy as np

GAP = float(np.finfo(np.float64).min)
"""The code of a cell without a value. It is finite, so that rows with gaps are stored and compared as any others."""

_NUMBER = re.compile(r"[+\-\u2212]?(\d+([.,]\d+|\.)?|\.\d+)([eE][+\-\u2212]?\d+)?|[+-]?(nan|inf)|true|false", re.I)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_TRUTHS = {"true": 1.0, "false": 0.0}
_GAPS_AMONG_TEXT = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
_GAPS_AMONG_NUMBERS = (*_GAPS_AMONG_TEXT, "none", "missing", "-", "\u2013", "\u2014", ".")


def is_number(cell: str) -> bool:
    """Whether it is a number under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def is_gap(cell: str) -> bool:
    """Whether it marks a missing value in a column of numbers."""
    return cell.strip().lower() in _GAPS_AMONG_NUMBERS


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


def category_code(cell: str) -> float:
    """A number that stands for a category in any file or frame. Model files store it, so it must never change.

    It is a 48-bit hash of the text. A category that is a number is its own code, so ``3``, ``"3"`` and ``3.0`` are one.
    """
    text = unicodedata.normalize("NFC", cell.strip())
    if text.lower() in _GAPS_AMONG_TEXT or text == "None":
        return GAP
    number = parse_number(text)
    if isfinite(number):
        return number
    return float(int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest(), "little"))
