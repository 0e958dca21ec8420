"""How a text table is written, judged from its first lines: separator, title, header, decimal mark and columns."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.cells import WHITESPACE, Record, is_number, list_items, parse_number, records
from metricknn.data.readers.columns import Column, Kind
from metricknn.data.readers.options import ReadOptions

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
# A number with a unit, a currency, brackets or thousands marks. Its column is a feature with bad cells, not text.
_DRESSED_NUMBER = re.compile(r"[^\w\[]{0,2}\d([\d.,'\s]*\d)?([^\w\s]{0,2}|\s\D{1,6}|[^\W\d]{1,3})")
_MISSING = ("na", "n/a", "#n/a", "null", "none", "-", "?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Dialect:
    """``skipped`` is the number of lines before the first row of data."""

    separator: str
    decimal: str
    columns: list[Column]
    skipped: int
    notes: tuple[str, ...]


def find_dialect(file: str, lines: list[str], layout: ReadOptions) -> Dialect:
    """The dialect of a file that starts with these lines."""
    separator, rows = _split_best(lines)
    if not rows:
        raise ValueError(f"{file} is empty; copy or export it again")
    header, body = _find_header(file, rows, layout)
    names = _names(header, body) if header else []
    # Under a header with too few names, the rows are refused as too long.
    width = max(len(names), min(_usual_width(body), len(header.cells)) if header else _usual_width(body))
    names += [""] * (width - len(names))
    columns = [_column(place, name, [row.cell(place) for row in body], header) for place, name in enumerate(names)]
    decimal = layout.decimal or _decimal_mark(file, body, columns)
    top = (header or body[0]).line
    notes = [f"{file}: skipped the text above line {top}."] * (top > rows[0].line)
    return Dialect(separator, decimal, columns, header.last_line if header else top - 1, tuple(notes))


def _split_best(lines: list[str]) -> tuple[str, list[Record]]:
    """The separator under which the largest share of cells are numbers, and the rows that it gives."""
    splits = {}
    for separator in _SEPARATORS:
        with suppress(csv.Error):  # a wrong separator can make a whole line one cell, too long for the reader
            splits[separator] = list(records(lines, separator))

    def merit(separator: str) -> tuple[bool, float]:
        tail = splits[separator][-5:]
        items = [item for row in tail for cell in row.cells if cell for item in list_items(cell) or [cell]]
        share = sum(map(is_number, items)) / max(len(items), 1)
        return bool(tail) and _usual_width(tail) > 1 and share > 0, share

    if not splits:
        raise csv.Error("a cell is too long")
    best = max(splits, key=merit)
    if not merit(best)[1]:
        best = next((s for s in splits if splits[s] and _usual_width(splits[s]) > 1), best)
    return best, splits[best]


def _usual_width(rows: list[Record]) -> int:
    return Counter(row.width for row in reversed(rows)).most_common(1)[0][0]


def _is_list(cell: str) -> bool:
    items = list_items(cell)
    return items is not None and len(items) > 1 and is_number(items[0])


def _is_numeric(cell: str) -> bool:
    return is_number(cell) or _is_list(cell) or bool(_DRESSED_NUMBER.fullmatch(cell))


def _find_header(file: str, rows: list[Record], layout: ReadOptions) -> tuple[Record | None, list[Record]]:
    """The row of names, if there is one, and the rows of data. What lies above both is a title."""
    tail = rows[len(rows) // 2 :][-9:]
    width = _usual_width(tail)
    numeric = [place for place in range(width) if 2 * sum(_is_numeric(row.cell(place)) for row in tail) > len(tail)]
    first = next((number for number, row in enumerate(rows) if _looks_like_data(row, numeric)), None)
    if first is None:
        raise ValueError(f"{file} has no rows of numbers; check that it is a table of features")
    known = {fold(name) for name in (*LABEL_NAMES, *(layout.names or ()), *_asked_names(layout))}
    place = None
    if layout.header is not False:
        place = _text_header(rows, first, width, known)
        sure = place is not None and _is_known(rows[place].cells, known)
        if not sure and _is_header(file, rows[first:], numeric, known, layout, titled=place is not None):
            place = first
    body = rows[first if place is None else place + 1 :]
    if not body:
        raise ValueError(f"{file} has a header, but no rows of numbers; copy or export it again")
    return None if place is None else rows[place], body


def _text_header(rows: list[Record], first: int, width: int, known: set[str]) -> int | None:
    """Of the rows above the first one of numbers, the last that is as wide as the table or has a known name."""
    least = max(width - _has_row_names(rows[first:]), min(width, 2))
    merits = {
        number: (row.width == width, row.width >= min(width, 2) and _is_known(row.cells, known), row.width >= least)
        for number, row in enumerate(rows[:first])
    }
    return max((number for number in merits if any(merits[number])), key=lambda n: (merits[n], n), default=None)


def _is_known(cells: Iterable[str], known: set[str]) -> bool:
    return not known.isdisjoint(map(fold, cells))


def _asked_names(layout: ReadOptions) -> list[str]:
    names = (layout.label_column, layout.id_column, layout.group_column, layout.features, *layout.drop, *layout.keep)
    return [name for name in names if name]


def _looks_like_data(row: Record, numeric: list[int]) -> bool:
    if row.cells[0].startswith("#") and numeric[:1] == [0] and not row.cells[0][1:2].isupper():  # not #N/A
        return False
    filled = [cell for cell in row.cells if cell]
    in_place = sum(_is_numeric(row.cell(place)) for place in numeric)
    return 2 * in_place > len(numeric) or (len(filled) > 1 and 2 * sum(map(is_number, filled)) > len(filled))


def _has_row_names(body: list[Record]) -> bool:
    """Whether the first column could be R's row names, for which R writes no name in the header."""
    cells = [row.cells[0] for row in body]
    return len(set(cells)) == len(cells) and all(cell.isdecimal() or not is_number(cell) for cell in cells)


def _is_header(
    file: str, rows: list[Record], numeric: list[int], known: set[str], layout: ReadOptions, titled: bool
) -> bool:
    """Whether the first row of numbers is really one of names, as in ``0,1,2,label``. ``titled``: text lies above."""
    row, below = rows[0], rows[1:]
    if layout.header:
        return not titled
    texts = {place: cell for place, cell in enumerate(row.cells) if cell and not _is_numeric(cell)}
    if any(other.cell(place) == cell for place, cell in texts.items() for other in below):
        return False
    if _is_known(texts.values(), known):
        return True
    counted = [int(cell) for cell in row.cells if cell.isdecimal() and len(cell) < 10]
    steps = {after - before for before, after in pairwise(counted)}
    even = len(steps) == 1 and min(steps) > 0 and len(counted) + len(texts) == sum(map(bool, row.cells))
    fractions = any(_has_fraction(other.cell(place)) for other in below[:9] for place in numeric)
    if even and steps == {1} and counted[0] <= 1 and (not row.cells[0] or len(counted) > (2 if fractions else 9)):
        return True
    stray = [place for place in numeric if place in texts and row.width >= _usual_width(rows)]
    if not titled and below and (stray or (even and len(counted) > 3)):
        sign = f"it has {texts[stray[0]]!r} in column {stray[0] + 1}" if stray else "its numbers rise evenly"
        raise ValueError(
            f"cannot tell whether line {row.line} of {file} is a header: {sign}; give --header or --no-header"
        )
    return False


def _names(header: Record, body: list[Record]) -> list[str]:
    names, width = header.cells[: header.width], _usual_width(body)
    if names[0].startswith("#") and (names[0] != "#" or len(names) > width):  # numpy.savetxt's header is a comment
        names = names[1:] if names[0] == "#" else [names[0][1:].strip(), *names[1:]]
    return ["", *names] if len(header.cells) == width - 1 and _has_row_names(body) else names


def _column(place: int, name: str, cells: list[str], header: Record | None) -> Column:
    filled = [cell for cell in cells if cell]
    present = [cell for cell in filled if cell.lower() not in _MISSING]
    kind: Kind
    if not filled:
        kind = "real" if name and fold(name) not in LABEL_NAMES else "empty"
    elif header and place == 0 and not name:
        kind = "index"
    elif _is_list(filled[0]):
        kind = "list"
    elif 2 * sum(map(_is_numeric, present)) < max(len(present), 1):
        kind = "text"
    else:
        kind = "real" if any(_has_fraction(cell) for cell in filled) else "whole"
    return Column(place, name, kind, len(set(filled)) < len(filled))


def _has_fraction(cell: str) -> bool:
    return bool((parse_number(cell.replace(",", "."), ".", mark_is_certain=False) or 0) % 1)


def _decimal_mark(file: str, body: list[Record], columns: list[Column]) -> str:
    places = [column.place for column in columns if column.kind in ("real", "whole")]
    with_comma = [(row, cell) for row in body for place in places if "," in (cell := row.cell(place))]
    if not with_comma:
        return "."
    cells = (row.cell(place) for row in body for place in places)
    clear = [cell for cell in cells if _is_numeric(cell) and not _THOUSANDS_OR_DECIMALS.fullmatch(cell)]
    # The last mark of a number is its decimal mark, unless it is there twice.
    marks = [(re.findall("[.,]", cell) or [""])[-2:] for cell in clear]
    votes = Counter(found[-1] for found in marks if found[-1] and len(set(found)) == len(found))
    if not votes:
        row, cell = with_comma[0]
        raise ValueError(
            f"line {row.line} of {file} has {cell!r}, where the comma may mark decimals or thousands; "
            "give --decimal , or --decimal ."
        )
    return votes.most_common(1)[0][0]
