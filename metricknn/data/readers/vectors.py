"""Text files of labels or groups alone: one on each line, or a column of a small table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing
from metricknn.data.readers.cells import Record, closed_records
from metricknn.data.readers.columns import Column, find_column
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.text import as_written, text_lines

_NAMES = (*LABEL_NAMES, "group", "groups")


@dataclass(frozen=True, eq=False)
class Vector:
    """A value for each row of another file. ``unsure``: the first may be a header, which only their count can tell."""

    file: str
    values: np.ndarray
    ids: np.ndarray | None = None
    unsure: bool = False

    def for_rows(self, rows: int, ids: np.ndarray | None) -> np.ndarray:
        """The values in the order of the other file's rows: by identifier where both files have them."""
        values = self.values
        if self.unsure and len(values) == rows + 1 and values[0] not in values[1:]:
            values = values[1:]
        if self.ids is None or ids is None:
            return values
        places = {str(key): place for place, key in enumerate(self.ids.tolist())}
        if len(places) < len(self.ids):
            raise ValueError(f"{self.file} has an identifier twice, so its rows cannot be matched; make them distinct")
        if missing := [repr(key) for key in ids.tolist() if str(key) not in places]:
            raise ValueError(f"{self.file} has no row for the identifiers {listing(missing)}; add them")
        return values[[places[str(key)] for key in ids.tolist()]]


def read_text_vector(path: Path, name: str | None, options: ReadOptions) -> Vector:
    """The file's only column, or the one called ``name``, or else the one that is named as labels are."""
    known = set(map(fold, [*_NAMES, *filter(None, [name, options.id_column])]))
    rows = _split(path.name, list(text_lines(path, options)), known, name)
    if not rows:
        raise ValueError(f"{path} is empty; copy or export it again")
    first = rows[0].cells[: rows[0].width]
    named = [cell for cell in first if (fold(cell) in known and not cell.isdecimal()) or is_identifier(cell)]
    headed = not first[0] or any(all(cell not in row.cells for row in rows[1:]) for cell in named)
    columns = [Column(place, cell if headed else "", "text") for place, cell in enumerate(first)]

    def cells(column: Column) -> np.ndarray:
        for row in rows[headed:]:
            if not row.cell(column.place):
                raise ValueError(f"line {row.line}, column {column.place + 1} of {path.name} is empty; fill it in")
        return np.array([as_written(row.cells[column.place]) for row in rows[headed:]], str)

    ids = (cells(column) for column in columns if options.id_column and fold(column.name) == fold(options.id_column))
    return Vector(path.name, cells(_choose(path.name, columns, name)), next(ids, None), unsure=not headed)


def _split(file: str, lines: list[str], known: set[str], name: str | None) -> list[Record]:
    """A label may hold a comma, so lines are split only if all split alike and something shows a table."""
    for separator in "\t;,":
        rows = list(closed_records(file, lines, separator))
        if len({len(row.cells) for row in rows}) == 1 and len(rows[0].cells) > 1:
            numbered = len({row.cells[0] for row in rows}) == len(rows)
            if name or numbered or known & set(map(fold, rows[0].cells)):
                return rows
    return list(closed_records(file, lines, "\x1f"))


def _choose(file: str, columns: list[Column], name: str | None) -> Column:
    if name is not None and len(columns) > 1:
        return find_column(file, columns, name, "`label_column`")
    named = [column for column in columns if fold(column.name) in _NAMES]
    candidates = named or [column for column in columns if column.name and not is_identifier(column.name)] or columns
    if len(candidates) > 1:
        raise ValueError(
            f"cannot tell which column of {file} to use; give `label_column` one of: {listing(candidates)}"
        )
    return candidates[0]
