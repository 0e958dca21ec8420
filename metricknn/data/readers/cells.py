"""Lines of text as records of cells, and cells as numbers."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from math import isfinite, nan
from typing import NamedTuple

WHITESPACE = " "

_NUMBER = re.compile(r"[+\-\u2212]?(\d+([.,]\d+|\.)?|\.\d+)([eE][+\-\u2212]?\d+)?|[+-]?(nan|inf)|true|false", re.I)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_TRUTHS = {"true": 1.0, "false": 0.0}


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


def records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """The rows of these lines, with their cells stripped."""
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = first_line
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield Record(start, first_line + reader.line_num - 1, cells)
        start = first_line + reader.line_num


def closed_records(file: str, lines: list[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """`records`, refusing a quote that is never closed, which would swallow the rows below it."""
    for record in records([*lines, "\n"], separator, first_line):
        if record.last_line == first_line + len(lines):
            raise ValueError(f"a quote that opens on line {record.line} of {file} is never closed; close or remove it")
        yield record


def is_number(cell: str) -> bool:
    """Whether it is a number under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def parse_number(cell: str, decimal: str, *, mark_is_certain: bool) -> float | None:
    """The cell's finite value, or None. ``1,234`` has a thousands mark only if the decimal mark is certain."""
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-") if not cell.isascii() else cell
    other = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(text) and (mark_is_certain or decimal in text or text.count(other) != 1):
        text = re.sub(f"[{other} ']", "", text)
    try:
        value = nan if other in text or "_" in text else float(text.replace(",", "."))
    except ValueError:
        value = _TRUTHS.get(text.lower(), nan)
    return value if isfinite(value) else None


def list_items(cell: str) -> list[str] | None:
    """The items of a cell such as ``[0.1, 0.2]`` or ``[0.1 0.2]``; None for any other cell."""
    return cell[1:-1].replace(",", " ").split() if cell.startswith("[") and cell.endswith("]") else None
