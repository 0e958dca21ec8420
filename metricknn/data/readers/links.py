"""What files of pairs, triplets and judgements share: they name the rows of other data by number or by identifier."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.names import listing
from metricknn.data.readers.joins import id_key
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.source import Source
from metricknn.data.readers.stored import Arrays
from metricknn.data.readers.vectors import open_side_file

if TYPE_CHECKING:
    from metricknn.data.readers.table import Table
    from metricknn.data.tables import Column


def open_table(path: FilePath, encoding: str, kind: str, is_header: Callable[[list[str]], bool]) -> "Table":
    """A file of links of this ``kind``. ``is_header`` judges the first row of a text."""
    options = ReadOptions(encoding=encoding, is_table=lambda rows, separator: len(rows[0]) > 1 and separator != "|")
    source = Source.of(path, options)
    table = open_side_file(source)
    if isinstance(table, dict):
        table = _side_by_side(source, table, kind)
    elif not any(table.names) and (not table.first_row[0] or is_header(list(map(id_key, table.first_row)))):
        table = table.below_header()
    if not len(table.columns[0].cells):
        raise ValueError(f"{table.name} holds no {kind}; give one on each line")
    if any(table.names):  # pandas' index has no name
        table.columns = [column for column in table.columns if column.name]
    return table


def _side_by_side(source: Source, arrays: Arrays, kind: str) -> "Table":
    """All of a file's arrays as one table, so that none is passed over. A vector's column takes its name."""
    from metricknn.data.readers.table import Table
    from metricknn.data.tables import columns_of

    shapes = [array.shape for array in arrays.values()]
    if len({shape[:1] for shape in shapes}) != 1 or any(len(shape) not in (1, 2) for shape in shapes):
        raise ValueError(f"{source.name} has arrays shaped {listing(shapes)}; save only the {kind}, one a row")
    columns: list[Column] = []
    for name, array in arrays.items():
        for column in columns_of(np.c_[array.whole(source)]):
            column.name = name if array.shape[1:] in ((), (1,)) else str(len(columns))
            columns.append(column)
    columns.sort(key=lambda column: not column.name.isdecimal())  # a matrix of rows comes before a vector about them
    return Table(source, columns)


def cell_keys(table: "Table", column: "Column") -> list[str]:
    """Each of the column's cells as its `id_key`."""
    return list(map(id_key, table.values(column).tolist()))


def row_numbers(
    table: "Table",
    keys: list[str],
    places: dict[str, int],
    count: int,
    side: str = "",
    spared: np.ndarray | bool = False,
) -> np.ndarray:
    """Which of ``count`` rows each key names: by the ``places`` of their ids or, if there are none, by number.

    A key that names no row is refused unless the mask ``spared`` marks it. Errors put ``side`` before it.
    """
    if 0 < len(places) < count:
        raise ValueError(f"some rows share an identifier, so {table.name} cannot name them; make them distinct")
    if places:
        numbers = np.array([places.get(key, -1) for key in keys])
        fault = "no row has that identifier; mend it, or for row numbers leave the identifiers out with `drop`"
    else:
        numbers = np.array([int(key) if key.isdecimal() and len(key) < 18 else -1 for key in keys])
        fault = f"{'they' if side else 'the rows'} are numbered 0 to {count - 1}; "
        fault += "count from 0, or name their identifiers with `id_column`"
    require_valid(table, keys, (numbers >= 0) & (numbers < count) | spared, f"names {side}{{!r}}, but {fault}")
    return numbers


def require_valid(table: "Table", keys: list[str], are_valid: Iterable[Any], fault: str) -> None:
    """Refuse the first key that is not valid. It takes the place of ``{!r}`` in the ``fault``."""
    for row, is_valid in enumerate(are_valid):
        if not is_valid:
            raise ValueError(f"{table.row_name(row)} of {table.name} {fault.format(keys[row])}")
