"""The features, labels, identifiers and groups of a table that is read a batch of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.cell_values import is_gap, parse_number
from metricknn.data.readers.columns import Column
from metricknn.data.readers.embeddings import SparseVector, embedding_in
from metricknn.data.readers.faults import Refusal
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.roles import Roles, assign_roles
from metricknn.data.readers.stored import Stored
from metricknn.data.sparse import SparseRows
from metricknn.data.tables import FILL_REMEDY, coded_cells

SAMPLE_ROWS = 200
BATCH_ROWS = 4096
_PYTHON_BATCH_ROWS = 512

NamedRow = tuple[str, list[Any]]
"""What errors call a row, such as ``line 12``, and its cells."""


class Batch(NamedTuple):
    """Some rows of a file: a pandas frame whose columns are known by their places, and what errors call each row."""

    file: str
    frame: Any
    row_name: Callable[[int], str]

    def refusal(self, row: Any, column: Column, fault: str) -> ValueError:
        name = f" ({column})" if column.name else ""
        return Refusal(f"{self.row_name(row)}, column {column.place + 1}{name} of {self.file} {fault}")

    def values(self, column: Column, may_be_blank: bool = False) -> list[Any]:
        cells = self.frame[column.place]
        if cells.hasnans and not may_be_blank:
            raise self.refusal(cells.isna().argmax(), column, "is empty; fill it in or delete the row")
        return cells.to_numpy(object, na_value="").tolist()


class ColumnFile(NamedTuple):
    """A file with columns, opened. ``batches`` reads its rows once, with at least the columns that it is given."""

    name: str
    columns: list[Column]
    batches: Callable[[list[Column]], Iterator[Batch]]
    notes: Sequence[str] = ()
    decimal: str = "."

    def table(self, options: ReadOptions) -> FileRows:
        """The checked rows."""
        roles = assign_roles(self.name, self.columns, options, self.notes)
        options.require_room(8 * (options.rows or 0) * len(roles.features), f"the table in {self.name}")
        vectors: dict[str, list[Any]] = defaultdict(list)
        features = _joined(self.name, self._blocks(roles, vectors, options), options)
        return roles.table(self.name, features, {role: _vector(cells) for role, cells in vectors.items()}, options)

    def vectors(self) -> dict[str, Stored]:
        """The columns of a file that is given for its labels or groups alone. Their length is not known yet."""

        def load(column: Column) -> np.ndarray:
            return _vector([cell for batch in self.batches([column]) for cell in batch.values(column)])

        return {
            column.name: Stored(f"{column} in {self.name}", (1,), np.dtype(object), partial(load, column))
            for column in self.columns
            if column.kind not in ("index", "list", "probable", "empty")
        }

    def _blocks(self, roles: Roles, vectors: dict[str, list[Any]], options: ReadOptions) -> Iterator[Any]:
        """Each batch's features. Its labels, identifiers and groups are added to ``vectors``."""
        width = 0
        for batch in self.batches([*roles.features, *roles.vectors.values(), *roles.outputs]):
            if batch.frame.empty:
                continue
            if roles.features[0].kind == "list":
                block = _embeddings(batch, roles.features[0], width)
            else:
                block = _numbers(batch, roles.features, self.decimal, options)
            width = block.shape[1]
            for role, column in roles.vectors.items():
                may_be_blank = role == "ids" or (role == "labels" and options.task == "multilabel")
                vectors[role] += batch.values(column, may_be_blank)
            if roles.outputs:
                vectors["labels"] += _outputs(batch, roles.outputs, self.decimal, options)
            yield block
        if not width:
            raise ValueError(f"{self.name} has no rows; copy or export it again")


def batches_of(file: str, rows: Callable[[], Iterator[NamedRow]], _: list[Column]) -> Iterator[Batch]:
    """The batches of a format whose rows come as Python values."""
    import pandas as pd

    remaining = rows()
    while batch := list(islice(remaining, _PYTHON_BATCH_ROWS)):
        names, cells = zip(*batch, strict=True)
        frame = pd.DataFrame(list(cells), dtype=object).infer_objects()
        yield Batch(file, frame, names.__getitem__)


def _vector(cells: list[Any]) -> np.ndarray:
    nested = any(isinstance(cell, list | np.ndarray) for cell in cells[:SAMPLE_ROWS])
    return np.fromiter(cells, object) if nested else np.array(cells)


def _joined(file: str, blocks: Iterable[Any], options: ReadOptions) -> Any:
    values = bytearray()  # grows in place, where joining blocks would need the memory twice
    dtype = np.dtype(bool)
    sparse_blocks: list[Any] = []
    for block in blocks:
        if sparse_blocks or not isinstance(block, np.ndarray):
            sparse_blocks.append(block)
            continue
        options.require_room(len(values) + block.nbytes, f"the table in {file}, so far,")
        if (wider := np.result_type(dtype, block)) != dtype:  # the parts of a folder may differ in type
            values = bytearray(np.frombuffer(values, dtype).astype(wider).data)
            dtype = wider
        values += np.ascontiguousarray(block, dtype).ravel().data
    dense = np.frombuffer(values, dtype).reshape(-1, block.shape[1])
    if not sparse_blocks:
        return dense
    from scipy.sparse import csr_array, vstack

    return SparseRows.of(vstack([csr_array(part, dtype=float) for part in (dense, *sparse_blocks)]), file)


def _numbers(batch: Batch, columns: list[Column], decimal: str, options: ReadOptions) -> np.ndarray:
    frame = batch.frame[[column.place for column in columns]]
    text = [place for place, column in enumerate(columns) if column.kind == "text"]
    parse = partial(parse_number, decimal=decimal, mark_is_certain=bool(options.decimal))
    block = coded_cells(frame, text, bool(options.missing), parse)
    if np.isfinite(block).all():
        return block
    row, place = np.argwhere(~np.isfinite(block))[0]
    column = columns[place]
    cell = str(batch.values(column, may_be_blank=True)[row])
    fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
    remedy = f'leave the column out with `drop=["{column.name or column.place + 1}"]`'
    if is_gap(cell):
        remedy = FILL_REMEDY
    elif any(np.isfinite(parse_number(cell, mark, True)) for mark in ".,"):
        remedy = "give the decimal mark with `decimal`"
    raise batch.refusal(row, column, f"{fault}; correct it, or {remedy}")


def _outputs(batch: Batch, columns: list[Column], decimal: str, options: ReadOptions) -> list[Any]:
    """Each row's number or numbers; under ``multilabel``, the names of the columns in which it has a 1."""
    for column in columns:
        batch.values(column)
    block = _numbers(batch, columns, decimal, replace(options, missing=None))
    if options.task == "regression":
        return list(block[:, 0] if len(columns) == 1 else map(tuple, block))
    for row, place in np.argwhere(~np.isin(block, (0, 1))):
        raise batch.refusal(row, columns[place], "must hold 0 or 1, since it stands for one label; mend it")
    names = np.array([column.name or str(column.place + 1) for column in columns])
    return [names[marks].tolist() for marks in block == 1]


def _embeddings(batch: Batch, column: Column, width: int) -> Any:
    """A list column's rows, as an array, or as a sparse matrix if the file stores any of them so."""
    rows = []
    for cell in batch.values(column):
        try:
            rows.append(embedding_in(cell))
        except ValueError as fault:
            remedy = "export the embeddings again with all their numbers, as .npy, Parquet or Python lists"
            raise batch.refusal(len(rows), column, f"{fault}; {remedy}") from None
    sizes = np.array([numbers.size for numbers in rows])
    width = width or int(np.median(sizes))
    for row in np.flatnonzero((sizes != width) | (sizes == 0)):
        remedy = "all rows must be equally long, so pool the vectors of tokens first"
        raise batch.refusal(row, column, f"holds {sizes[row]} numbers, but other rows hold {width}; {remedy}")
    if SparseVector in set(map(type, rows)):
        return _sparse_block(rows, width)
    block = np.array(rows)
    for row in np.flatnonzero(~np.isfinite(block).all(axis=1)):
        raise batch.refusal(row, column, "holds a value that is missing or not a finite number; mend or delete the row")
    return block


def _sparse_block(rows: list[Any], width: int) -> Any:
    from scipy.sparse import coo_array

    rows = [row if isinstance(row, SparseVector) else SparseVector(width, range(width), row) for row in rows]
    numbers = np.repeat(np.arange(len(rows)), [len(row.values) for row in rows])
    places = np.concatenate([row.indices for row in rows]).astype(int)
    return coo_array((np.concatenate([row.values for row in rows]), (numbers, places)), (len(rows), width))
