"""Side files of labels, groups or identifiers: one on each line, a column of a table, or an array."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.cell_values import is_number
from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.labels import appended, as_text
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing, places_of
from metricknn.data.readers.containers import choose_vector, identifying_arrays
from metricknn.data.readers.contents import Dataset
from metricknn.data.readers.joins import ROW_IDS, Identifiers, identifying_columns, lines_of_rows
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.signatures import open_file
from metricknn.data.readers.source import Source
from metricknn.data.readers.stored import Arrays

if TYPE_CHECKING:
    from metricknn.data.readers.table import Table
    from metricknn.data.tables import Column

_GROUP_NAMES = ("group", "groups")


@dataclass(frozen=True, eq=False)
class Vector:
    """A value for each row of another file.

    Attributes:
        ids: The columns that may identify those rows, and ``asked`` whether the user has named one.
        unsure: Whether the first value may be a header, which only their count can tell.
    """

    file: str
    values: Any
    ids: Identifiers
    asked: bool
    unsure: bool = False

    def for_rows(self, *parts: Data) -> tuple[Any, list[str]]:
        """The values in the order of these parts' rows; and a note on how they were matched, if there was a choice."""
        has_header = self.unsure and len(self.values) == sum(map(len, parts)) + 1
        own = {name: ids[has_header:] for name, ids in self.ids.items()}
        sides = [part.join_ids if part.ids is None else {ROW_IDS: part.ids, **part.join_ids} for part in parts]
        shared = [name for name in sides[0] if name in sides[-1]]
        rows = {name: reduce(appended, [side[name] for side in sides]) for name in shared}
        lines, note = lines_of_rows(self.file, own, rows, self.asked)
        return (self.values[1:] if has_header else self.values)[lines], [note] if own else []

    def joining(self, options: ReadOptions) -> ReadOptions:
        """The options under which the other file keeps the columns that these ``ids`` may have to be matched with."""
        return replace(options, joins=True) if self.ids and not self.asked else options


def open_side_file(source: Source) -> Any:
    """A file that holds no features, as a `Table` or as named arrays. ``source.is_table`` must be given."""
    opened = open_file(source)
    if isinstance(opened, Dataset):
        raise ValueError(f"cannot take labels, groups or identifiers from {source.path}; give one on each line of text")
    return opened


def open_groups(path: FilePath, options: ReadOptions) -> Vector:
    """The groups in a file, whose labels, if it has those too, are passed over."""
    return open_vector(path, replace(options, label_column=None, task=None), _GROUP_NAMES)


def open_vector(path: FilePath, options: ReadOptions, names: Sequence[str] = LABEL_NAMES) -> Vector:
    """The file's only column or array, or those of ``label_column``, or else the one with one of these ``names``."""
    known = set(map(fold, [*LABEL_NAMES, *_GROUP_NAMES, *options.column_names]))

    def is_table(rows: list[list[str]], separator: str) -> bool:
        """A label may hold a separator, so lines are split only if all split alike and something shows a table."""
        if separator in " \t" and (_are_ids_and_values(rows, options.kind.of_numbers) or _has_row_names(rows, known)):
            return True
        numbers_below = all(is_number(cell) for row in rows[1:] for cell in row)
        if len(set(map(len, rows))) > 1 or len(rows[0]) < 2 or (separator in " |" and not numbers_below):
            return False
        numbered = len({row[0] for row in rows}) == len(rows)
        has_names = not known.isdisjoint(map(fold, rows[0])) or (numbers_below and not any(map(is_number, rows[0])))
        return bool(options.label_column) or numbered or has_names

    source = Source.of(path, replace(options, is_table=is_table, drop=(), like=None))
    table = open_side_file(source)
    if isinstance(table, dict):
        return _of_arrays(source, table, names)
    if not any(table.names) and _starts_with_header(table, known):
        table = table.below_header()
    asked = fold(source.id_column or "")
    joining = [column for column in table.columns if asked and fold(column.name) == asked]
    columns = _value_columns(table, [column for column in table.columns if column not in joining], names)
    others = [column for column in table.columns if column not in columns]
    ids = {asked: table.values(joining[0])} if joining else identifying_columns(others)
    unsure = not any(table.names) and _is_lone_first(columns[0])
    return Vector(source.name, table.labels(columns), ids, bool(joining), unsure)


def _are_ids_and_values(rows: list[list[str]], are_numbers: bool) -> bool:
    """Whether each later row is an id and a value, as Kaldi and R write them. Values repeat, or ``are_numbers``."""
    first, *below = rows
    values = {row[0]: row[1] for row in below if len(row) == 2 and re.search(r"\d", row[0])}
    repeats = len(set(values.values())) < len(values)
    return len(values) == len(below) > 8 and len(first) <= 2 and (repeats or are_numbers)


def _has_row_names(rows: list[list[str]], known: set[str]) -> bool:
    """Whether a header with a ``known`` name stands over rows that each start with a name of their own, as in R."""
    header, *below = rows
    names = {row[0] for row in below if len(row) == len(header) + 1}
    return len(names) == len(below) > 1 < len(header) and not known.isdisjoint(map(fold, header))


def _of_arrays(source: Source, arrays: Arrays, names: Sequence[str]) -> Vector:
    asked = [name for name in arrays if name and fold(name) == fold(source.id_column or "")]
    rest = {name: array for name, array in arrays.items() if name not in asked}
    chosen = [*(source.label_column or ()), *(name for name in rest if fold(name) in names), None][0]
    values = choose_vector(source, rest or arrays, chosen)
    if asked and rest:
        return Vector(source.name, values, {asked[0]: arrays[asked[0]].vector(source)}, True)
    ids = identifying_arrays(source, arrays)
    return Vector(source.name, values, {name: ids[name] for name in ids if len(ids[name]) == len(values)}, False)


def _is_lone_first(column: "Column") -> bool:
    """Whether the first cell never comes again."""
    places = column.distinct[1]
    return places[0] not in places[1:]


def _starts_with_header(table: "Table", known: set[str]) -> bool:
    columns = table.columns
    first = table.first_row
    for cell, column in zip(first, columns, strict=True):
        if ((fold(cell) in known and not cell.isdecimal()) or is_identifier(cell)) and _is_lone_first(column):
            return True
    words_over_numbers = not any(map(is_number, first)) and all(is_number(c.cell(-1)) for c in columns)
    counted = first == list(map(str, range(len(first)))) and _is_lone_first(columns[-1]) and len(first) > 2
    return not first[0] or counted or (words_over_numbers and (len(columns) > 1 or table.source.kind.of_numbers))


def _value_columns(table: "Table", columns: list["Column"], names: Sequence[str]) -> list["Column"]:
    asked = table.source.roles_in(lambda name: places_of(name, table.names)).get("labels")
    if asked and len(table.columns) > 1:
        return [table.column(name, "`label_column`") for name in asked]
    named = [column for column in columns if fold(column.name) in names]
    named = named or [column for column in columns if fold(column.name) in _GROUP_NAMES]
    others = [c for c in columns if c.name and c.kind != "index" and fold(c.name) not in LABEL_NAMES]
    headed = [column for column in others if not is_identifier(column.name)] or [c for c in others if c.repeats]
    candidates = named or headed or [c for c in columns if fold(c.name) in LABEL_NAMES] or columns
    has_outputs = table.source.kind.takes_several_columns
    # Beside other numbers, a column such as y or class may be one output of several.
    doubtful = [c for c in named if c.holds_numbers and fold(c.name) not in ("label", "labels", "target")]
    rivals = [column for column in headed if column.holds_numbers and column not in named]
    if doubtful and rivals and has_outputs:
        choices = listing(doubtful + rivals)
        raise ValueError(f"cannot tell which columns of {table.name} to use; give `label_column` some of: {choices}")
    if not candidates:
        raise ValueError(f"{table.name} holds only identifiers; add a column named {names[0]}")
    if len(candidates) == 2 and not candidates[0].repeats and not (candidates[0].holds_numbers and has_outputs):
        is_value = candidates[1].repeats or table.source.kind.of_numbers
        candidates = candidates[1:] if is_value and not named else candidates  # an id and its value
    # Two columns of whole numbers without names may be one of numbers with decimal commas.
    are_outputs = all(c.holds_numbers for c in candidates) and (headed or any(c.kind == "real" for c in candidates))
    if len(candidates) != 1 and not (are_outputs and has_outputs):
        remedy = "give `label_column` one" if names is LABEL_NAMES else "give the name group to one"
        raise ValueError(f"cannot tell which column of {table.name} to use; {remedy} of: {listing(candidates)}")
    return candidates


def read_ids(path: FilePath, known: np.ndarray, **layout: Any) -> list[Any]:
    """The ids that a file lists: one on each line, in an array, or in a table's column of ids.

    ``known`` holds the ids that it may name. Such an id is never split, nor taken for a heading.
    """
    names = set(map(as_text, known.tolist()))

    def is_table(rows: list[list[str]], separator: str) -> bool:
        return separator not in " |" and len(rows[0]) > 1 and separator.join(rows[0]) not in names

    source = Source.of(path, replace(ReadOptions(**layout), is_table=is_table, drop=()))
    table = open_side_file(source)
    if isinstance(table, dict):
        return choose_vector(source, table, source.id_column).tolist()
    if not any(table.names) and _id_places(table.first_row, names, source.id_column):
        table = table.below_header()
    columns = [table.columns[place] for place in _id_places(table.names, (), source.id_column)[:1]] or table.columns
    if len(columns) > 1 and len(columns[0].cells) > 1:
        raise ValueError(f"cannot tell which column of {table.name} holds the ids; name it with `id_column`")
    found = [value for column in columns for value in table.values(column).tolist()]
    # A ' before an id such as @ann may be ours, lest a spreadsheet run it, or the id's own.
    spellings = ((one, one.removeprefix("'"), f"'{one}") if isinstance(one, str) else (one,) for one in found)
    return [next(filter(names.__contains__, ways), ways[0]) for ways in spellings]


def _id_places(headings: Sequence[str], ids: Container[str], asked: str | None) -> list[int]:
    named = [place for place, cell in enumerate(headings) if asked and fold(cell) == fold(asked)]
    # An id such as id_17 is no heading.
    likely = [place for place, cell in enumerate(headings) if is_identifier(cell) and not any(map(str.isdigit, cell))]
    return [place for place in named or likely if headings[place] not in ids]
