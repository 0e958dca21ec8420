"""The typed table that every format with columns becomes, and its columns as labels, numbers or embeddings."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import median_low, mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metricknn.data.cell_values import looks_numeric
from metricknn.data.data import Data
from metricknn.data.names import place_of
from metricknn.data.readers.embeddings import SparseVector, embedding_in
from metricknn.data.readers.faults import Refusal
from metricknn.data.readers.options import ReadOptions
from metricknn.data.rows import Rows
from metricknn.data.schema import Schema
from metricknn.data.sparse import SparseRows
from metricknn.data.tables import Column, arrow_cells, matrix_of, text_cells, used_up

_BATCH_ROWS = 512
_SPREADSHEET_ERRORS = ("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!")
_THOUSANDS_OR_DECIMALS = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
# The last mark of a number is its decimal mark, unless the mark before it is the same.
_DECIMAL_MARK = re.compile(r"(?:^|([.,]))[^.,]*(?!\1)([.,])[^.,]*$")


@dataclass(eq=False)
class Table:
    """A file's columns, whole.

    Attributes:
        row_name: What errors call a row, such as ``line 12``.
        notes: What was inferred, as sentences.
        usual: The columns that the format itself gives a role, such as ``labels`` or ``ids``.
    """

    name: str
    columns: list[Column]
    row_name: Callable[[int], str] = "row {} (counted from 0)".format
    notes: list[str] = field(default_factory=list)
    usual: dict[str, list[Column]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, name: str, keyword: str) -> Column:
        """The column with this name or number, which the user gave as ``keyword``."""
        return self.columns[place_of(name, self.names, self.name, keyword)]

    def below_header(self) -> "Table":
        """This table with its first row as its names."""
        columns = [Column(column.place, column.cell(0), column.cells[1:]) for column in self.columns]
        return Table(self.name, columns, lambda row: self.row_name(row + 1))

    def refusal(self, row: Any, column: Column, fault: str) -> ValueError:
        name = f" ({column})" if column.name else ""
        return Refusal(f"{self.row_name(row)}, column {column.place + 1}{name} of {self.name} {fault}")

    def values(self, column: Column, may_be_blank: bool = False) -> np.ndarray:
        """A column as labels, groups, times or identifiers."""
        values = column.values()
        for row in np.flatnonzero(values == "")[:1] if values.dtype.kind in "OU" and not may_be_blank else ():
            raise self.refusal(row, column, "is empty; fill it in or delete the row")
        return values

    def labels(self, columns: list[Column], options: ReadOptions) -> Any:
        """One column or several as a task takes its labels. Several come as `Data`, which knows their names."""
        for column in (column for column in columns if column.holds("#")):
            for row in np.flatnonzero(np.isin(column.values(), _SPREADSHEET_ERRORS))[:1]:
                fault = f"holds {column.cell(row)}, a spreadsheet's error and no label; mend it or delete the row"
                raise self.refusal(row, column, fault)
        if len(columns) == 1 and (not options.kind.of_numbers or columns[0].kind == "list"):
            values = self.values(columns[0], may_be_blank=options.kind.may_be_blank or options.partly_labelled)
            return np.array(values.tolist()) if options.kind.of_numbers else values
        numbers = self.numbers(columns, ReadOptions(decimal=options.decimal), fill_remedy=False)
        names = tuple(column.name for column in columns)
        return numbers[:, 0] if len(columns) == 1 else Data(numbers, Schema(len(names), names if all(names) else None))

    def numbers(
        self, columns: list[Column], options: ReadOptions, text: Collection[int] = (), fill_remedy: bool = True
    ) -> np.ndarray:
        """The columns side by side, with codes for those at the places ``text``. It uses the columns up."""

        def refusal(row: int, column: Column, remedy: str) -> ValueError:
            cell = column.cell(row)
            fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
            others = f', leave the column out with `drop=["{column.name or column.place + 1}"]`, or {remedy}'
            return self.refusal(row, column, f"{fault}; correct it{others if fill_remedy else ' or delete the row'}")

        parsed_cells = sum(len(column.cells) for column in columns if column.is_string)
        options.require_room(8 * parsed_cells, f"the table in {self.name}")
        return matrix_of(
            columns,
            refusal,
            text,
            gaps=bool(options.missing),
            decimal=options.decimal or self.decimal_mark([c for at, c in enumerate(columns) if at not in text]),
            mark_is_certain=bool(options.decimal),
            zeros_count=options.schema.zeros_count,
        )

    def decimal_mark(self, columns: list[Column]) -> str:
        """The mark that these columns of numbers show."""
        with_comma = next((column for column in columns if column.holds(",")), None)
        if not with_comma:
            return "."
        marks = []
        for cells in (column.cells for column in columns if column.is_string):
            marked = cells.filter(pc.match_substring_regex(cells, "[.,]"))
            clear = marked.filter(pc.invert(pc.match_substring_regex(marked, _THOUSANDS_OR_DECIMALS)))
            found = map(_DECIMAL_MARK.search, filter(looks_numeric, map(str.strip, clear[:200].to_pylist())))
            marks += [mark[2] for mark in found if mark]
            if len(marks) > 2000:
                break
        row = pc.index(pc.match_substring(with_comma.cells, ","), True).as_py()
        if not marks and looks_numeric(with_comma.cell(row)):
            raise Refusal(
                f"{self.row_name(row)} of {self.name} has {with_comma.cell(row)[:40]!r}, where the comma may mark "
                'decimals or thousands; give `decimal=","` or `decimal="."`'
            )
        return mode(marks or ".")

    def embeddings(self, column: Column, options: ReadOptions) -> Rows:
        """A list column's rows, which stay sparse if the file stores its first ones so. It uses the column up."""
        count = len(column.cells)
        vectors = self._vectors(column)
        first = list(islice(vectors, 200))
        width = median_low(vector.size for vector in first)

        def checked(row: int, vector: Any) -> Any:
            if vector.size != width or not width:
                remedy = "all rows must be equally long, so pool the vectors of tokens first"
                raise self.refusal(row, column, f"holds {vector.size} numbers, but other rows hold {width}; {remedy}")
            return vector

        vectors = map(checked, range(count), chain(first, vectors))
        if any(isinstance(vector, SparseVector) for vector in first):
            return _sparse_rows(list(vectors), width, self.name)
        dtype = np.result_type(*{vector.dtype for vector in first})
        options.require_room(count * width * dtype.itemsize, f"the table in {self.name}")
        rows = np.fromiter(map(np.asarray, vectors), (dtype, (width,)), count)
        for row in np.flatnonzero(~np.isfinite(rows).all(axis=1))[:1]:
            raise self.refusal(
                row, column, "holds a value that is missing or not a finite number; mend or delete the row"
            )
        return rows

    def _vectors(self, column: Column) -> Iterator[Any]:
        if column.cells.null_count:
            row = pc.index(column.cells.is_null(), True).as_py()
            raise self.refusal(row, column, "is empty; fill it in or delete the row")
        blocks = used_up(list(column.cells.chunks), [column])
        for row, cell in enumerate(chain.from_iterable(block.to_numpy(zero_copy_only=False) for block in blocks)):
            try:
                yield embedding_in(cell)
            except ValueError as fault:
                remedy = "export the embeddings again with all their numbers, as .npy, Parquet or Python lists"
                raise self.refusal(row, column, f"{fault}; {remedy}") from None


def _sparse_rows(rows: list[Any], width: int, file: str) -> SparseRows:
    from scipy.sparse import coo_array

    rows = [row if isinstance(row, SparseVector) else SparseVector(width, range(width), row) for row in rows]
    numbers = np.repeat(np.arange(len(rows)), [len(row.values) for row in rows])
    places = np.concatenate([row.indices for row in rows]).astype(int)
    values = np.concatenate([row.values for row in rows]).astype(float)
    return SparseRows.of(coo_array((values, (numbers, places)), (len(rows), width)), file)


def joined_columns(file: str, batches: Iterator[pa.Table], options: ReadOptions) -> list[Column]:
    """The columns of a file that is read in batches. One that a batch lacks is blank there."""
    tables = []
    size = 0
    while few := list(islice(batches, 4)):  # each chunk of a wide table costs more than a few cells do
        tables.append(_joined(few).combine_chunks())
        del few
        size += tables[-1].get_total_buffer_size()
        options.require_room(size, f"the table in {file}, so far,")
    if not any(map(len, tables)):
        raise ValueError(f"{file} is empty: it has no rows; copy or export it again")
    whole = _joined(tables)
    return [Column(place, name, whole[place]) for place, name in enumerate(whole.column_names)]


def _joined(tables: list[pa.Table]) -> pa.Table:
    """A column takes the type that holds its cells in all the tables. If there is none, it becomes text."""
    with suppress(pa.ArrowException):
        return pa.concat_tables(tables, promote_options="permissive")
    types = {(one.name, one.type) for table in tables for one in table.schema if one.type != pa.null()}
    mixed = [name for name, count in Counter(name for name, _ in types).items() if count > 1]
    return pa.concat_tables([_with_text(table, mixed) for table in tables], promote_options="permissive")


def _with_text(table: pa.Table, names: Collection[str]) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name in columns.keys() & names:
        cells = columns[name]
        is_nested = pa.types.is_nested(cells.type)
        columns[name] = text_cells(cells.to_pylist()) if is_nested else cells.cast(pa.string())
    return pa.table(columns)


def table_of_records(
    file: str, records: Iterator[tuple[int, Mapping[Any, Any]]], options: ReadOptions, unit: str = "line"
) -> Table:
    """The table of a format whose rows come as Python values, each with the number of its line or other ``unit``."""
    numbers = array("q")

    def batches() -> Iterator[pa.Table]:
        while batch := list(islice(records, _BATCH_ROWS)):
            numbers.extend(number for number, _ in batch)
            keys = dict.fromkeys(chain.from_iterable(record for _, record in batch))
            yield pa.table({str(key): arrow_cells([record.get(key) for _, record in batch]) for key in keys})

    return Table(file, joined_columns(file, batches(), options), lambda row: f"{unit} {numbers[row]}")
