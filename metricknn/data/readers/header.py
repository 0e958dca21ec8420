"""Which of a text table's first rows holds the names of its columns. What lies above that row is a title."""

from collections.abc import Iterable
from itertools import dropwhile, zip_longest
from statistics import mode

import numpy as np

from metricknn.data.cell_values import has_fraction, is_gap, is_number
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.cells import Record, is_numeric
from metricknn.data.readers.options import ReadOptions


def usual_width(rows: list[Record]) -> int:
    return mode(row.width for row in reversed(rows))


def find_header(file: str, rows: list[Record], options: ReadOptions) -> tuple[Record | None, list[Record]]:
    """The row of names, if there is one, and the rows of data."""
    tail = rows[len(rows) // 2 :][-9:]
    width = usual_width(tail)
    numeric = [place for place in range(width) if _most(is_numeric(row.cell(place)) for row in tail)]
    body = list(dropwhile(lambda row: not _is_data(row, numeric, width), rows))
    known = {fold(name) for name in (*LABEL_NAMES, *options.column_names, *(options.schema.names or ()))}
    if not body or (not numeric and options.categorical is True):
        return _header_of_text(file, list(dropwhile(lambda row: row.width < min(width, 2), rows)), known, options)
    if options.header is False:
        return None, body

    def merit(row: Record) -> tuple[bool, ...]:
        several = row.width >= min(width, 2)
        covers = row.width >= width - _has_row_names(body)
        return row.width == width, several and _is_known(row.cells, known), several and covers

    above = [row for row in rows[: -len(body)] if any(merit(row))]
    header = max(reversed(above), key=merit, default=None)
    if not (header and _is_known(header.cells, known)) and _starts_with_names(
        file, body, numeric, known, header, options
    ):
        header = body[0]
    if header:
        body = rows[rows.index(header) + 1 :]
    if not body:
        raise ValueError(f"{file} has a header, but no rows of numbers; copy or export it again")
    return header, body


def header_names(header: Record, body: list[Record]) -> list[str]:
    """The names, each above its column."""
    names = header.cells[: header.width]
    width = usual_width(body)
    if names[0] != "#":
        names[0] = names[0].removeprefix("#").strip()  # numpy.savetxt writes its header as a comment
    elif len(names) > width:
        del names[0]
    return ["", *names] if len(header.cells) == width - 1 and _has_row_names(body) else names


def _most(answers: Iterable[bool]) -> bool:
    return sum(1 if answer else -1 for answer in answers) > 0


def _is_known(cells: Iterable[str], known: set[str]) -> bool:
    return not known.isdisjoint(map(fold, cells))


def _header_of_text(
    file: str, rows: list[Record], known: set[str], options: ReadOptions
) -> tuple[Record | None, list[Record]]:
    """In a table without numbers, the first row is a header if most of its cells never recur in their columns.

    Sentences and paths never recur, so above them it is a header if its cell is no such thing.
    """
    first, *below = rows
    recurring = [any(row.cell(place) == cell for row in below) for place, cell in enumerate(first.cells)]
    new_cells = [cell for cell, recurs in zip(first.cells, recurring, strict=True) if not recurs]
    headed = options.header
    if headed is None:
        texts = max(zip_longest(*(row.cells for row in rows), fillvalue=""), key=lambda cells: len("".join(cells)))
        if _most(map(_is_sentence, texts[1:] or texts)) and 2 * len(set(texts)) > len(texts):
            headed = _is_known(new_cells, known) or not (_is_sentence(texts[0]) or any(recurring))
        else:
            headed = _is_known(new_cells, known) or (len(below) >= 9 and not _most(recurring))
    if not below and (headed or not (options.schema.is_coded or options.expects_items)):
        raise ValueError(f"{file} has no rows of numbers; check that it is a table of features")
    return (first, below) if headed else (None, rows)


def _is_sentence(cell: str) -> bool:
    return len(cell.encode()) > 24 or cell.count(" ") > 1 or any(mark in cell for mark in ".?!/")


def _is_data(row: Record, numeric: list[int], width: int) -> bool:
    if row.cells[0].startswith("#") and 0 in numeric and not row.cells[0][1:2].isupper():  # a comment, but not #N/A
        return False
    cells = [row.cell(place) for place in numeric]
    if row.width == width and any(cells) and all(is_number(cell) or is_gap(cell) for cell in cells):
        return True
    filled = list(filter(None, row.cells))
    return _most(map(is_numeric, cells)) or (len(filled) > 1 and _most(map(is_number, filled)))


def _has_row_names(body: list[Record]) -> bool:
    """Whether the first column could be R's row names, for which R writes no name in the header."""
    cells = [row.cells[0] for row in body]
    return len(set(cells)) == len(cells) and all(cell.isdecimal() or not is_number(cell) for cell in cells)


def _starts_with_names(
    file: str, body: list[Record], numeric: list[int], known: set[str], text_above: Record | None, options: ReadOptions
) -> bool:
    """Whether the first row of numbers is really one of names, as in ``0,1,2,label``."""
    if options.header:
        return not text_above
    first, *below = body
    texts = {
        place: cell
        for place, cell in enumerate(first.cells)
        if not (is_numeric(cell) or (is_gap(cell) and (options.missing or not cell)))
    }
    if any(row.cell(place) == cell for place, cell in texts.items() for row in below):
        return False
    if _is_known(texts.values(), known):
        return True
    numbers = list(filter(is_numeric, first.cells))
    all_whole = all(cell.isdecimal() and len(cell) < 10 for cell in numbers)
    steps = set(np.diff(list(map(int, numbers)))) if all_whole else set()
    fractions = any(has_fraction(row.cell(place)) for row in below[:9] for place in numeric)
    if steps == {1} and int(numbers[0]) <= 1 and (not first.cells[0] or len(numbers) > (2 if fractions else 9)):
        return True
    doubts = [f"it has {texts[place]!r} in column {place + 1}" for place in numeric if place in texts]
    if first.width < usual_width(body):
        doubts = []
    if len(steps) == 1 and min(steps) > 0 and len(numbers) > 3:
        doubts.append("its numbers rise evenly")
    if doubts and below and not text_above:
        raise ValueError(
            f"cannot tell whether line {first.line} of {file} is a header: {doubts[0]}; "
            "give `header=True` or `header=False`"
        )
    return False
