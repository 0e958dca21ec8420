"""The features, labels, identifiers and groups of a table that is read a batch of rows at a time."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.readers.cells import list_items, parse_number
from metricknn.data.readers.columns import Column, Roles
from metricknn.data.readers.faults import Refusal
from metricknn.data.readers.options import FileRows, ReadOptions


class Batch(NamedTuple):
    """A pandas frame whose columns are known by their places, and what errors call each of its rows."""

    frame: Any
    row_name: Callable[[int], str]

    def refusal(self, file: str, row: Any, column: Column, fault: str) -> ValueError:
        name = f" ({column})" if column.name else ""
        return Refusal(f"{self.row_name(row)}, column {column.place + 1}{name} of {file} {fault}")


def join_batches(
    file: str, batches: Iterable[Batch], roles: Roles, options: ReadOptions, decimal: str = "."
) -> FileRows:
    """The checked rows of all the batches."""
    values = bytearray()  # grows in place, where joining blocks would need the memory twice
    vectors: dict[str, list[Any]] = {role: [] for role in roles.vectors}
    width = 0
    options.require_room(8 * (options.rows or 0) * len(roles.features), f"the table in {file}")
    for batch in batches:
        if batch.frame.empty:
            continue
        if roles.features[0].kind == "list":
            block = _lists(file, batch, roles.features[0], width)
        else:
            block = _numbers(file, batch, roles.features, decimal, options)
        width = block.shape[1]
        options.require_room(len(values) + block.nbytes, f"the table in {file}, so far,")
        values += block.ravel().data
        for role, column in roles.vectors.items():
            vectors[role] += column_values(file, batch, column, may_be_blank=role == "ids")
    features = np.frombuffer(values, block.dtype).reshape(-1, width)
    return roles.table(file, features, {role: np.array(cells) for role, cells in vectors.items()}, options)


def column_values(file: str, batch: Batch, column: Column, may_be_blank: bool = False) -> list[Any]:
    """A column of labels, identifiers or groups."""
    cells = batch.frame[column.place]
    if cells.hasnans and not may_be_blank:
        raise batch.refusal(file, cells.isna().argmax(), column, "is empty; fill it in or delete the row")
    return cells.to_numpy(object, na_value="").tolist()


def _numbers(file: str, batch: Batch, columns: list[Column], decimal: str, options: ReadOptions) -> np.ndarray:
    numbers = batch.frame[[column.place for column in columns]].copy(deep=False)
    for place in numbers.select_dtypes(exclude=["number", "bool"]):
        numbers[place] = [parse_number(str(cell), decimal, bool(options.decimal)) for cell in numbers[place]]
    block = to_numpy(numbers)
    if not np.isfinite(block).all():
        row, place = np.argwhere(~np.isfinite(block))[0]
        column = columns[place]
        cell = str(batch.frame[column.place].to_numpy(object, na_value="")[row])
        fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
        remedy = f'leave the column out with `drop=["{column.name or column.place + 1}"]`'
        if any(np.isfinite(parse_number(cell, mark, True)) for mark in ".,"):
            remedy = "give the decimal mark with `decimal`"
        raise batch.refusal(file, row, column, f"{fault}; correct it, or {remedy}")
    return block


def _lists(file: str, batch: Batch, column: Column, width: int) -> np.ndarray:
    cells = column_values(file, batch, column)
    lists = [list(map(parse_number, list_items(cell))) if isinstance(cell, str) else cell for cell in cells]
    width = width or int(np.median(list(map(len, lists))))
    for row, numbers in enumerate(lists):
        if len(numbers) != width:
            raise batch.refusal(
                file, row, column, f"holds {len(numbers)} numbers, but other rows hold {width}; mend it"
            )
    block = np.array(lists)
    block = block.astype(float) if block.dtype == object else block
    finite = np.isfinite(block).all(axis=1)
    if not finite.all():
        raise batch.refusal(
            file, finite.argmin(), column, "holds a value that is missing or not a finite number; mend it"
        )
    return block
