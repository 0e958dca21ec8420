"""Whether a table's column holds embeddings, and the rows that it gives. `cell_vectors` reads each cell."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from numbers import Number
from statistics import median_low
from typing import Any, Literal

import numpy as np

from metricknn.data.cell_values import is_gap, is_number
from metricknn.data.readers.cell_vectors import (
    FEWEST_BYTES,
    SparseVector,
    embedding_in,
    is_bracketed,
    lacks_its_size,
    listed_numbers,
    spells_bytes,
)
from metricknn.data.readers.contents import snake_case
from metricknn.data.readers.table import Table
from metricknn.data.rows import Rows
from metricknn.data.sparse import SparseRows
from metricknn.data.tables import Column, used_up

_NAME = re.compile(r"(?:^|[^a-z])(?:(emb(?:ed|edding)?)|vec(?:tor)?|feat(?:ure)?)s?[ _.]?\d*$")
_FRACTION = re.compile(r"-?\d{1,20}+\.\d+(?:e[-+]?\d+)?")
# An ellipsis after several numbers, or what Python, Java and C# print for an object in place of its values.
_WITHOUT_NUMBERS = re.compile(
    r"\[\s*(?:[\d.e+-]+[,\s]+){2,}[\d.e+-]*(?:\.\.\.|\u2026)|^<.*sparse (?:matrix|array)|^\[[FD]@|^System\.\w+\[\]$"
)
_GEOMETRY = re.compile(r"geom|polygon|POLYGON|LINESTRING|MULTIPOINT|coordinates|bbox|boxes|segmentation|offsets")
_FEWEST_FRACTIONS = 5  # fewer may be a place, a colour or a box
_FEWEST_WHOLE = 16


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
            yield embedding_in(cell)
        except ValueError as fault:
            remedy = "export the embeddings again with all their numbers, as .npy, Parquet or Python lists"
            raise table.refusal(row, column, f"{fault}; {remedy}") from None


def _sparse_rows(rows: list[Any], width: int, file: str) -> SparseRows:
    from scipy.sparse import coo_array

    rows = [row if isinstance(row, SparseVector) else SparseVector(width, range(width), row) for row in rows]
    _, indices, values = zip(*rows, strict=True)
    places = np.repeat(range(len(rows)), list(map(len, values))), np.concatenate(indices).astype(int)
    return SparseRows.of(coo_array((np.concatenate(values), places), (len(rows), width), float), file)


def _gives_itself_away(cell: Any) -> bool:
    """Whether it is an embedding although it may show few of its numbers: a sparse one, or one that cannot be read."""
    try:
        return isinstance(embedding_in(cell), SparseVector)
    except ValueError:
        if not isinstance(cell, str):
            return lacks_its_size(cell)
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
    if isinstance(first, bytes) or all(map(spells_bytes, cells)):
        is_printed = text.endswith(("'", '"'))  # the length of those depends on the values
        is_probable = is_printed or (len(set(map(len, cells))) == 1 and len(first) >= FEWEST_BYTES)
    else:
        is_probable = 2 * sum(map(_gives_itself_away, cells)) > len(cells) or _are_long(name, cells)
    return "probable" if is_probable else None


def _are_long(name: str, cells: list[Any]) -> bool:
    lists = [numbers for numbers in map(listed_numbers, cells) if len(numbers) > 1]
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
