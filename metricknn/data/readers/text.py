"""CSV, TSV and whitespace tables, and Orange's. `separator` and `header` judge their first rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import pyarrow as pa

from metricknn.data.cell_values import THOUSANDS_OR_DECIMALS, is_number, looks_numeric
from metricknn.data.csv_output import GUARDED
from metricknn.data.names import LABEL_NAMES, places_of
from metricknn.data.readers.cells import TEXT, Record, table_of_lines
from metricknn.data.readers.header import find_header, header_names
from metricknn.data.readers.separator import SEPARATORS, TOP_ROWS, find_separator, usual_width
from metricknn.data.readers.source import Source
from metricknn.data.readers.table import Table

_PLAIN_NUMBER = re.compile(r"([+-]?(?!0\d)(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)?", re.I)


def open_text(source: Source) -> Table:
    """The table in a text file."""
    return text_table(source, source.blocks(), SEPARATORS)


def open_orange(source: Source) -> Table:
    """Orange's three header lines give names, types and roles. A meta, weight or ignored column is no feature."""
    blocks = source.blocks()
    names, _, roles, rest = next(blocks).split("\n", 3)
    table = text_table(source, chain([f"{names}\n\n\n{rest}"], blocks), ["\t"])
    for column, role in zip(table.columns, roles.split("\t"), strict=False):
        if re.match(r"c(lass)?\b", role):
            table.usual.setdefault("labels", []).append(column)
        elif re.match(r"[miw](eta|gnore|eight)?\b(?!=)", role):
            column.kind = "index"
    return table


def text_table(source: Source, blocks: Iterator[str], separators: Sequence[str]) -> Table:
    """The table in blocks of lines, which have one of these separators. Most side files' headers stay rows."""
    start = ""
    while start.count("\n") < TOP_ROWS and (block := next(blocks, "")):
        start += block
    separator, rows = find_separator(source, start, separators)
    if not rows:
        raise ValueError(f"{source.name} is empty, or opens a quote that it never closes; copy or export it again")
    header, body = _side_header(rows) if source.is_table else find_header(source, rows)
    width = body[0].width if source.is_table else usual_width(body)
    names = header_names(header, body) if header else [""] * width
    # Fractions take far less memory as floats, but labels must stay as written.
    written = {place for name in (*LABEL_NAMES, *source.column_names) for place in places_of(name, names)}
    has_commas = source.decimal == "," or _may_have_decimal_commas(start, separator, body)
    types = [
        TEXT if source.is_table or place in written or not _has_fractions(body, place, has_commas) else pa.float64()
        for place in range(len(names))
    ]
    line = body[0].line
    table = table_of_lines(source, chain([start.split("\n", line - 1)[-1]], blocks), separator, types, line)
    for column, name in zip(table.columns, names, strict=True):
        column.name = re.sub(GUARDED, r"\1", name)
    if header and not names[0] and table.columns[0].kind != "blank":
        table.columns[0].kind = "index"
    if (top := (header or body[0]).line) > rows[0].line:
        table.notes.append(f"{source.name}: skipped the text above line {top}.")
    if header and header.cells == ["0", "1"] and source.header is None:
        table.notes.append(f"{source.name}: took line {top} for pandas' header; if it is a row, give `header=False`.")
    return table


def _may_have_decimal_commas(start: str, separator: str, rows: list[Record]) -> bool:
    """Whether a comma may mark decimals, in a text with this ``start`` and these first rows."""
    if separator != ",":
        return "," in start
    return '"' in start and any(looks_numeric(cell) for row in rows for cell in row.cells if "," in cell)


def _has_fractions(rows: list[Record], place: int, has_commas: bool) -> bool:
    """Whether a column starts with plain fractions. Beside commas or whole numbers, ``2.626`` may be none."""
    cells = [row.cell(place) for row in rows[:50]]
    if has_commas or any(map(str.isdecimal, cells)):
        cells = [cell for cell in cells if not re.match(THOUSANDS_OR_DECIMALS, cell)]
    return all(map(_PLAIN_NUMBER.fullmatch, cells)) and any(float(cell) % 1 for cell in cells if cell)


def _side_header(rows: list[Record]) -> tuple[Record | None, list[Record]]:
    """A side file's header, if it is R's, which has no name for the first column; and the other rows."""
    first, *below = rows
    is_short = below and len(first.cells) == below[0].width - 1 and not any(map(is_number, first.cells))
    return (first, below) if is_short else (None, rows)
