"""Lines of text as records of cells, and cells as numbers."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from math import nan
from typing import NamedTuple

WHITESPACE = " "
LONGEST_LINE = 1 << 26

_NUMBER = re.compile(r"[+\-\u2212]?(\d+([.,]\d+|\.)?|\.\d+)([eE][+\-\u2212]?\d+)?|[+-]?(nan|inf)|true|false", re.I)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_TRUTHS = {"true": 1.0, "false": 0.0}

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


def is_number(cell: str) -> bool:
    """Whether it is a number under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def parse_number(cell: str, decimal: str = ".", mark_is_certain: bool = False) -> float:
    """The cell's value, or NaN. ``1,234`` has a thousands mark only if the decimal mark is certain."""
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    other = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(text) and (mark_is_certain or decimal in text or text.count(other) != 1):
        text = re.sub(f"[{other} ']", "", text)
    try:
        return nan if other in text or "_" in text else float(text.replace(",", "."))
    except ValueError:
        return _TRUTHS.get(text.lower(), nan)


def list_items(cell: str) -> list[str]:
    """The items of a cell such as ``[0.1, 0.2]`` or ``[0.1 0.2]``. Any other cell is its only item."""
    return cell[1:-1].replace(",", " ").split() if cell.startswith("[") and cell.endswith("]") else [cell]


def is_list(cell: str) -> bool:
    items = list_items(cell)
    return len(items) > 1 and is_number(items[0])


def is_numeric(cell: str) -> bool:
    """Whether it is a number, a list of them, or a number with a unit, a currency, brackets or thousands marks."""
    dressed = r"[^\w\[]{0,2}\d([\d.,'\s]*\d)?([^\w\s]{0,2}|\s\D{1,6}|[^\W\d]{1,3})"
    return is_number(cell) or is_list(cell) or bool(re.fullmatch(dressed, cell))


def has_fraction(cell: str) -> bool:
    return parse_number(cell.replace(",", ".")) % 1 > 0
