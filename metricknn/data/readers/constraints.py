"""Text files of pairs or triplets, which name the rows of another file by number or by identifier."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.labels import as_text
from metricknn.data.names import fold
from metricknn.data.readers.cells import WHITESPACE, Record, closed_records, records
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.signatures import file_format
from metricknn.data.readers.text import as_written, text_lines

_ALIKE = ("1", "true", "yes", "similar", "same", "alike")
_UNLIKE = ("0", "-1", "false", "no", "dissimilar", "different", "unlike")
_LAYOUTS = {2: "two rows, and perhaps whether they are alike", 3: "an anchor, a nearer and a farther row"}
_THIRD_COLUMNS = {
    2: ("similar", "same", "alike", "label", "match", "duplicate", "is_duplicate", "y"),
    3: ("farther", "negative", "neg"),
}
_SECOND_COLUMNS = ("nearer", "positive", "pos")


class ConstraintFile(NamedTuple):
    """Row numbers shaped (m, 2) or (m, 3); whether each pair is alike, if the file says; and how it was read."""

    members: np.ndarray
    similar: np.ndarray | None
    summary: str


def read_constraints(path: FilePath, arity: int, count: int, ids: np.ndarray | None, encoding: str) -> ConstraintFile:
    """Pairs (``arity`` 2) or triplets (3) among ``count`` rows, which may have ``ids``."""
    path = Path(path)
    kind = "pairs" if arity == 2 else "triplets"
    if file_format(path) != "text":
        raise ValueError(f"{path.name} is not a text file; save the {kind} as CSV, one on each line")
    lines = _split(path.name, list(text_lines(path, ReadOptions(encoding=encoding))))
    places = {} if ids is None else {_key(as_text(name)): place for place, name in enumerate(ids.tolist())}
    columns = list(range(lines[0].width if lines else 0))
    if lines and _is_header(lines[0], arity, places):
        columns = _ordered_columns(lines.pop(0), arity)
    if not lines:
        raise ValueError(f"{path.name} holds no {kind}; give one on each line")
    if not arity <= len(columns) <= 3:
        raise ValueError(f"{path.name} has {len(columns)} columns; each line must name {_LAYOUTS[arity]}")
    for line in lines:
        if line.width != max(columns) + 1:
            raise ValueError(f"line {line.line} of {path.name} has {line.width} cells, not {max(columns) + 1}; mend it")
    keys = [[_key(line.cell(column)) for column in columns[:arity]] for line in lines]
    by_id = any(key in places for row in keys for key in row)
    if by_id and len(places) < count:
        raise ValueError(f"some rows share an identifier, so {path.name} cannot name them; make them distinct")
    members = np.array([[places.get(key, -1) if by_id else _number(key) for key in row] for row in keys])
    if (unknown := (members < 0) | (members >= count)).any():
        row, column = np.argwhere(unknown)[0]
        known = "no row has that identifier" if by_id else f"the rows are numbered 0 to {count - 1}"
        remedy = "count from 0, or name the data's identifiers with `id_column`"
        if by_id:
            remedy = "mend it, or for row numbers leave the identifiers out with `drop`"
        raise ValueError(f"line {lines[row].line} of {path.name} names {keys[row][column]!r}, but {known}; {remedy}")
    summary = f"{path.name}: {len(members):,} {kind}, by {'identifier' if by_id else 'row number from 0'}"
    if len(columns) == arity:
        return ConstraintFile(members, None, summary)
    similar = np.array([_is_alike(path.name, line, columns[2]) for line in lines])
    return ConstraintFile(members, similar, f"{summary}; {similar.sum():,} are alike")


def constraint_members(given: object, arity: int) -> np.ndarray:
    """Pairs or triplets as an array, with a frame's columns in the order that their names give."""
    return np.asarray(given)


def _split(file: str, lines: list[str]) -> list[Record]:
    first = next((line for line in lines if line.strip()), "")
    separator = next((mark for mark in "\t;," if any(row.width > 1 for row in records([first], mark))), WHITESPACE)
    return list(closed_records(file, lines, separator))


def _key(cell: str) -> str:
    """A cell's text. A whole number that was saved as a float, as NumPy saves them, loses its decimals."""
    text = as_written(cell)
    try:
        return str(int(float(text))) if "." in text and float(text).is_integer() else text
    except ValueError:
        return text


def _number(key: str) -> int:
    """The row number, or -1 if it is none."""
    return int(key) if key.isdecimal() and len(key) < 18 else -1


def _is_header(line: Record, arity: int, places: dict[str, int]) -> bool:
    """Whether it names no row, or is what pandas writes for columns without names."""
    keys = [_key(cell) for cell in line.cells[: line.width]]
    if not keys[0] or (arity == 2 and keys == ["0", "1", "2"]):
        return True
    return not any(key in places or _number(key) >= 0 for key in keys)


def _ordered_columns(header: Record, arity: int) -> list[int]:
    """The columns' places, with those of a known name where they belong. A first one without a name is an index."""
    names = [fold(cell) for cell in header.cells[: header.width]]

    def rank(column: int) -> int:
        if names[column] in map(fold, _THIRD_COLUMNS[arity]) and len(columns) == 3:
            return 2
        return int(arity == 3 and names[column] in _SECOND_COLUMNS)

    columns = list(range(0 if names[0] else 1, len(names)))
    return sorted(columns, key=rank) if 2 in map(rank, columns) else columns


def _is_alike(file: str, line: Record, column: int) -> bool:
    word = _key(line.cell(column)).lower()
    if word not in _ALIKE + _UNLIKE:
        raise ValueError(f"line {line.line} of {file} has {word!r} for whether the pair is alike; write 1 or 0")
    return word in _ALIKE
