"""Lines of text as records of cells, for judging how a file is written and for naming the line of a fault."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from metricknn.data.cell_values import is_number, parse_number
from metricknn.data.readers.embeddings import list_kind

WHITESPACE = " "
LONGEST_LINE = 1 << 26

_DRESSED_NUMBER = re.compile(r"[^\w\[]{0,2}\d([\d.,'\s]*\d)?([^\w\s]{0,2}|\s\D{1,6}|[^\W\d]{1,3})")

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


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


def records(lines: Iterable[str], separator: str, skipped: int = 0) -> Iterator[Record]:
    """The rows of these lines, which follow ``skipped`` others, with their cells stripped."""
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    last_line = skipped
    for cells in reader:
        record = Record(last_line + 1, skipped + reader.line_num, list(map(str.strip, cells)))
        last_line = record.last_line
        if any(record.cells):
            yield record


def closed_records(file: str, lines: list[str], separator: str, skipped: int = 0) -> Iterator[Record]:
    """`records`, refusing a quote that is never closed, which would swallow the rows below it."""
    for record in records([*lines, "\n"], separator, skipped):
        if record.last_line > skipped + len(lines):
            raise ValueError(f"a quote that opens on line {record.line} of {file} is never closed; close or remove it")
        yield record


def is_list(cell: str) -> bool:
    return len(cell) > 4 and not is_number(cell) and bool(list_kind("", [cell]))


def is_numeric(cell: str) -> bool:
    """Whether it is a number, a list of them, or a number with a unit, a currency, brackets or thousands marks."""
    return is_number(cell) or bool(_DRESSED_NUMBER.fullmatch(cell)) or is_list(cell)


def has_fraction(cell: str) -> bool:
    return parse_number(cell.replace(",", ".")) % 1 > 0
