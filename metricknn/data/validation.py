"""The checks that input passes before any work starts."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan
from numbers import Integral, Number, Real
from typing import Any

import numpy as np

from metricknn.data.arrays import column_names, is_anndata, is_frame, is_texts, on_gpu, readable, schema_of, to_numpy
from metricknn.data.cell_values import FILL_REMEDY
from metricknn.data.identifiers import suspects
from metricknn.data.names import is_identifier, match_columns
from metricknn.data.rows import Rows, View, block_rows, blocks, read
from metricknn.data.sparse import SparseRows, some_columns


@dataclass(frozen=True, eq=False)
class Checked(View):
    """Rows outside memory, each block of which is checked for NaN and infinity when it is read."""

    name: str

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        block = read(self.source, index)
        check_finite(block, self.name, range(len(self))[index] if isinstance(index, slice) else index)
        return block


def check_rows(rows: Any, name: str) -> Rows:
    """A non-empty table of finite real numbers. Nothing large is copied."""
    schema = schema_of(rows)
    if schema and schema.is_coded:
        raise ValueError(
            f"{name} is a table whose text or gaps are not encoded yet; fit a Pipeline to it, and search with the model"
        )
    numbers = as_numbers(unpacked(rows, name), name, gaps=is_frame(rows))
    checked = numbers if schema else check_numbers(numbers, name)
    if is_frame(rows):
        warn_of_identifiers(checked, column_names(rows))
    return checked


def unpacked(
    given: Any, name: str, names: Sequence[str] | None = None, width: int | None = None, *, as_cells: bool = False
) -> Any:
    """Rows of any kind with their columns in the order of ``names``, and their shape checked but not their values.

    A frame or an array of objects that holds more than plain numbers becomes a list of typed columns.
    With ``as_cells``, so does an array of text, and a sparse matrix that has NaN for gaps is made dense.
    """
    if type(given) is np.ndarray and given.dtype.char in "fd":
        check_shape(given.shape, name, width)
        return given
    if is_texts(given):
        raise TypeError(f"{name} must hold real numbers, but is text; make all rows with one encoder, by embed()")
    own = column_names(given)
    places = match_columns(own, names, name) if own and names and own != tuple(names) else None
    if is_frame(given):
        rows = _frame_cells(given, name, own, places)
    else:
        rows = _array_cells(given, name, as_cells)
        if places:
            rows = some_columns(Checked(rows, name) if _is_outside_memory(rows) else rows, places)
    if type(rows) is np.ndarray and rows.ndim == 2 and rows.size and rows.dtype.kind in ("OSU" if as_cells else "O"):
        from metricknn.data.tables import columns_of

        rows = columns_of(rows, None, None)
    check_shape((len(rows[0].cells), len(rows)) if isinstance(rows, list) else rows.shape, name, width)
    return rows


def _frame_cells(frame: Any, name: str, names: Sequence[str] | None, places: list[int] | None) -> Any:
    dtypes = set(frame.dtypes) if hasattr(frame, "to_numpy") and hasattr(frame, "iloc") else {None}
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):  # pandas needs no copy of these
        return (frame.iloc[:, places] if places else frame).to_numpy(np.result_type(np.bool_, *dtypes))
    from metricknn.data.tables import columns_of

    columns = columns_of(frame, names, places)
    if len(columns) == 1 and columns[0].kind == "other":
        return _as_array(columns[0].cells.to_numpy(), name)
    return columns or np.empty((0, 0))


def _array_cells(given: Any, name: str, with_gaps: bool) -> Rows:
    if schema_of(given):
        return given.rows
    if is_anndata(given):
        given = given.X.to_memory() if hasattr(given.X, "to_memory") else given.X
    if hasattr(given, "tocsr") and not (with_gaps and np.isnan(given.sum())):
        check_shape(given.shape, name)
        return SparseRows.of(given, name)
    if isinstance(given, View) or _is_outside_memory(given):
        return given
    given = readable(given)
    return given if on_gpu(given) else _as_array(given, name)


def _is_outside_memory(rows: Any) -> bool:
    return isinstance(rows, np.memmap) or (hasattr(rows, "chunks") and hasattr(rows, "shape"))


def as_numbers(cells: Any, name: str, text: Sequence[int] = (), *, gaps: bool, zeros_count: bool = True) -> Rows:
    """What `unpacked` gave, as numbers: with codes for the columns at the places ``text``, and NaN for any ``gaps``."""
    if not isinstance(cells, list):
        return cells
    from metricknn.data.tables import matrix_of

    check_shape((1, len(cells)), name)
    return matrix_of(cells, partial(_bad_cell, name), text, gaps=gaps, zeros_count=zeros_count)


def _bad_cell(name: str, row: int, column: Any, remedy: str) -> TypeError:
    return TypeError(
        f"{name} must hold real numbers, but has {column.cell(row)[:40] or None!r} at row {row} (counted from 0), "
        f"column {column.name or column.place!r}; correct it, drop the column, or {remedy}"
    )


def check_numbers(rows: Rows, name: str, width: int | None = None) -> Rows:
    """The rows, if they hold finite real numbers. Those outside memory are checked when they are read."""
    check_shape(rows.shape, name, width)
    if type(rows) is np.ndarray and rows.dtype.kind == "f" and len(rows) <= block_rows(rows.shape[1]):
        check_finite(rows, name, range(len(rows)))  # a query of one row should not pay for the tests below
        return rows
    if isinstance(rows, View) or on_gpu(rows):
        return rows
    if (dtype := read(rows, slice(0, 0)).dtype).kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {dtype}; convert it with .astype(float)")
    if _is_outside_memory(rows):
        return Checked(rows, name)
    for start, block in blocks(rows):
        check_finite(block, name, range(start, start + len(block)))
    return rows


def check_shape(shape: tuple[int, ...], name: str, width: int | None = None) -> None:
    """Refuse what is not a table with at least one cell, ``width`` wide if that is given."""
    shape = tuple(shape)
    if len(shape) != 2 and 0 not in shape:
        remedy = "give each row as one vector, as .reshape(rows, -1) does" if shape else "pass an array"
        raise ValueError(f"{name} must be a table of rows by features, but has shape {shape}; {remedy}")
    if 0 in shape:
        raise ValueError(f"{name} is empty: it has shape {shape}; at least one row and one feature are needed")
    if isnan(sum(shape)):
        raise ValueError(f"the size of {name} is unknown; call its .compute_chunk_sizes() first")
    if width is not None and shape[1] != width:
        raise ValueError(
            f"{name} has {shape[1]} features, but the references have {width}; both must come from one embedding"
        )


def warn_of_identifiers(rows: Rows, names: Sequence[str] | None, text: Sequence[int] = ()) -> None:
    """Warn of a frame's columns that look like identifiers, by their names or their values."""
    titles: Sequence[Any] = names if names and len(names) == rows.shape[1] else range(rows.shape[1])
    named = [place for place, title in enumerate(titles) if is_identifier(str(title))]
    for place in sorted({*named, *suspects(read(rows))} - set(text)):
        warnings.warn(
            f"the column {titles[place]!r} looks like an identifier, but is used as a feature; drop it if it is one",
            stacklevel=4,
        )


def _as_array(rows: Any, name: str) -> np.ndarray:
    """An array from any library's, from a list of rows, or from a column whose cells are whole rows."""
    if isinstance(rows, list | tuple):
        if not all(isinstance(row, list | tuple | Number) for row in rows):
            rows = [to_numpy(row) for row in rows]
        _check_lengths(rows, name)
    array = to_numpy(rows)
    is_column = array.dtype == object and array.ndim and array.size == len(array) > 0
    if is_column and np.iterable(array.flat[0]) and not isinstance(array.flat[0], str | bytes | dict):
        return _as_array(list(array.flat), name)
    return array


def _check_lengths(rows: Sequence[Any], name: str) -> None:
    lengths = [len(row) if isinstance(row, list | tuple) else np.size(row) for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            raise ValueError(
                f"row {row} of {name} has {length} values, but row 0 has {lengths[0]}; all rows must be equally long"
            )


def check_finite(block: np.ndarray, name: str, row_numbers: range | np.ndarray) -> None:
    """Refuse NaN and infinity, naming the first such cell."""
    if block.dtype.kind == "f" and not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        value = "NaN" if np.isnan(block[row, column]) else "infinity"
        filling = f", or {FILL_REMEDY}" if value == "NaN" else ""
        raise ValueError(
            f"{name} holds {value} at row {row_numbers[row]}, column {column} (counted from 0); "
            f"fill in the value or drop the row{filling}"
        )


def check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """``value`` if it is among ``choices``; otherwise an error that lists them."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")
    return value


def check_count(name: str, value: Any, least: int = 1) -> int:
    """``value`` as an int, if it is a whole number no smaller than ``least``."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    return int(value)


def check_number(name: str, value: Any, *, zero: bool = False, most: float = np.inf) -> float:
    """``value`` as a float, if it is finite, at most ``most``, and above 0 or, with ``zero``, equal to it."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, but is {value!r}")
    number = float(value)
    large_enough = number >= 0 if zero else number > 0
    if not (large_enough and number <= most and np.isfinite(number)):
        lower = "at least 0" if zero else "above 0"
        upper = f"at most {most:g}" if np.isfinite(most) else "finite"
        raise ValueError(f"{name} must be {lower} and {upper}, but is {value}")
    return number
