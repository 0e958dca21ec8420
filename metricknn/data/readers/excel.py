"""Excel workbooks. A sheet's cells go the way of a text table's, so titles and headers are found alike."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace
from typing import Any

from metricknn.data.extras import import_extra
from metricknn.data.readers.source import Source, reading
from metricknn.data.readers.table import Table
from metricknn.data.readers.text import text_table


def open_excel(source: Source) -> Table:
    """The first sheet that is shown and is not empty. A formula gives the value that was saved with it."""
    openpyxl = import_extra("openpyxl", "openpyxl", f"reading {source.name}")
    with source.path.open("rb") as file:
        with reading(source.path):
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in (sheet for sheet in sheets if sheet.sheet_state == "visible"):
            rows: list[Any] = []
            cells = 0
            for row in _rows(source, sheet):
                cells += len(row)
                if len(rows) % 256 == 0:
                    source.require_room(40 * cells, f"the table in {source.name}, so far,")
                rows.append(row)
            if any(cell is not None for row in rows for cell in row):
                break
        else:
            raise ValueError(f"{source.name} is empty: no sheet has a cell; export it again")
    width = max(map(len, rows))
    line_of = csv.writer(SimpleNamespace(write=str), lineterminator="\n").writerow
    lines = (line_of([*row, *[None] * (width - len(row))]) for row in rows)
    if len(sheets) > 1:
        source = replace(source, path=source.path.with_name(f"{source.name}[{sheet.title}]"))
    table = text_table(source, iter(lambda: "".join(islice(lines, 4096)), ""), [","])
    if len(sheets) > 1:
        table.notes.insert(0, f"{source.name}: read this sheet alone; to read another, put it first.")
    return table


def _rows(source: Source, sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state a wrong size, and rows would be lost
    with reading(source.path):
        for row in sheet.values:  # a cell's own number is written with the mark under which it will be read
            yield [str(cell).replace(".", source.decimal or ".") if type(cell) is float else cell for cell in row]
