"""CSV, TSV and whitespace tables."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metricknn.data.csv_output import GUARDED
from metricknn.data.names import LABEL_NAMES, places_of
from metricknn.data.readers.cells import Parsed, Record, parse
from metricknn.data.readers.dialect import SEPARATORS, find_separator
from metricknn.data.readers.header import find_header, header_names, usual_width
from metricknn.data.readers.lines import LONGEST_LINE, TextPath, text_blocks
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.table import Table, joined_columns

_LEAST_SAMPLE_LINES = 20
_PLAIN_NUMBER = re.compile(r"([+-]?(?!0\d)(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)?", re.I)


def open_text(path: TextPath, options: ReadOptions) -> Table:
    """The table in a text file."""
    return text_table(path.name, text_blocks(path, options), options)


def text_table(file: str, blocks: Iterator[str], options: ReadOptions, separators: Sequence[str] = SEPARATORS) -> Table:
    """The table in blocks of lines. Its first rows show its separator and, unless a side file's, its header."""
    start = ""
    while start.count("\n") < _LEAST_SAMPLE_LINES and (block := next(blocks, "")):
        start += block
    separator, rows = find_separator(start, separators, options)
    if not rows:
        raise ValueError(f"{file} is empty, or opens a quote that it never closes; copy or export it again")
    header, body = (None, rows) if options.is_table else find_header(file, rows, options)
    width = rows[0].width if options.is_table else usual_width(body)
    names = header_names(header, body) if header else []
    names += [""] * (min(width, len(header.cells) if header else width) - len(names))  # longer rows are refused
    skipped = header.last_line if header else body[0].line - 1
    blocks = chain([start.split("\n", skipped)[-1]], blocks)
    lines: list[np.ndarray] = []
    batches = _batches(file, blocks, separator, _types(names, body, options), skipped + 1, lines)
    table = Table(file, joined_columns(file, batches, options), lambda row: f"line {np.concatenate(lines)[row]}")
    for column, name in zip(table.columns, names, strict=True):
        column.name = re.sub(GUARDED, r"\1", name)
    if header and not names[0] and table.columns[0].kind != "blank":
        table.columns[0].kind = "index"
    if (top := (header or body[0]).line) > rows[0].line:
        table.notes.append(f"{file}: skipped the text above line {top}.")
    return table


def _types(names: list[str], body: list[Record], options: ReadOptions) -> list[pa.DataType]:
    """What to try for each column. Fractions take far less memory as floats, but labels must stay as written."""
    written = {place for name in (*LABEL_NAMES, *options.column_names) for place in places_of(name, names)}

    def has_fractions(place: int) -> bool:
        cells = [row.cell(place) for row in body[:50]]
        return all(map(_PLAIN_NUMBER.fullmatch, cells)) and any(float(cell) % 1 for cell in cells if cell)

    return [
        pa.string() if options.is_table or place in written or not has_fractions(place) else pa.float64()
        for place in range(len(names))
    ]


def _batches(
    file: str, blocks: Iterator[str], separator: str, types: list[pa.DataType], line: int, lines: list[np.ndarray]
) -> Iterator[pa.Table]:
    """The rows that are not blank, from this ``line`` on. The numbers of their lines are added to ``lines``."""
    unclosed = ""
    for block in blocks:
        text = unclosed + block
        table, starts, widths = _parsed(text, separator, types)
        filled = ~_are_blank(table) | (widths > len(types))
        for row in np.flatnonzero(filled & (widths != len(types)))[:1]:
            raise ValueError(
                f"line {line + starts[row]} of {file} has {widths[row]} cell{'s' * int(widths[row] != 1)}, but the "
                f"table has {len(types)} columns; mend or delete the line, and quote any text that holds the separator"
            )
        lines.append(line + starts[:-1][filled])
        table = _unguarded(table) if "'" in text else table
        yield table if filled.all() else table.filter(filled)
        line += starts[-1]
        unclosed = text.split("\n", starts[-1])[-1] if '"' in text else ""
        if len(unclosed) > LONGEST_LINE:
            break
    if unclosed:
        raise ValueError(f"a quote that opens on line {line} of {file} is never closed; close or remove it")


def _parsed(text: str, separator: str, types: list[pa.DataType]) -> Parsed:
    """A column in which some cell is not of the type that was tried comes as text."""
    with suppress(pa.ArrowInvalid):
        return parse(text, separator, types)
    parsed = parse(text, separator, [pa.string()] * len(types))
    columns = parsed.table.columns
    for place, kind in enumerate(types):
        with suppress(pa.ArrowInvalid):
            columns[place] = columns[place].cast(kind)
    return parsed._replace(table=pa.table(columns, parsed.table.column_names))


def _unguarded(table: pa.Table) -> pa.Table:
    """Without the ``'`` that keeps a spreadsheet from running a cell, so that our own files read as they were meant."""
    columns = [
        pc.replace_substring_regex(cells, GUARDED, r"\1") if cells.type == pa.string() else cells
        for cells in table.columns
    ]
    return pa.table(columns, table.column_names)


def _are_blank(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for place in range(table.num_columns):
        cells = table[place]
        is_empty = pc.utf8_is_space(cells).fill_null(True) if cells.type == pa.string() else cells.is_null()
        blank &= is_empty.to_numpy()
        if not blank.any():
            break
    return blank
