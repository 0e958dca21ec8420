"""Embeddings that each lie in one cell of a table, however they were printed or nested."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from numbers import Number
from statistics import median_low
from typing import Any, Literal, NamedTuple

import numpy as np

from metricknn.data.cell_values import is_gap, is_number
from metricknn.data.readers.contents import snake_case
from metricknn.data.readers.table import Table
from metricknn.data.rows import Rows
from metricknn.data.sparse import SparseRows
from metricknn.data.tables import Column, used_up

_NAME = re.compile(r"(?:^|[^a-z])(?:(emb(?:ed|edding)?)|vec(?:tor)?|feat(?:ure)?)s?[ _.]?\d*$")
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
_NESTED = (dict, list, np.ndarray)


class SparseVector(NamedTuple):
    size: int
    indices: Any
    values: Any

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.bincount(np.array(self.indices, int), self.values, self.size)


def embedding_rows(table: Table, column: Column) -> Rows:
    """A list column's rows, which stay sparse if the file stores its first ones so. It uses the column up."""
    count = len(column.cells)
    table.refuse_any(column.cells.is_null().to_numpy(), column)
    vectors = _vectors(table, column)
    first = list(islice(vectors, 200))
    width = median_low(vector.size for vector in first)

    def checked(row: int, vector: Any) -> Any:
        if vector.size != width or not width:
            remedy = "all rows must be equally long, so pool the vectors of tokens first"
            raise table.refusal(row, column, f"holds {vector.size} numbers, but other rows hold {width}; {remedy}")
        return vector

    vectors = map(checked, range(count), chain(first, vectors))
    if any(isinstance(vector, SparseVector) for vector in first):
        return _sparse_rows(list(vectors), width, table.name)
    dtype = np.result_type(*{vector.dtype for vector in first})
    table.source.require_room(count * width * dtype.itemsize, f"the table in {table.name}")
    rows = np.fromiter(map(np.asarray, vectors), (dtype, (width,)), count)
    fault = "holds a value that is missing or not a finite number; mend or delete the row"
    table.refuse_any(~np.isfinite(rows).all(axis=1), column, fault)
    return rows


def _vectors(table: Table, column: Column) -> Iterator[Any]:
    blocks = used_up(column.cells.chunks, [column])
    for row, cell in enumerate(chain.from_iterable(block.to_numpy(zero_copy_only=False) for block in blocks)):
        try:
            yield _embedding_in(cell)
        except ValueError as fault:
            remedy = "export the embeddings again with all their numbers, as .npy, Parquet or Python lists"
            raise table.refusal(row, column, f"{fault}; {remedy}") from None


def _sparse_rows(rows: list[Any], width: int, file: str) -> SparseRows:
    from scipy.sparse import coo_array

    rows = [row if isinstance(row, SparseVector) else SparseVector(width, range(width), row) for row in rows]
    _, indices, values = zip(*rows, strict=True)
    places = np.repeat(range(len(rows)), list(map(len, values))), np.concatenate(indices).astype(int)
    return SparseRows.of(coo_array((np.concatenate(values), places), (len(rows), width), float), file)


def _embedding_in(cell: Any) -> np.ndarray | SparseVector:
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
        parts: list[Any] = list(map(_embedding_in, cell))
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
            return _embedding_in(record["values"])
        return SparseVector(int(record["size"]), record["indices"], record["values"])
    if _lacks_its_size(record):
        raise ValueError("holds a sparse vector's indices and values without its size")
    if list(map(str, record)) == list(map(str, range(len(record)))):  # JavaScript writes a typed array so
        return _floats(list(record.values()))
    if list(record) in (["element"], ["item"]):  # Parquet's own wrapping of a list's items, which some writers expose
        return _embedding_in(list(record.values()))
    found = [value for value in record.values() if isinstance(value, _NESTED) and _sampled(value).size]
    if len(found) != 1:
        raise ValueError(f"holds a record with {len(found)} lists of numbers")
    return _embedding_in(found[0])


def _lacks_its_size(cell: Any) -> bool:
    return isinstance(cell, dict) and set(cell) == {"indices", "values"} and cell["indices"] is not None


def _printed(text: str) -> np.ndarray | SparseVector:
    if _spells_bytes(text):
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
        return _embedding_in(_literal(text))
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
        numbers = _embedding_in(cell)
        return numbers if isinstance(numbers, np.ndarray) else np.ones(1)
    return np.empty(0)


def _gives_itself_away(cell: Any) -> bool:
    """Whether it is an embedding although it may show few of its numbers: a sparse one, or one that cannot be read."""
    try:
        return isinstance(_embedding_in(cell), SparseVector)
    except ValueError:
        if not isinstance(cell, str):
            return _lacks_its_size(cell)
    fractions = _FRACTION.findall(cell)
    mostly_fractions = len(fractions) >= _FEWEST_FRACTIONS and 2 * len("".join(fractions)) > len("".join(cell.split()))
    return mostly_fractions or bool(_WITHOUT_NUMBERS.search(cell))


def list_kind(name: str, cells: list[Any]) -> Literal["list", "probable"] | None:
    """Whether a column with these first cells holds embeddings, as opposed to dates, places, shapes or offsets."""
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
    cells = [cell for cell in cells if not (isinstance(cell, str) and is_gap(cell))][:9]
    if not cells:
        return None
    first = cells[0]
    text = first if isinstance(first, str) else ""
    # A plain list such as [1, 2] is taken for features whatever its name and length.
    if isinstance(first, list) and len(first) > 1 and isinstance(first[0], Number):
        return "list"
    items = text[1:-1].replace(",", " ").split()
    if len(items) > 1 and text[0] + text[-1] == "[]" and is_number(items[0]):
        return "list"
    if is_number(text) or _GEOMETRY.search(f"{name.lower()} {text[:12]}"):
        return None
    if isinstance(first, bytes) or all(map(_spells_bytes, cells)):
        is_printed = text.endswith(("'", '"'))  # the length of those depends on the values
        is_probable = is_printed or (len(set(map(len, cells))) == 1 and len(first) >= _FEWEST_BYTES)
    else:
        is_probable = 2 * sum(map(_gives_itself_away, cells)) > len(cells) or _are_long(name, cells)
    return "probable" if is_probable else None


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


def has_embedding_name(name: str, *, surely: bool = False) -> bool:
    """Whether it ends as ``text_embedding`` does or, unless ``surely``, as ``vector`` and ``features`` do."""
    match = _NAME.search(snake_case(name))
    return bool(match and (match[1] or not surely))
