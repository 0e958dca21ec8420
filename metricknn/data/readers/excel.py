"""Excel workbooks. A sheet's cells go the way of a text table's, so titles and headers are found alike."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from metricknn.data.extras import import_extra
from metricknn.data.readers.faults import Refusal, reading
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.table import Table
from metricknn.data.readers.text import text_table


def open_excel(path: Path, options: ReadOptions) -> Table:
    """The first sheet that is shown and is not empty. A formula gives the value that was saved with it."""
    openpyxl = import_extra("openpyxl", "openpyxl", f"reading {path.name}")
    with reading(path), path.open("rb") as file:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in (sheet for sheet in sheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # some programs state a wrong size, and rows would be lost
            rows = list(_rows(sheet, path.name, options))
            if any(cell is not None for row in rows for cell in row):
                break
        else:
            raise Refusal(f"{path.name} is empty: no sheet has a cell; export it again")
    width = max(map(len, rows))
    line_of = csv.writer(SimpleNamespace(write=str), lineterminator="\n").writerow
    lines = (line_of([*row, *[None] * (width - len(row))]) for row in rows)
    name = f"{path.name}[{sheet.title}]" if len(sheets) > 1 else path.name
    table = text_table(name, iter(lambda: "".join(islice(lines, 4096)), ""), options, [","])
    if len(sheets) > 1:
        table.notes.insert(0, f"{name}: read this sheet alone; to read another, move it to the front.")
    return table


def _rows(sheet: Any, file: str, options: ReadOptions) -> Iterator[tuple[Any, ...]]:
    cells = 0
    for number, row in enumerate(sheet.values):
        cells += len(row)
        if number % 256 == 0:
            try:
                options.require_room(40 * cells, f"the table in {file}, so far,")
            except ValueError as error:
                raise Refusal(error) from None
        yield row
