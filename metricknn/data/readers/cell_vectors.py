"""The numbers of an embedding that lies in one cell, however it was printed or nested."""

import ast
import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.cell_values import is_number

_OPENING = re.compile(r"(<?[A-Za-z][\w.]*(: .*=\s*array)?\s?)?[\[({]")
# What a library prints around the numbers: dtype=float32, device='cuda:0', tensor(, np.float32(, Float32[, <tf.Tensor:
# The words' lengths are bounded, or a long run of letters would take quadratic time.
_TRIMMINGS = re.compile(
    r"""[a-z_]{1,20}+=(?:\([^)]*\)|<[^>]*>|'[^']*'|[\w.]+)?|[A-Za-z][\w.]{0,40}+(?:\s?(?=[\[({])|:(?= ))"""
)
_PUNCTUATION = str.maketrans("[](){}<>,;|'\"\u2212", " " * 13 + "-")
_DECIMAL_COMMAS = re.compile(r"[^.]*?\d,\d[\deE+-]*(?:[;|]\s*|\s+)-?\d[^.]*")
# Sparse vectors as Spark and pgvector print them, each with the number of its first place.
_SPARSE_FORMS = {
    re.compile(r"\((?P<size>\d+),\s*(?P<entries>\[[\d,\s]*\],\s*\[[^\]]*\])\)"): 0,
    re.compile(r"SparseVector\((?P<size>\d+), (?P<entries>\{[^}]*\})\)"): 0,
    re.compile(r"(?P<entries>\{(?:\d+:[^,}]+,?)*\})/(?P<size>\d+)"): 1,
}
_BASE64_OR_HEX = re.compile(r"(?:\\x)?[A-Za-z\d+/_-]+={0,2}")
FEWEST_BYTES = 128
_NESTED = (dict, list, np.ndarray)


class SparseVector(NamedTuple):
    size: int
    indices: Any
    values: Any

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.bincount(np.array(self.indices, int), self.values, self.size)


def embedding_in(cell: Any) -> np.ndarray | SparseVector:
    """The cell's numbers, flattened. A ValueError says what the cell holds in their place."""
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return cell.ravel()
    if isinstance(cell, str):
        return _printed(cell.strip())
    if isinstance(cell, dict):
        return _in_record(cell)
    if not isinstance(cell, _NESTED):
        raise ValueError(f"holds {str(cell)[:40]!r} in place of a list of numbers")
    first = next(iter(cell), None)
    if isinstance(first, tuple):  # Arrow's map
        return _in_record(dict(cell))
    if isinstance(first, _NESTED):
        parts: list[Any] = list(map(embedding_in, cell))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    return _floats(cell)


def _floats(items: Any) -> np.ndarray:
    try:
        return np.array(items, float)
    except (TypeError, ValueError):
        stray = next((item for item in items if not is_number(str(item))), items)
        raise ValueError(f"holds {str(stray)[:40]!r}, which is not a number") from None


def _in_record(record: dict[Any, Any]) -> np.ndarray | SparseVector:
    if {"size", "indices", "values"} <= set(record):  # Spark's vector, which has no indices when it is dense
        if record["indices"] is None:
            return embedding_in(record["values"])
        return SparseVector(int(record["size"]), record["indices"], record["values"])
    if lacks_its_size(record):
        raise ValueError("holds a sparse vector's indices and values without its size")
    if list(map(str, record)) == list(map(str, range(len(record)))):  # JavaScript writes a typed array so
        return _floats(list(record.values()))
    if list(record) in (["element"], ["item"]):  # Parquet's own wrapping of a list's items, which some writers expose
        return embedding_in(list(record.values()))
    found = [value for value in record.values() if isinstance(value, _NESTED) and listed_numbers(value).size]
    if len(found) != 1:
        raise ValueError(f"holds a record with {len(found)} lists of numbers")
    return embedding_in(found[0])


def lacks_its_size(cell: Any) -> bool:
    """Whether it is a sparse vector's record of indices and values, with nothing to say how long it is."""
    return isinstance(cell, dict) and set(cell) == {"indices", "values"} and cell["indices"] is not None


def _printed(text: str) -> np.ndarray | SparseVector:
    if spells_bytes(text):
        raise ValueError("holds bytes of no stated type in place of a list of numbers")
    if "..." in text or "\u2026" in text:
        raise ValueError("was printed with '...' in place of most of its numbers")
    if sum(map(text.count, "[({")) != sum(map(text.count, "])}")):
        raise ValueError("is cut short, and its last numbers are lost")
    for form, first in _SPARSE_FORMS.items():
        if found := form.fullmatch(text):
            entries = _literal(f"[{found['entries']}]")
            pairs = entries[0] if len(entries) == 1 else dict(zip(*entries, strict=True))
            return SparseVector(int(found["size"]), [place - first for place in pairs], list(pairs.values()))
    if "{" in text and ":" in text:
        return embedding_in(_literal(text))
    return _floats(printed_items(text))


def _literal(text: str) -> Any:
    """A record as JSON or Python writes it. Neither parser runs code."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        return ast.literal_eval(re.sub(r"array\(|(?<=\])(,\s*dtype=\w+)?\)", "", text))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise ValueError(f"holds {text[:40]!r}, which is not a list of numbers") from None


def printed_items(text: str) -> list[str]:
    """The words between the brackets and separators of a printed list."""
    text = text.replace("\\n", " ").removeprefix("b'")
    if "(" in text or text[:1].isalpha():
        text = _TRIMMINGS.sub("", text)
    if "." not in text and _DECIMAL_COMMAS.fullmatch(text):
        text = text.replace(", ", " ").replace(",", ".")
    return text.lower().replace("true", "1").replace("false", "0").translate(_PUNCTUATION).split()


def is_bracketed(cell: str) -> bool:
    """Whether it opens and closes as a printed list does."""
    return bool(_OPENING.match(cell)) and cell.endswith((*"])}>", "...", "\u2026"))


def listed_numbers(cell: Any) -> np.ndarray:
    """The numbers of a cell that is a list of them, and none otherwise."""
    with suppress(ValueError):
        numbers = embedding_in(cell)
        return numbers if isinstance(numbers, np.ndarray) else np.ones(1)
    return np.empty(0)


def spells_bytes(cell: Any) -> bool:
    """Whether it is many bytes as Python prints them, or in base64 or hexadecimal digits."""
    if not isinstance(cell, str):
        return False
    if cell.startswith(("b'", 'b"')):
        return 4 * cell.count("\\x") >= FEWEST_BYTES
    is_long = len(cell) >= FEWEST_BYTES * 4 / 3
    return is_long and bool(_BASE64_OR_HEX.fullmatch(cell)) and not (cell.isalpha() or cell.isdecimal())
