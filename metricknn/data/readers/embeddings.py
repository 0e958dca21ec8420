"""The numbers of an embedding that lies in one cell, however it was printed or nested."""

import ast
import json
import re
from contextlib import suppress
from numbers import Number
from typing import Any, Literal, NamedTuple

import numpy as np

from metricknn.data.cell_values import is_gap, is_number

_NAME = re.compile(r"(?:^|[^a-z])(?:(emb(?:ed|edding)?)|vec(?:tor)?|feat(?:ure)?)s?[ _.]?\d*$")
_OPENING = re.compile(r"(<?[A-Za-z][\w.]*(: .*=\s*array)?\s?)?[\[({]")
# What a library prints around the numbers: dtype=float32, device='cuda:0', tensor(, np.float32(, Float32[, <tf.Tensor:
# The words' lengths are bounded, or a long run of letters would take quadratic time.
_TRIMMINGS = re.compile(
    r"""[a-z_]{1,20}+=(?:\([^)]*\)|<[^>]*>|'[^']*'|[\w.]+)?|[A-Za-z][\w.]{0,40}+(?:\s?(?=[\[({])|:(?= ))"""
)
_PUNCTUATION = str.maketrans("[](){}<>,;|'\"\u2212", " " * 13 + "-")
_DECIMAL_COMMAS = re.compile(r"[^.]*?\d,\d[\deE+-]*(?:[;|]\s*|\s+)-?\d[^.]*")
_SPARK_SPARSE = re.compile(r"\((\d+),\s*(\[[\d,\s]*\]),\s*(\[[^\]]*\])\)|SparseVector\((\d+), (\{[^}]*\})\)")
_PGVECTOR_SPARSE = re.compile(r"\{((?:\d+:[^,}]+,?)*)\}/(\d+)")
_FRACTION = re.compile(r"-?\d{1,20}+\.\d+(?:e[-+]?\d+)?")
# An ellipsis after several numbers, or what Python, Java and C# print for an object in place of its values.
_WITHOUT_NUMBERS = re.compile(
    r"\[\s*(?:[\d.e+-]+[,\s]+){2,}[\d.e+-]*(?:\.\.\.|\u2026)|^<.*sparse (?:matrix|array)|^\[[FD]@|^System\.\w+\[\]$"
)
_BASE64_OR_HEX = re.compile(r"(?:\\x)?[A-Za-z\d+/_-]+={0,2}")
_GEOMETRY = re.compile(r"geom|polygon|POLYGON|LINESTRING|MULTIPOINT|coordinates|bbox|boxes|segmentation|offsets")
_FEWEST_FRACTIONS = 5  # fewer may be a place, a colour or a box
_FEWEST_WHOLE = 16
_FEWEST_BYTES = 128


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
    if not isinstance(cell, list | np.ndarray):
        raise ValueError(f"holds {str(cell)[:40]!r} in place of a list of numbers")
    if len(cell) and isinstance(cell[0], tuple):  # Arrow's map
        return _in_record(dict(cell))
    if len(cell) == 1 and isinstance(cell[0], dict | list | np.ndarray):
        return embedding_in(cell[0])
    if len(cell) and isinstance(cell[0], dict | list | np.ndarray):
        return np.concatenate([np.asarray(embedding_in(item)) for item in cell])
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
    if _lacks_its_size(record):
        raise ValueError("holds a sparse vector's indices and values without its size")
    if list(map(str, record)) == list(map(str, range(len(record)))):  # JavaScript writes a typed array so
        return _floats(list(record.values()))
    if list(record) in (["element"], ["item"]):  # Parquet's own wrapping of a list's items, which some writers expose
        return embedding_in(list(record.values()))
    found = [value for value in record.values() if isinstance(value, dict | list | np.ndarray) and _sampled(value).size]
    if len(found) != 1:
        raise ValueError(f"holds a record with {len(found)} lists of numbers")
    return embedding_in(found[0])


def _lacks_its_size(cell: Any) -> bool:
    return isinstance(cell, dict) and set(cell) == {"indices", "values"} and cell["indices"] is not None


def _printed(text: str) -> np.ndarray | SparseVector:
    if _spells_bytes(text):
        raise ValueError("holds bytes of no stated type in place of a list of numbers")
    if "..." in text or "\u2026" in text:
        raise ValueError("was printed with '...' in place of most of its numbers")
    if sum(map(text.count, "[({")) != sum(map(text.count, "])}")):
        raise ValueError("is cut short, and its last numbers are lost")
    if spark := _SPARK_SPARSE.fullmatch(text):
        pairs = _literal(spark[5]) if spark[5] else dict(zip(_literal(spark[2]), _literal(spark[3]), strict=True))
        return SparseVector(int(spark[1] or spark[4]), list(pairs), list(pairs.values()))
    if sparse := _PGVECTOR_SPARSE.fullmatch(text):
        pairs = _literal(f"{{{sparse[1]}}}")
        return SparseVector(int(sparse[2]), [place - 1 for place in pairs], list(pairs.values()))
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


def _sampled(cell: Any) -> np.ndarray:
    """The numbers of a cell that is a list of them, and none otherwise."""
    with suppress(ValueError):
        numbers = embedding_in(cell)
        return numbers if isinstance(numbers, np.ndarray) else np.ones(1)
    return np.empty(0)


def _gives_itself_away(cell: Any) -> bool:
    """Whether it is an embedding although it may show few of its numbers: a sparse one, or one that cannot be read."""
    try:
        return isinstance(embedding_in(cell), SparseVector)
    except ValueError:
        if not isinstance(cell, str):
            return _lacks_its_size(cell)
    fractions = _FRACTION.findall(cell)
    mostly_fractions = len(fractions) >= _FEWEST_FRACTIONS and 2 * len("".join(fractions)) > len("".join(cell.split()))
    return mostly_fractions or bool(_WITHOUT_NUMBERS.search(cell))


def list_kind(name: str, cells: list[Any]) -> Literal["list", "probable"] | None:
    """Whether a column with these first cells holds embeddings, as opposed to dates, places, shapes or offsets."""
    cells = [cell for cell in cells if not (isinstance(cell, str) and is_gap(cell))][:9]
    if not cells or (isinstance(cells[0], str) and is_number(cells[0])):
        return None
    if _is_plain_list(cells[0]):
        return "list"
    if _GEOMETRY.search(f"{name.lower()} {cells[0][:12] if isinstance(cells[0], str) else ''}"):
        return None
    if isinstance(cells[0], bytes):
        return "probable" if len(set(map(len, cells))) == 1 and len(cells[0]) >= _FEWEST_BYTES else None
    if all(map(_spells_bytes, cells)):
        is_printed = cells[0].endswith(("'", '"'))  # the length of those depends on the values
        return "probable" if is_printed or len(set(map(len, cells))) == 1 else None
    return "probable" if 2 * sum(map(_gives_itself_away, cells)) > len(cells) or _are_long(name, cells) else None


def _spells_bytes(cell: Any) -> bool:
    """Whether it is many bytes as Python prints them, or in base64 or hexadecimal digits."""
    if not isinstance(cell, str):
        return False
    if cell.startswith(("b'", 'b"')):
        return 4 * cell.count("\\x") >= _FEWEST_BYTES
    is_long = len(cell) >= _FEWEST_BYTES * 4 / 3
    return is_long and bool(_BASE64_OR_HEX.fullmatch(cell)) and not (cell.isalpha() or cell.isdecimal())


def _are_long(name: str, cells: list[Any]) -> bool:
    lists = [numbers for numbers in map(_sampled, cells) if len(numbers) > 1]
    if 2 * len(lists) <= len(cells):
        return False
    sizes = set(map(len, lists))
    printed = [cell for cell in cells if isinstance(cell, str)]
    if has_embedding_name(name) and (min(sizes) > 2 or all(map(is_bracketed, printed))):
        return True
    if any((np.nan_to_num(numbers) % 1).any() for numbers in lists):
        return max(sizes) >= _FEWEST_FRACTIONS
    return len(sizes) == 1 and min(sizes) >= _FEWEST_WHOLE


def _is_plain_list(cell: Any) -> bool:
    """As ``[1, 2]``: such a list is taken for features whatever its name and length."""
    if isinstance(cell, list):
        return len(cell) > 1 and isinstance(cell[0], Number)
    items = cell[1:-1].replace(",", " ").split() if isinstance(cell, str) and cell[0] + cell[-1] == "[]" else []
    return len(items) > 1 and is_number(items[0])


def has_embedding_name(name: str, *, surely: bool = False) -> bool:
    """Whether it ends as ``text_embedding`` does or, unless ``surely``, as ``vector`` and ``features`` do."""
    match = _NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return bool(match and (match[1] or not surely))
