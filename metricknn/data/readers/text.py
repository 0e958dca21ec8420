"""CSV, TSV and whitespace tables. Their first rows show the separator, the header, and any title above that."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, zip_longest
from statistics import mode

import numpy as np
import pyarrow as pa

from metricknn.data.cell_values import has_fraction, is_gap, is_number, looks_numeric
from metricknn.data.csv_output import GUARDED
from metricknn.data.names import LABEL_NAMES, fold, places_of
from metricknn.data.readers.cells import TEXT, WHITESPACE, Record, records, table_of_lines
from metricknn.data.readers.embeddings import is_bracketed, list_kind, printed_items
from metricknn.data.readers.source import Source
from metricknn.data.readers.table import Table

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
_WHOLE_LINES = "\x1f"
_TOP_ROWS = 20
_SAMPLE_ROWS = 200
_PLAIN_NUMBER = re.compile(r"([+-]?(?!0\d)(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)?", re.I)


def open_text(source: Source) -> Table:
    """The table in a text file."""
    return text_table(source, source.blocks(), _SEPARATORS)


def open_orange(source: Source) -> Table:
    """Orange's three header lines give names, types and roles. A meta, weight or ignored column is no feature."""
    blocks = source.blocks()
    names, _, roles, rest = next(blocks).split("\n", 3)
    table = text_table(source, chain([f"{names}\n\n\n{rest}"], blocks), ["\t"])
    for column, role in zip(table.columns, roles.split("\t"), strict=False):
        if re.match(r"c(lass)?\b", role):
            table.usual.setdefault("labels", []).append(column)
        elif re.match(r"[miw](eta|gnore|eight)?\b(?!=)", role):
            column.kind = "index"
    return table


def text_table(source: Source, blocks: Iterator[str], separators: Sequence[str]) -> Table:
    """The table in blocks of lines, which have one of these separators. A side file's first row is still a row."""
    start = ""
    while start.count("\n") < _TOP_ROWS and (block := next(blocks, "")):
        start += block
    separator, rows = _find_separator(source, start, separators)
    if not rows:
        raise ValueError(f"{source.name} is empty, or opens a quote that it never closes; copy or export it again")
    header, body = (None, rows) if source.is_table else _find_header(source, rows)
    width = rows[0].width if source.is_table else _usual_width(body)
    names = _names(header, body) if header else [""] * width
    # Fractions take far less memory as floats, but labels must stay as written.
    written = {place for name in (*LABEL_NAMES, *source.column_names) for place in places_of(name, names)}
    types = [
        TEXT if source.is_table or place in written or not _has_fractions(body, place) else pa.float64()
        for place in range(len(names))
    ]
    line = body[0].line
    table = table_of_lines(source, chain([start.split("\n", line - 1)[-1]], blocks), separator, types, line)
    for column, name in zip(table.columns, names, strict=True):
        column.name = re.sub(GUARDED, r"\1", name)
    if header and not names[0] and table.columns[0].kind != "blank":
        table.columns[0].kind = "index"
    if (top := (header or body[0]).line) > rows[0].line:
        table.notes.append(f"{source.name}: skipped the text above line {top}.")
    return table


def _has_fractions(rows: list[Record], place: int) -> bool:
    cells = [row.cell(place) for row in rows[:50]]
    return all(map(_PLAIN_NUMBER.fullmatch, cells)) and any(float(cell) % 1 for cell in cells if cell)


def _find_separator(source: Source, text: str, separators: Sequence[str]) -> tuple[str, list[Record]]:
    """The best of these separators for a file that starts with this text, and the first rows as it splits them."""
    lines = 5000 if '"' in text else 2 * _SAMPLE_ROWS  # a quoted cell may take many lines
    sample = text.removesuffix(text.split("\n", lines)[-1])
    splits = {separator: records(sample, separator)[:_SAMPLE_ROWS] for separator in separators}

    def merit(separator: str) -> tuple[float, ...]:
        rows = splits[separator]
        if not rows:
            return ()
        if source.is_table:
            return (source.is_table([row.cells for row in rows], separator),)
        is_punctuation = separator == WHITESPACE or sample.count(separator) == sample.count(f"{separator} ")
        return _merit(rows, separator, source.column_names, source.expects_items and is_punctuation)

    best = max(splits, key=merit)
    # The texts below such a heading may happen to have equally many words.
    is_one_column = fold(text.partition("\n")[0]) == "text" and not source.is_table
    if len(separators) > 1 and (is_one_column or not any(merit(best))):
        return _WHOLE_LINES, records(sample, _WHOLE_LINES)
    return best, splits[best]


def _merit(rows: list[Record], separator: str, named: list[str], is_in_texts: bool) -> tuple[float, ...]:
    """The best separator fits a header, keeps embeddings whole, and gives columns that are mostly numbers, or even."""
    tail = rows[-5:]
    width = _usual_width(tail)
    regular = width > 1 and all(row.width == width for row in tail)
    # Any of these may be the header, since a title can stand above it. The last rows may end in empty cells.
    fitting = [top for top in rows[:_TOP_ROWS] if all(top.width in (row.width, len(row.cells)) for row in tail)]
    headers = [row for row in fitting if row.width > 1 and not any(map(_is_numeric, row.cells[1:]))]
    several = width > 1 or bool(headers)
    cells = [cell for row in tail for cell in row.cells if cell]
    # Without brackets, a list is told from the rest of a row by a header that has one name for it, or by a word.
    after_a_word = regular and not separator.isspace() and all(_is_word(row.cell(width - 2)) for row in tail)
    lists = {cell for cell in cells if (headers or after_a_word or is_bracketed(cell)) and _is_list(cell)}
    items = [item for cell in cells for item in (printed_items(cell) if cell in lists else [cell])]
    share = sum(map(is_number, items)) / len(items)
    # Sentences hold separators and numbers too, but seldom equally many.
    lengths = {len(row.cells) for row in rows[-9:][len(rows) > 2 :]}
    even = several and (len(lengths) == 1 or sum(row.width == width for row in rows) > 0.8 * len(rows))
    if share <= 0.5 and (is_in_texts or not even):
        share = even = False
    known = [*LABEL_NAMES, "embedding", "text", *named]
    known_names = separator != WHITESPACE and any(_has_any(row.cells, known) for row in headers)
    return known_names, bool(lists) and several, several and share > 0, share, even


def _find_header(source: Source, rows: list[Record]) -> tuple[Record | None, list[Record]]:
    """The row of names, if there is one, and the rows of data."""
    tail = rows[len(rows) // 2 :][-9:]
    width = _usual_width(tail)
    numeric = [place for place in range(width) if _most(_is_numeric(row.cell(place)) for row in tail)]
    body = list(dropwhile(lambda row: not _is_data(row, numeric, width), rows))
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
        return row.width == width, several and _has_any(row.cells, known), several and covers

    above = [row for row in rows[: -len(body)] if any(merit(row))]
    header = max(reversed(above), key=merit, default=None)
    if not (header and _has_any(header.cells, known)) and _starts_with_names(source, body, numeric, known, header):
        header = body[0]
    if header:
        body = rows[rows.index(header) + 1 :]
    if not body:
        raise ValueError(f"{source.name} has a header, but no rows of numbers; copy or export it again")
    return header, body


def _names(header: Record, body: list[Record]) -> list[str]:
    """A name for each column, which is empty where the header has none."""
    names = header.cells[: header.width]
    width = _usual_width(body)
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
    if _has_any(new_cells, known):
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
    texts = {
        place: cell
        for place, cell in enumerate(first.cells)
        if cell and not (_is_numeric(cell) or (is_gap(cell) and source.missing))
    }
    if any(_recurs(cell, place, below) for place, cell in texts.items()):
        return False
    if _has_any(texts.values(), known):
        return True
    numbers = list(filter(_is_numeric, first.cells))
    all_whole = all(cell.isdecimal() and len(cell) < 10 for cell in numbers)
    steps = set(np.diff(list(map(int, numbers)))) if all_whole else set()
    fractions = any(has_fraction(row.cell(place)) for row in below[:9] for place in numeric)
    if steps == {1} and int(numbers[0]) <= 1 and (not first.cells[0] or len(numbers) > (2 if fractions else 9)):
        return True
    doubts = [f"it has {texts[place]!r} in column {place + 1}" for place in numeric if place in texts]
    if first.width < _usual_width(body):
        doubts = []
    if len(steps) == 1 and min(steps) > 0 and len(numbers) > 3:
        doubts.append("its numbers rise evenly")
    if doubts and below and not text_above:
        raise ValueError(
            f"cannot tell whether line {first.line} of {source.name} is a header: {doubts[0]}; "
            "give `header=True` or `header=False`"
        )
    return False


def _is_data(row: Record, numeric: list[int], width: int) -> bool:
    if row.cells[0].startswith("#") and 0 in numeric and not row.cells[0][1:2].isupper():  # a comment, but not #N/A
        return False
    cells = list(map(row.cell, numeric))
    if row.width == width and any(cells) and all(is_number(cell) or is_gap(cell) for cell in cells):
        return True
    filled = list(filter(None, row.cells))
    return _most(map(_is_numeric, cells)) or (len(filled) > 1 and _most(map(is_number, filled)))


def _has_row_names(body: list[Record]) -> bool:
    """Whether the first column could be R's row names, for which R writes no name in the header."""
    cells = [row.cells[0] for row in body]
    return len(set(cells)) == len(cells) and all(cell.isdecimal() or not is_number(cell) for cell in cells)


def _usual_width(rows: list[Record]) -> int:
    return mode(row.width for row in reversed(rows))


def _most(answers: Iterable[bool]) -> bool:
    return sum(1 if answer else -1 for answer in answers) > 0


def _has_any(cells: Iterable[str], names: list[str]) -> bool:
    return not set(map(fold, names)).isdisjoint(map(fold, cells))


def _recurs(cell: str, place: int, below: list[Record]) -> bool:
    return any(row.cell(place) == cell for row in below)


def _is_list(cell: str) -> bool:
    return len(cell) > 4 and bool(list_kind("", [cell]))


def _is_numeric(cell: str) -> bool:
    """Whether it is a number, one with a unit, or a list of numbers."""
    return looks_numeric(cell) or _is_list(cell)


def _is_word(cell: str) -> bool:
    return not _is_numeric(cell) and set(cell).isdisjoint(_SEPARATORS)


def _is_sentence(cell: str) -> bool:
    return len(cell.encode()) > 24 or cell.count(" ") > 1 or not set(cell).isdisjoint(".?!/")
