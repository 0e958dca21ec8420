"""How a text table is written, judged from its first lines: separator, decimal mark and the kinds of its columns."""

import re
from statistics import mode
from typing import NamedTuple

from metricknn.data.cell_values import is_gap, is_number
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.cells import WHITESPACE, Record, has_fraction, is_list, is_numeric, records
from metricknn.data.readers.columns import Column, Kind
from metricknn.data.readers.embeddings import is_bracketed, list_kind, printed_items
from metricknn.data.readers.header import find_header, header_names, usual_width
from metricknn.data.readers.options import ReadOptions

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
_TOP_ROWS = 20
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# The last mark of a number is its decimal mark, unless the mark before it is the same.
_DECIMAL_MARK = re.compile(r"(?:^|([.,]))[^.,]*(?!\1)([.,])[^.,]*$")


class Dialect(NamedTuple):
    """``skipped`` is the number of lines before the first row of data."""

    separator: str
    decimal: str
    columns: list[Column]
    skipped: int
    notes: list[str]


def find_dialect(file: str, lines: list[str], options: ReadOptions) -> Dialect:
    """The dialect of a file that starts with these lines."""
    splits = {separator: list(records(lines, separator)) for separator in _SEPARATORS}
    separator = max(splits, key=lambda separator: _merit(splits[separator], separator))
    rows = splits[separator]
    if not rows:
        raise ValueError(f"{file} is empty; copy or export it again")
    header, body = find_header(file, rows, options)
    width = usual_width(body)
    names = []
    if header:
        names = header_names(header, body)
        width = min(width, len(header.cells))  # rows with more cells than the header are refused
    names += [""] * (width - len(names))
    columns = []
    for place, name in enumerate(names):
        cells = [cell for row in body if (cell := row.cell(place))]
        kind = "index" if header and cells and place == 0 and not name else column_kind(name, cells)
        columns.append(Column.of(place, name, kind, cells))
    top = (header or body[0]).line
    notes = [f"{file}: skipped the text above line {top}."] if top > rows[0].line else []
    decimal = options.decimal or _decimal_mark(file, body, columns)
    return Dialect(separator, decimal, columns, header.last_line if header else top - 1, notes)


def _merit(rows: list[Record], separator: str) -> tuple[float, ...]:
    """The best separator fits a header, keeps embeddings whole, and gives columns that are mostly numbers."""
    tail = rows[-5:]
    if not tail:
        return ()
    width = usual_width(tail)
    several = width > 1
    regular = several and all(row.width == width for row in tail)
    # Any of these may be the header, since a title can stand above it.
    headers = [row for row in rows[:_TOP_ROWS] if regular and row.width == width and _holds_no_numbers(row)]
    cells = [cell for row in tail for cell in row.cells if cell]
    lists = set(filter(is_list, cells))
    # Without brackets, a list is told from the rest of a row by a header that has one name for it, or by a word.
    after_a_word = regular and not separator.isspace() and all(_is_word(row.cell(width - 2)) for row in tail)
    set_apart = bool(headers) or after_a_word
    whole = {cell for cell in lists if set_apart or is_bracketed(cell)}
    items = [item for cell in cells for item in (printed_items(cell) if cell in whole else [cell])]
    share = sum(map(is_number, items)) / len(items)
    names = {fold(cell) for row in headers for cell in row.cells}
    known_names = separator != WHITESPACE and not names.isdisjoint((*LABEL_NAMES, "embedding"))
    return known_names, bool(whole) and several, several and share > 0, share, several


def _is_word(cell: str) -> bool:
    return not is_numeric(cell) and not any(separator in cell for separator in _SEPARATORS)


def _holds_no_numbers(row: Record) -> bool:
    return not any(map(is_numeric, row.cells[1:]))


def column_kind(name: str, cells: list[str]) -> Kind:
    """What a column holds, judged from its first cells that are not blank."""
    present = [cell for cell in cells if not is_gap(cell)]
    if not cells:
        return "real" if name and fold(name) not in LABEL_NAMES else "empty"
    if present and not is_number(present[0]) and (kind := list_kind(name, present)):
        return kind
    numbers = sum(map(is_numeric, present)) if present else sum(map(is_number, cells))
    if 2 * numbers < max(len(present), 1):
        return "text"
    return "real" if any(map(has_fraction, cells)) else "whole"


def _decimal_mark(file: str, body: list[Record], columns: list[Column]) -> str:
    cells = [(row.line, row.cell(column.place)) for row in body for column in columns if column.holds_numbers]
    with_comma = [f"line {line} of {file} has {cell!r}" for line, cell in cells if "," in cell]
    if not with_comma:
        return "."
    clear = [cell for _, cell in cells if is_numeric(cell) and not _THOUSANDS_OR_DECIMALS.fullmatch(cell)]
    marks = [found[2] for found in map(_DECIMAL_MARK.search, clear) if found]
    if not marks:
        raise ValueError(
            f'{with_comma[0]}, where the comma may mark decimals or thousands; give `decimal=","` or `decimal="."`'
        )
    return mode(marks)
