"""Rows of any kind, such as frames, tensors and lists, as arrays, views or typed columns, and those as numbers."""

import re
from numbers import Number
from typing import Any

import numpy as np

from metricknn.data.arrays import (
    are_places,
    column_names,
    is_anndata,
    is_frame,
    is_texts,
    needs_arrow,
    on_gpu,
    readable,
    schema_of,
    to_numpy,
)
from metricknn.data.names import match_columns
from metricknn.data.rows import Rows, View
from metricknn.data.sparse import SparseRows, some_columns
from metricknn.data.validation import Checked, check_shape, is_outside_memory


def unpacked(given: Any, name: str, names: tuple[str, ...] | None, *, as_cells: bool) -> Any:
    """Rows of any kind with their columns in the order of ``names``, unchecked.

    A frame or an array of objects that holds more than plain numbers becomes a list of typed columns.
    With ``as_cells``, so does an array of text, and a sparse matrix that has NaN for gaps is made dense.
    """
    if type(given) is np.ndarray and given.dtype.char in "fd":
        return given
    if is_texts(given):
        raise TypeError(f"{name} must hold real numbers, but is text; make all rows with one encoder, by embed()")
    given = framed(given)
    own = column_names(given)
    if names and not own and is_frame(given) and set(map(str, given.columns)) == set(names):
        own = tuple(map(str, given.columns))  # the references had these numbers in another order
    places = match_columns(own, names, name) if own and names and own != names else None
    if not needs_arrow(given):
        given = _as_rows(given, name, as_cells)
        if places:
            given = some_columns(Checked(given, name) if is_outside_memory(given) else given, places)
        if not (type(given) is np.ndarray and given.ndim == 2 and given.dtype.kind in ("OSU" if as_cells else "O")):
            return given
        places = None
    from metricknn.data.tables import columns_of

    columns = columns_of(given, places)
    are_whole_rows = len(columns) == 1 and columns[0].kind == "other"
    return unpacked(columns[0].cells.to_numpy(), name, None, as_cells=as_cells) if are_whole_rows else columns


def framed(rows: Any) -> Any:
    """Records that share their names, as a frame: pandas Series, named tuples, dictionaries or structs.

    Anything else is returned as it is.
    """
    is_vector = isinstance(rows, list | tuple) or hasattr(rows, "null_count") or getattr(rows, "ndim", 0) == 1
    if is_frame(rows) or not is_vector or not _record(next(iter(rows), None)):
        return rows
    records = list(map(_record, rows))
    if any(record.keys() != records[0].keys() for record in records):
        return rows
    import pyarrow as pa

    from metricknn.data.tables import arrow_cells

    return pa.table({name: arrow_cells([record[name] for record in records]) for name in records[0]})


def _record(row: Any) -> dict[str, Any]:
    """A row's cells by name; none if they are only numbered, as pandas numbers a tuple's fields that it cannot name."""
    row = row.as_py() if hasattr(row, "as_py") else row
    row = row._asdict() if hasattr(row, "_asdict") else row
    if not hasattr(row, "items"):
        return {}
    cells = {str(name): cell for name, cell in row.items() if not re.fullmatch(r"_\d+", str(name))}
    return cells if len(cells) == len(row) and not are_places(list(row.keys())) else {}


def _as_rows(given: Any, name: str, with_gaps: bool) -> Rows:
    """Anything but a frame of typed columns as an array or a view. Rows on a disk or a GPU stay there."""
    if schema_of(given):
        return given.rows
    if is_frame(given):
        return given.to_numpy(np.result_type(np.bool_, *set(given.dtypes)))
    if is_anndata(given):
        given = given.X.to_memory() if hasattr(given.X, "to_memory") else given.X
    if hasattr(given, "tocsr") and not (with_gaps and np.isnan(given.sum())):
        check_shape(given.shape, name)
        return SparseRows.of(given, name)
    if isinstance(given, View) or is_outside_memory(given):
        return given
    given = readable(given)
    return given if on_gpu(given) else _as_array(given, name)


def _as_array(rows: Any, name: str) -> np.ndarray:
    """An array from any library's, from a list of rows, or from a column whose cells are whole rows."""
    if isinstance(rows, list | tuple):
        if not all(isinstance(row, list | tuple | Number) for row in rows):
            rows = list(map(to_numpy, rows))
        lengths = [len(row) if isinstance(row, list | tuple) else np.size(row) for row in rows]
        for row, length in enumerate(lengths):
            if length != lengths[0]:
                raise ValueError(
                    f"row {row} of {name} has {length} values, but row 0 has {lengths[0]}; "
                    "all rows must be equally long"
                )
    array = to_numpy(rows)
    is_column = array.dtype == object and array.ndim and array.size == len(array) > 0
    return _as_array(list(array.flat), name) if is_column and np.ndim(array.flat[0]) else array


def as_numbers(
    cells: Any, name: str, width: int | None, text: tuple[int, ...], *, gaps: bool, by_meaning: bool = True
) -> Rows:
    """What `unpacked` gave, as numbers: with codes in the columns ``text``, and NaN for any ``gaps``."""
    if not isinstance(cells, list):
        check_shape(cells.shape, name, width)
        return cells
    from metricknn.data.tables import Column, matrix_of

    def refusal(row: int, column: Column, remedy: str) -> TypeError:
        return TypeError(
            f"{name} must hold real numbers, but has {column.cell(row)[:40] or None!r} at row {row} (counted from 0), "
            f"column {column.name or column.place!r}; correct it, drop the column, or {remedy}"
        )

    check_shape((len(cells and cells[0].cells), len(cells)), name, width)
    return matrix_of(cells, refusal, text, gaps=gaps, by_meaning=by_meaning)
