"""Text split into rows of cells by PyArrow, with the line on which each row starts."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from metricknn.data.cell_values import looks_numeric
from metricknn.data.readers.embeddings import list_kind

WHITESPACE = " "

_WORD = re.compile(r'(?:"[^"]*"|[^ \t])+')


class Parsed(NamedTuple):
    """The rows of some text, each padded or cut to one width.

    Attributes:
        lines: The line, counted from 0, on which each row starts; and last, the line after the last row. Any text
            from there on is a row whose quote is still open.
        widths: How many cells each row had, not counting blank ones beyond the table's width.
    """

    table: pa.Table
    lines: np.ndarray
    widths: np.ndarray


class Record(NamedTuple):
    """A row that is not blank, with the lines, counted from 1, on which it starts and ends."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last one that holds something."""
        return next(place for place in range(len(self.cells), 0, -1) if self.cells[place - 1])

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


def parse(text: str, separator: str, types: Sequence[pa.DataType]) -> Parsed:
    """Whole lines as a table with columns of these types."""
    width = len(types)
    # A blank line is added and the last row is dropped. So is a row whose open quote takes that line in.
    table, others = _split(_tidied(text, separator) + b"\n", separator, types)
    widths = np.full(len(table) + len(others), width)
    if others := [row for row in others if row.number < len(widths)]:
        places = [row.number - 1 for row in others]
        resized = []
        for place, row in zip(places, others, strict=True):
            kept, *surplus = row.text.rsplit(separator, max(row.actual_columns - width, 0))
            is_too_long = bool("".join(surplus).strip(' \t"'))
            widths[place] = row.actual_columns if is_too_long else min(row.actual_columns, width)
            resized.append("" if is_too_long else kept + separator * (width - row.actual_columns))
        mended = _split("\n".join([*resized, ""]).encode(), separator, types)[0]
        order = np.r_[np.delete(np.arange(len(widths)), places)[: len(table)], places].argsort()
        table = pa.concat_tables([table, mended]).take(order)
    table = table[: len(widths) - 1]
    spans = np.ones(len(table), int)
    for cells in table.columns if '"' in text else ():
        if cells.type == pa.string():
            spans += pc.count_substring(cells, "\n").fill_null(0).to_numpy()
    return Parsed(table, np.r_[0, spans.cumsum()], widths[:-1])


def _split(encoded: bytes, separator: str, types: Sequence[pa.DataType]) -> tuple[pa.Table, list[Any]]:
    """The rows that have a cell for each type, and PyArrow's account of each other row."""
    others: list[Any] = []

    def put_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    names = list(map(str, range(len(types))))
    table = csv.read_csv(
        pa.py_buffer(encoded),
        csv.ReadOptions(column_names=names, block_size=len(encoded) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=put_aside
        ),
        csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=[""], strings_can_be_null=True
        ),
    )
    return table, others


def _tidied(text: str, separator: str) -> bytes:
    """The text as PyArrow takes it: with one character between cells, and no space before a cell's quote."""
    encoded = text.encode()
    if separator == WHITESPACE and not _is_single_spaced(encoded):
        return "\n".join(map(_single_spaced, text.split("\n"))).encode()
    if '"' in text and ' "' in text:
        return re.sub(f'(?<![^{separator}\n]) +(?="(?!"))', "", text).encode()
    return encoded


def _is_single_spaced(encoded: bytes) -> bool:
    """Whether no tab comes, no blank comes first and no two come together. NumPy tells that faster than a search."""
    codes = np.frombuffer(encoded or b" ", np.uint8)
    return b"\t" not in encoded and np.maximum(codes[1:], codes[:-1]).min(initial=codes[0]) > ord(" ")


def _single_spaced(line: str) -> str:
    line = line.strip(" \t")
    if "  " not in line and "\t" not in line:
        return line
    return " ".join(_WORD.findall(line) if '"' in line else line.split())


def records(text: str, separator: str) -> list[Record]:
    """The rows of a few lines, each with as many cells as it has."""
    others = _split(_tidied(text, separator) + b"\n", separator, [pa.string()])[1]
    widest = max((row.actual_columns for row in others), default=1)
    table, lines, widths = parse(text, separator, [pa.string()] * widest)
    rows = zip(*(cells.to_pylist() for cells in table.columns), strict=True)
    found = [
        Record(int(lines[row]) + 1, int(lines[row + 1]), [(cell or "").strip() for cell in cells[: widths[row]]])
        for row, cells in enumerate(rows)
    ]
    return [record for record in found if any(record.cells)]


def is_list(cell: str) -> bool:
    return len(cell) > 4 and bool(list_kind("", [cell]))


def is_numeric(cell: str) -> bool:
    """Whether it is a number, one with a unit, or a list of numbers."""
    return looks_numeric(cell) or is_list(cell)
