"""Text split into rows of cells by PyArrow, with the line on which each row starts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from metricknn.data.csv_output import GUARDED
from metricknn.data.readers.source import LONGEST_LINE, Source
from metricknn.data.readers.table import Table, joined_columns

WHITESPACE = " "
TEXT = pa.string()

_OPEN_QUOTE = "a quote that opens on line {} of {} is never closed at the end of a cell; close or remove it"
_LONE_QUOTE = re.compile(r'"(?<![^\t\n]")(?:[^"\t\n]|"")*+(?!"|\n+\Z)')
_WORD = re.compile(r'(?:"[^"]*"|[^ \t])+')


class Record(NamedTuple):
    """A row that is not blank, with the line, counted from 1, on which it starts."""

    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last one that holds something."""
        return next(place for place in range(len(self.cells), 0, -1) if self.cells[place - 1])

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


def records(text: str, separator: str) -> list[Record]:
    """The rows of a few lines, each with as many cells as it has."""
    _, others = _split(_tidied(text, separator), separator, [TEXT])
    widest = max((row.actual_columns for row in others), default=1)
    table, starts, widths = _parsed(text, separator, [TEXT] * widest)
    rows = zip(*table.to_pydict().values(), strict=True)
    found = [
        Record(start + 1, [(cell or "").strip() for cell in cells[:width]])
        for cells, start, width in zip(rows, starts.tolist(), widths, strict=False)
    ]
    return [record for record in found if any(record.cells)]


def table_of_lines(source: Source, blocks: Iterator[str], separator: str, types: list[Any], line: int) -> Table:
    """The rows in blocks of text, which start at this ``line``. Each column's type is tried.

    Blank rows are skipped. One that is written out, as ``""`` or ``,,,`` is, counts if it lies among the others and
    is a missing value of a single column, or a query whose gaps can be filled.
    """
    takes_blanks = len(types) == 1 or (source.schema.missing and not source.labelled)
    lines, skipped = [], []
    last_line = 0

    def batches(line: int) -> Iterator[pa.Table]:
        nonlocal last_line
        unclosed = ""
        for block in blocks:
            text = unclosed + block
            table, starts, widths = _parsed(text, separator, types)
            if starts[-1] > len(table):
                _refuse_stray_quote(source, text, separator, line)
            numbers = line + starts[:-1]
            kept = ~_are_blank(table) | (widths > len(types))
            for row in np.flatnonzero(kept & (widths != len(types)))[:1]:
                raise ValueError(
                    f"line {numbers[row]} of {source.name} has {widths[row]} cell{'s' * int(widths[row] != 1)}, "
                    f"but the table has {len(types)} columns; "
                    "mend or delete the line, and quote any text that holds the separator"
                )
            last_line = numbers[kept].max(initial=last_line)
            if takes_blanks and not kept.all():
                spaces = " " if separator == "\t" else None
                kept |= np.array([bool(written.strip(spaces)) for written in text.split("\n")])[starts[:-1]]
            lines.append(numbers[kept])
            skipped.extend(numbers[~kept][:1])
            table = _unguarded(table) if "'" in text else table
            yield table if kept.all() else table.filter(kept)
            line += starts[-1]
            unclosed = text.split("\n", starts[-1])[-1] if '"' in text else ""
            if len(unclosed) > LONGEST_LINE:
                break
        if unclosed:
            raise ValueError(_OPEN_QUOTE.format(line, source.name))

    columns = joined_columns(source, batches(line))
    row_lines = np.concatenate(lines)
    for column in columns:
        column.cells = column.cells[: row_lines.searchsorted(last_line) + 1]
    table = Table(source, columns, lambda row: f"line {row_lines[row]}", separator=separator)
    if skipped and skipped[0] < last_line and not source.labelled:
        table.notes.append(f"{source.name}: blank rows, such as line {skipped[0]}, are skipped and get no row number.")
    return table


def _refuse_stray_quote(source: Source, text: str, separator: str, line: int) -> None:
    """Refuse a quote that takes in later lines and ends in the middle of a cell. PyArrow lets text follow it."""
    for cell in re.finditer(f'(?<![^{separator}\n]) *+"((?:[^"]++|"")*+)"(?=( *[{separator}\t\n])?)', text):
        if not cell[2] and "\n" in cell[1] and not cell[1].endswith("\\"):  # R writes \" for a quote in a cell
            raise ValueError(_OPEN_QUOTE.format(line + text.count("\n", 0, cell.start()), source.name))


def _parsed(text: str, separator: str, types: list[Any]) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Whole lines as a table with a column for each type, or of text where some cell is not of that type.

    It also gives the line, counted from 0, on which each row starts, and last the line after the last row: any text
    from there on is a row whose quote is still open. Then comes the number of cells that each row had, less any blank
    ones beyond the table's width.
    """
    # Many TSV files know no quoting. If every line has all its tabs, a quote that its cell does not close is text.
    has_lone_quote = separator == "\t" and _LONE_QUOTE.search(text)
    if has_lone_quote and {line.count("\t") for line in text.split("\n") if line} == {len(types) - 1}:
        text = _LONE_QUOTE.sub(r'""\g<0>"', text)
    encoded = _tidied(text, separator)
    try:
        table, widths = _rectangle(encoded, separator, types)
    except pa.ArrowInvalid:
        table, widths = _rectangle(encoded, separator, [TEXT] * len(types))
        columns = table.columns
        for place, kind in enumerate(types):
            with suppress(pa.ArrowInvalid):
                columns[place] = columns[place].cast(kind)
        table = pa.table(columns, table.column_names)
    spans = np.ones(len(table), int)
    for cells in table.columns if '"' in text else ():
        if cells.type == TEXT:
            spans += pc.count_substring(cells, "\n").fill_null(0).to_numpy()
    return table, np.r_[0, spans.cumsum()], widths


def _rectangle(encoded: bytes, separator: str, types: list[Any]) -> tuple[pa.Table, np.ndarray]:
    """The rows but the last, each padded or cut to a cell for each type; and how many cells each had."""
    width = len(types)
    table, others = _split(encoded, separator, types)
    count = len(table) + len(others) - 1
    widths = np.full(count, width)
    resized = {}
    for row in (row for row in others if row.number <= count):
        kept, *surplus = row.text.rsplit(separator, max(row.actual_columns - width, 0))
        is_too_long = "".join(surplus).strip(' \t"')
        widths[row.number - 1] = row.actual_columns if is_too_long else min(row.actual_columns, width)
        resized[row.number - 1] = "" if is_too_long else kept + separator * (width - row.actual_columns)
    if resized:
        mended, _ = _split("\n".join([*resized.values(), ""]).encode(), separator, types)
        places = np.r_[np.delete(np.arange(count + 1), list(resized))[: len(table)], list(resized)]
        table = pa.concat_tables([table, mended]).take(places.argsort())
    return table[:count], widths


def _split(encoded: bytes, separator: str, types: list[Any]) -> tuple[pa.Table, list[Any]]:
    """The rows that have a cell for each type, and PyArrow's account of each other row."""
    others: list[Any] = []

    def put_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    columns = {str(place): kind for place, kind in enumerate(types)}
    table = csv.read_csv(
        pa.py_buffer(encoded),
        csv.ReadOptions(column_names=list(columns), block_size=len(encoded) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=put_aside
        ),
        csv.ConvertOptions(column_types=columns, null_values=[""], strings_can_be_null=True),
    )
    return table, others


def _tidied(text: str, separator: str) -> bytes:
    """The text as PyArrow takes it: with one character between cells, and no space before a cell's quote.

    A blank line is added, so the last row is either that line or a row whose open quote takes it in.
    """
    encoded = text.encode()
    if separator == WHITESPACE and not _is_single_spaced(encoded):
        encoded = "\n".join(map(_single_spaced, text.split("\n"))).encode()
    elif '"' in text and ' "' in text:
        encoded = re.sub(f'(?<![^{separator}\n]) +(?="(?!"))', "", text).encode()
    return encoded + b"\n"


def _is_single_spaced(encoded: bytes) -> bool:
    """Whether no tab comes, no blank comes first and no two come together. NumPy tells that faster than a search."""
    codes = np.frombuffer(encoded or b" ", np.uint8)
    return b"\t" not in encoded and np.maximum(codes[1:], codes[:-1]).min(initial=codes[0]) > ord(" ")


def _single_spaced(line: str) -> str:
    line = line.strip(" \t")
    if "  " not in line and "\t" not in line:
        return line
    return " ".join(_WORD.findall(line) if '"' in line else line.split())


def _unguarded(table: pa.Table) -> pa.Table:
    """Without the ``'`` that keeps a spreadsheet from running a cell, so that our own files read as they were meant."""
    columns = [
        pc.replace_substring_regex(cells, GUARDED, r"\1") if cells.type == TEXT else cells for cells in table.columns
    ]
    return pa.table(columns, table.column_names)


def _are_blank(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for cells in table.itercolumns():
        is_empty = pc.utf8_is_space(cells).fill_null(True) if cells.type == TEXT else cells.is_null()
        blank &= is_empty.to_numpy()
        if not blank.any():
            break
    return blank
