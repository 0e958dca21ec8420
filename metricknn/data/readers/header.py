"""Which of a text table's first rows holds the columns' names, and where its data starts."""

from collections.abc import Iterable
from itertools import dropwhile, zip_longest

import numpy as np

from metricknn.data.cell_values import has_fraction, is_gap, is_number
from metricknn.data.names import LABEL_NAMES
from metricknn.data.readers.cells import Record
from metricknn.data.readers.separator import has_any, is_numeric, names_features, usual_width
from metricknn.data.readers.source import Source


def find_header(source: Source, rows: list[Record]) -> tuple[Record | None, list[Record]]:
    """The row of names, if there is one, and the rows of data."""
    tail = rows[len(rows) // 2 :][-9:]
    width = usual_width(tail)
    numeric = [place for place in range(width) if _most(is_numeric(row.cell(place)) for row in tail)]
    body = list(dropwhile(lambda row: not (_is_data(row, numeric, width) or _lacks_numbers(row, numeric, rows)), rows))
    known = [*LABEL_NAMES, *source.column_names, *(source.schema.names or ())]
    if not body or (not numeric and source.categorical is True):
        body = list(dropwhile(lambda row: row.width < min(width, 2), rows))
        headed = _heads_text(body, known) if source.header is None else source.header
        if len(body) == 1 and (headed or not (source.schema.is_coded or source.expects_items)):
            raise ValueError(f"{source.name} has no rows of numbers; check that it is a table of features")
        return (body[0], body[1:]) if headed else (None, body)
    if source.header is False:
        return None, body

    def merit(row: Record) -> tuple[bool, ...]:
        several = row.width >= min(width, 2)
        covers = row.width >= width - _has_row_names(body)
        return row.width == width, several and has_any(row.cells, known), several and covers

    above = [row for row in rows[: -len(body)] if any(merit(row))]
    # Of equally good ones the last is taken, unless it has only gaps above the numbers.
    above.sort(key=lambda row: (merit(row), not all(is_gap(row.cell(place)) for place in numeric)))
    header = above[-1] if above else None
    if not (header and has_any(header.cells, known)) and _starts_with_names(source, body, numeric, known, header):
        header = body[0]
    if header:
        body = rows[rows.index(header) + 1 :]
    if not body:
        raise ValueError(f"{source.name} has a header, but no rows of numbers; copy or export it again")
    return header, body


def header_names(header: Record, body: list[Record]) -> list[str]:
    """A name for each column, which is empty where the header has none."""
    names = header.cells[: header.width]
    width = usual_width(body)
    if names[0] != "#":
        names[0] = names[0].removeprefix("#").strip()  # numpy.savetxt writes its header as a comment
    elif len(names) > width:
        del names[0]
    if len(header.cells) == width - 1 and _has_row_names(body):
        names.insert(0, "")
    return names + [""] * (min(width, len(header.cells)) - len(names))  # longer rows are refused


def _heads_text(rows: list[Record], known: list[str]) -> bool:
    """Whether the first row of a table without numbers is a header: if most of its cells never recur in their columns.

    Sentences and paths never recur, so above them it is a header if its cell is no such thing.
    """
    first, *below = rows
    new_cells = [cell for place, cell in enumerate(first.cells) if not _recurs(cell, place, below)]
    if has_any(new_cells, known):
        return True
    texts = max(zip_longest(*(row.cells for row in rows), fillvalue=""), key=lambda cells: len("".join(cells)))
    if _most(map(_is_sentence, texts[1:] or texts)) and 2 * len(set(texts)) > len(texts):
        return new_cells == first.cells and not _is_sentence(texts[0])
    return len(below) >= 9 and 2 * len(new_cells) >= len(first.cells)


def _starts_with_names(
    source: Source, body: list[Record], numeric: list[int], known: list[str], text_above: Record | None
) -> bool:
    """Whether the first row of numbers is really one of names, as in ``0,1,2,label``."""
    if source.header:
        return not text_above
    first, *below = body
    is_new = below and not all(_recurs(cell, place, below) for place, cell in enumerate(first.cells))
    if is_new and names_features(source, first):
        return True
    texts = {
        place: cell
        for place, cell in enumerate(first.cells)
        if cell and not (is_numeric(cell) or (is_gap(cell) and source.missing))
    }
    if any(_recurs(cell, place, below) for place, cell in texts.items()):
        return False
    if has_any(texts.values(), known):
        return True
    numbers = list(filter(is_numeric, first.cells))
    all_whole = all(cell.isdecimal() and len(cell) < 10 for cell in numbers)
    steps = set(np.diff(list(map(int, numbers)))) if all_whole else set()
    fractions = any(has_fraction(row.cell(place)) for row in below[:9] for place in numeric)
    if steps == {1} and int(numbers[0]) <= 1 and (not first.cells[0] or len(numbers) > (2 if fractions else 9)):
        return True
    if first.cells == ["0", "1"] and fractions and not any(cell.isdecimal() for row in below for cell in row.cells):
        return True
    doubts = [f"it has {texts[place]!r} in column {place + 1}" for place in numeric if place in texts]
    if first.width < usual_width(body):
        doubts = []
    if len(steps) == 1 and min(steps) > 0 and len(numbers) > 3:
        doubts.append("its numbers rise evenly")
    if steps and min(steps) > 0 and (fractions or steps == {1}) and _stands_over_classes(first, below, texts):
        doubts.append("its numbers rise, and no other row has any of its cells")
    if doubts and below and not text_above:
        raise ValueError(
            f"cannot tell whether line {first.line} of {source.name} is a header: {doubts[0]}; "
            "give `header=True` or `header=False`"
        )
    return False


def _stands_over_classes(first: Record, below: list[Record], places: Iterable[int]) -> bool:
    """Whether none of a row's cells recurs, although the column at one of these places has only a few values."""
    has_few = any(len({row.cell(place) for row in below}) <= len(below) / 4 for place in places)
    return has_few and not any(_recurs(cell, place, below) for place, cell in enumerate(first.cells))


def _is_data(row: Record, numeric: list[int], width: int) -> bool:
    if row.cells[0].startswith("#") and 0 in numeric and not row.cells[0][1:2].isupper():  # a comment, but not #N/A
        return False
    cells = list(map(row.cell, numeric))
    if row.width == width and any(cells) and all(is_number(cell) or is_gap(cell) for cell in cells):
        return True
    filled = list(filter(None, row.cells))
    return _most(map(is_numeric, cells)) or (len(filled) > 1 and _most(map(is_number, filled)))


def _lacks_numbers(row: Record, numeric: list[int], rows: list[Record]) -> bool:
    """Whether it is a row of data with one mark, such as ``n.d.`` or none, for every number. Its text then recurs."""
    marks = set(map(row.cell, numeric))
    below = rows[rows.index(row) + 1 :]
    recurring = [_recurs(cell, place, below) for place, cell in enumerate(row.cells) if cell not in ("", *marks)]
    is_plausible = len(numeric) > 1 or (all(map(is_gap, marks)) and all(recurring))
    return len(marks) == 1 and any(recurring) and is_plausible


def _has_row_names(body: list[Record]) -> bool:
    """Whether the first column could be R's row names, for which R writes no name in the header."""
    cells = [row.cells[0] for row in body]
    return len(set(cells)) == len(cells) and all(cell.isdecimal() or not is_number(cell) for cell in cells)


def _most(answers: Iterable[bool]) -> bool:
    return sum(1 if answer else -1 for answer in answers) > 0


def _recurs(cell: str, place: int, below: list[Record]) -> bool:
    return any(row.cell(place) == cell for row in below)


def _is_sentence(cell: str) -> bool:
    return len(cell.encode()) > 24 or cell.count(" ") > 1 or not set(cell).isdisjoint(".?!/")
