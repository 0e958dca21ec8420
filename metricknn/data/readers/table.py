"""The typed table that every format with columns becomes, and its columns as labels or as numbers."""

from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metricknn.data.cell_values import reads_under_some_mark
from metricknn.data.data import Data
from metricknn.data.names import listing, place_of
from metricknn.data.readers.source import Source
from metricknn.data.schema import Schema
from metricknn.data.tables import Column, arrow_cells, matrix_of, text_cells

_BATCH_ROWS = 512
_REMEDIES = {
    **dict.fromkeys(("identifiers", "row numbers", "labels"), "; `keep` makes one a feature"),
    "text": "; `categorical=True` encodes such columns",
    "sentences": "; `text_column` embeds such a column",
}
_SPREADSHEET_ERRORS = ("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!")


@dataclass(eq=False)
class Table:
    """A file's columns, whole.

    Attributes:
        row_name: What errors call a row, such as ``line 12``.
        notes: What was inferred, as sentences.
        usual: The columns that the format itself gives a role, such as ``labels`` or ``ids``. Those under ``last`` are
            the labels unless another column is named as labels are.
        separator: What parts the cells, in a text file.
    """

    source: Source
    columns: list[Column]
    row_name: Callable[[int], str] = "row {} (counted from 0)".format
    notes: list[str] = field(default_factory=list)
    usual: dict[str, list[Column]] = field(default_factory=dict)
    separator: str = ""

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def first_row(self) -> list[str]:
        return [column.cell(0) for column in self.columns]

    def below_header(self) -> "Table":
        """This table with its first row as its names."""
        columns = [Column(column.place, column.cell(0), column.cells[1:]) for column in self.columns]
        return Table(self.source, columns, lambda row: self.row_name(row + 1), separator=self.separator)

    def column(self, name: str, keyword: str) -> Column:
        """The column with this name or number, which the user gave as ``keyword``."""
        return self.columns[place_of(name, self.names, self.name, keyword)]

    def note_left_out(self, columns: list[Column], reason: str) -> None:
        if columns:
            self.notes.append(f"{self.name}: left out {listing(columns)} ({reason}){_REMEDIES.get(reason, '')}.")

    def refusal(self, row: Any, column: Column, fault: str) -> ValueError:
        name = f" ({column})" if column.name else ""
        return ValueError(f"{self.row_name(row)}, column {column.place + 1}{name} of {self.name} {fault}")

    def refuse_any(self, marks: Any, column: Column, fault: str = "is empty; fill it in or delete the row") -> None:
        """Refuse the first of the column's cells that is marked."""
        if np.any(marks):
            raise self.refusal(np.argmax(marks), column, fault)

    def values(self, column: Column, may_be_blank: bool = False) -> np.ndarray:
        """A column as labels, groups, times or identifiers."""
        values = column.values()
        if not may_be_blank:
            self.refuse_any(values == "", column)
        return values

    def labels(self, columns: list[Column]) -> Any:
        """One column or several as a task takes its labels. Several come as `Data`, which knows their names."""
        for column in (column for column in columns if column.holds("#")):
            for error in filter(column.holds, _SPREADSHEET_ERRORS):
                fault = f"holds {error}, a spreadsheet's error and no label; mend it or delete the row"
                self.refuse_any(column.values() == error, column, fault)
        task = self.source.kind
        if len(columns) == 1 and (not task.of_numbers or columns[0].kind == "list"):
            values = self.values(columns[0], task.may_be_blank or self.source.partly_labelled)
            return np.array(values.tolist()) if task.of_numbers else values
        numbers = self.numbers(columns, are_labels=True)
        names = tuple(column.name for column in columns)
        return numbers[:, 0] if len(columns) == 1 else Data(numbers, Schema(len(names), names if all(names) else None))

    def numbers(self, columns: list[Column], text: Collection[int] = (), are_labels: bool = False) -> np.ndarray:
        """The columns side by side, with codes for those at the places ``text``. It uses the columns up."""

        def refusal(row: int, column: Column, remedy: str) -> ValueError:
            cell = column.cell(row)
            if reads_under_some_mark(cell):
                doubt = f"holds {cell[:40]!r}, whose mark may be for decimals or for thousands"
                return self.refusal(row, column, f"{doubt}; correct it, or give the decimal mark with `decimal`")
            fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
            others = f', leave the column out with `drop=["{column.name or column.place + 1}"]`, or {remedy}'
            return self.refusal(row, column, f"{fault}; correct it{' or delete the row' if are_labels else others}")

        source = self.source
        parsed_cells = sum(len(column.cells) for column in columns if column.is_string)
        source.require_room(8 * parsed_cells, f"the table in {self.name}")
        return matrix_of(
            columns,
            refusal,
            text,
            gaps=bool(source.missing) and not are_labels,
            decimal=source.decimal or self.decimal_mark([c for at, c in enumerate(columns) if at not in text]),
            mark_is_certain=bool(source.decimal),
            by_meaning=source.schema.by_meaning,
        )

    def decimal_mark(self, columns: list[Column]) -> str:
        """The mark that these columns of numbers show, or else the table's others. Cells that defy it are refused."""
        asked = set(columns)
        marked = [column for column in self.columns if column in asked and column.marks]
        if not marked:
            return "."
        for witnesses in (marked, (column for column in self.columns if column.holds_numbers)):
            if marks := list(islice(chain.from_iterable(column.decimal_marks for column in witnesses), 2000)):
                return mode(marks)
        # Beside 688, 2.620 is likely to be 2620: a program that writes 688 for 688.000 would write 2.62.
        signs = (r"^\d{3}$", r"\." if self.separator == ";" else r"\.\d\d0$")
        dotted = (column.cells for column in marked if column.marks == ["."])
        are_grouped = (all(pc.any(pc.match_substring_regex(cells, sign)).as_py() for sign in signs) for cells in dotted)
        return "," if any(are_grouped) else "."


def joined_columns(source: Source, batches: Iterator[pa.Table]) -> list[Column]:
    """The columns of a file that is read in batches. One that a batch lacks is blank there."""
    tables = []
    size = 0
    while few := list(islice(batches, 4)):  # each chunk of a wide table costs more than a few cells do
        tables.append(_joined(few).combine_chunks())
        del few
        size += tables[-1].get_total_buffer_size()
        source.require_room(size, f"the table in {source.name}, so far,")
    if not any(map(len, tables)):
        raise ValueError(f"{source.name} is empty: it has no rows; copy or export it again")
    whole = _joined(tables)
    return [Column(place, name, whole[place]) for place, name in enumerate(whole.column_names)]


def _joined(tables: list[pa.Table]) -> pa.Table:
    """A column takes the type that holds its cells in all the tables. If there is none, it becomes text."""
    with suppress(pa.ArrowException):
        return pa.concat_tables(tables, promote_options="permissive")
    types = {(one.name, one.type) for table in tables for one in table.schema if one.type != pa.null()}
    counts = Counter(name for name, _ in types)

    def as_text(cells: Any) -> Any:
        return text_cells(cells.to_pylist()) if pa.types.is_nested(cells.type) else cells.cast(pa.string())

    tables = [
        pa.table({name: as_text(table[name]) if counts[name] > 1 else table[name] for name in table.column_names})
        for table in tables
    ]
    return pa.concat_tables(tables, promote_options="permissive")


def table_of_records(source: Source, records: Iterator[tuple[int, Mapping[Any, Any]]], unit: str = "line") -> Table:
    """The table of a format whose rows come as Python values, each with the number of its line or other ``unit``."""
    numbers = array("q")

    def batches() -> Iterator[pa.Table]:
        while batch := dict(islice(records, _BATCH_ROWS)):
            numbers.extend(batch)
            keys = dict.fromkeys(chain(*batch.values()))
            yield pa.table({str(key): arrow_cells([record.get(key) for record in batch.values()]) for key in keys})

    return Table(source, joined_columns(source, batches()), lambda row: f"{unit} {numbers[row]}")
