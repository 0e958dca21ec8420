"""The checks that input passes before any work starts."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Number, Real
from typing import Any

import numpy as np

from metricknn.data.arrays import column_names, is_frame, on_gpu, readable, to_numpy
from metricknn.data.cell_values import is_gap
from metricknn.data.identifiers import suspects
from metricknn.data.names import is_identifier, match_columns
from metricknn.data.rows import Rows, View, blocks, read
from metricknn.data.sparse import SparseRows
from metricknn.data.tables import FILL_REMEDY, ColumnTypes, TableRows, coded_cells, column_types, with_gaps_coded


@dataclass(frozen=True, eq=False)
class Checked(View):
    """Rows outside memory, each block of which is checked for NaN and infinity when it is read."""

    name: str

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        block = read(self.source, index)
        check_finite(block, self.name, range(len(self))[index] if isinstance(index, slice) else index)
        return block


def check_rows(
    rows: Any,
    name: str,
    *,
    width: int | None = None,
    names: Sequence[str] | None = None,
    types: ColumnTypes | None = None,
) -> Rows:
    """A non-empty table of finite real numbers, ``width`` wide if that is given. Nothing large is copied.

    Where the references' columns have ``names`` and the rows are a frame, its columns are matched by name.
    With ``types``, the rows may hold text and gaps as those allow, and come back as `TableRows`.
    """
    if types or column_types(rows):
        return _check_table(rows, name, width, names, types)
    if is_frame(rows):
        return _check_frame(rows, name, width, names)
    if hasattr(rows, "tocsr"):
        _check_shape(rows.shape, name, width)
        return SparseRows.of(rows, name)
    outside_memory = isinstance(rows, np.memmap) or (hasattr(rows, "chunks") and hasattr(rows, "shape"))
    if not (outside_memory or isinstance(rows, View)):
        rows = readable(rows)
        rows = rows if on_gpu(rows) else _as_table(rows, name)
    _check_shape(tuple(rows.shape), name, width)
    if isinstance(rows, View) or on_gpu(rows):
        return rows
    if (dtype := read(rows, slice(0, 0)).dtype).kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {dtype}; convert it with .astype(float)")
    if outside_memory:
        return Checked(rows, name)
    for start, block in blocks(rows):
        check_finite(block, name, range(start, start + len(block)))
    return rows


def _check_shape(shape: tuple[int, ...], name: str, width: int | None) -> None:
    if len(shape) != 2 and 0 not in shape:
        remedy = "give each row as one vector, as .reshape(rows, -1) does" if shape else "pass an array"
        raise ValueError(f"{name} must be a table of rows by features, but has shape {shape}; {remedy}")
    if 0 in shape:
        raise ValueError(f"{name} is empty: it has shape {shape}; at least one row and one feature are needed")
    if np.isnan(shape).any():
        raise ValueError(f"the size of {name} is unknown; call its .compute_chunk_sizes() first")
    if width is not None and shape[1] != width:
        raise ValueError(
            f"{name} has {shape[1]} features, but the references have {width}; both must come from one embedding"
        )


def _check_frame(frame: Any, name: str, width: int | None, names: Sequence[str] | None) -> Rows:
    given = column_names(frame)
    if names is not None and given is not None:
        frame = frame.iloc[:, match_columns(given, names, name)]
    rows = check_rows(_as_table(frame, name), name, width=width)
    if names is None and rows.shape[1] == frame.shape[1]:
        _warn_of_identifiers(frame, read(rows))
    return rows


def _warn_of_identifiers(frame: Any, values: np.ndarray, text: Sequence[int] = ()) -> None:
    named = [place for place, column in enumerate(frame.columns) if is_identifier(str(column))]
    for column in frame.columns[sorted({*named, *suspects(values)} - set(text))]:
        message = f"the column {column!r} looks like an identifier, but is used as a feature; drop it if it is one"
        warnings.warn(message, stacklevel=3)


def _check_table(
    rows: Any, name: str, width: int | None, names: Sequence[str] | None, types: ColumnTypes | None
) -> Rows:
    if own := column_types(rows):
        if not types or own.text != types.text:
            raise ValueError(
                f"{name} is a table whose text or gaps are not encoded yet; fit a Pipeline to it, "
                "or read it with the same `categorical` and `missing` as the training rows"
            )
        _check_shape(rows.shape, name, width)
        return rows
    assert types is not None
    given = column_names(rows)
    if names is not None and given is not None:
        rows = rows.iloc[:, match_columns(given, names, name)]
    if not is_frame(rows):
        rows = read(rows) if isinstance(rows, View) else to_numpy(rows)
    _check_shape(rows.shape, name, width)
    if is_frame(rows) or rows.dtype.kind not in "biuf":
        import pandas as pd

        rows = pd.DataFrame(rows)
        codes = coded_cells(rows, types.text, bool(types.missing))
        for row, place in np.argwhere(~np.isfinite(codes))[:1]:
            raise _bad_cell(name, rows.iat[row, place], row, repr(rows.columns[place]))
        if width is None:
            _warn_of_identifiers(rows, codes, types.text)
    else:
        codes = with_gaps_coded(rows) if types.missing else rows
        check_finite(codes, name, range(len(codes)))
    return TableRows(codes.astype(np.float64, copy=False), types, tuple(names) if names else given)


def _bad_cell(name: str, value: Any, row: int, column: object) -> TypeError:
    remedy = FILL_REMEDY if is_gap(str(value)) else "encode a column of text by training with `categorical=True`"
    return TypeError(
        f"{name} must hold real numbers, but has {value!r} at row {row} (counted from 0), column {column}; "
        f"correct it, drop the column, or {remedy}"
    )


def _as_table(rows: Any, name: str) -> np.ndarray:
    """An array from a list of rows, a column of lists or objects that are numbers."""
    if isinstance(rows, list | tuple) and not all(isinstance(row, list | tuple | Number) for row in rows):
        rows = [to_numpy(row) for row in rows]
    if isinstance(rows, list | tuple):
        _check_lengths(rows, name)
    table = to_numpy(rows)
    if table.dtype != object or not table.ndim or not table.size:
        return table
    if table.size == len(table) and np.iterable(table.flat[0]) and not isinstance(table.flat[0], str | bytes):
        return _as_table(list(table.flat), name)
    for (row, *place), value in np.ndenumerate(table):
        if place and not isinstance(value, Real | Decimal | np.bool_):
            column = repr(rows.columns[place[0]]) if is_frame(rows) else place[0]
            raise _bad_cell(name, value, row, column)
    return table.astype(np.float64) if table.ndim == 2 else table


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
    if isinstance(value, bool) or not isinstance(value, Integral):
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
