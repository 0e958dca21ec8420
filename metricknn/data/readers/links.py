"""Pairs, triplets and relevance judgements. They name the rows of other data by number or by identifier."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metricknn.data.arrays import column_names, to_numpy
from metricknn.data.cell_values import is_number
from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.names import listing
from metricknn.data.readers.contents import snake_case
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.source import Source
from metricknn.data.readers.stored import Arrays
from metricknn.data.readers.vectors import id_key, open_side_file, places_by_id

if TYPE_CHECKING:
    from metricknn.data.readers.table import Table
    from metricknn.data.tables import Column

_ALIKE = ("1", "true", "yes", "similar", "same", "alike")
_UNLIKE = ("0", "-1", "false", "no", "dissimilar", "different", "unlike")
_LAYOUTS = {2: "two rows, and perhaps whether they are alike", 3: "an anchor, a nearer and a farther row"}
# For pairs and for triplets: the place of a column whose name has one of these words.
_WORDS = {
    2: {2: "similar|same|alike|label|match|duplicate|target|y"},
    3: {2: "farther|far|negatives?|neg|dissimilar", 1: "nearer|near|positives?|pos|similar", 0: "anchor|query"},
}
_JUDGEMENT = "a query, a reference and perhaps a grade"
_JUDGEMENT_ROLES = ("quer|qid|topic|question", "doc|corpus|ref|passage|pid", "grade|score|rel|label")
"""What the names of a query's, a reference's and a grade's column contain."""


class ConstraintFile(NamedTuple):
    """Row numbers shaped (m, 2) or (m, 3); whether each pair is alike, if the file says; and how it was read."""

    members: np.ndarray
    similar: np.ndarray | None
    summary: str


def constraint_members(given: Any, arity: int) -> np.ndarray:
    """Pairs or triplets as an array, with a frame's columns in the order that their names give."""
    members = to_numpy(given)
    names = column_names(given)
    return members[:, _constraint_order(names, arity)] if names and len(names) == arity == 3 else members


def read_constraints(
    path: FilePath, arity: int, count: int, ids: np.ndarray | None, encoding: str = "utf-8"
) -> ConstraintFile:
    """Pairs (``arity`` 2) or triplets (3) among ``count`` rows, which may have ``ids``."""
    kind = "pairs" if arity == 2 else "triplets"
    places = places_by_id(ids)

    def names_a_row(key: str) -> bool:
        return key in places or key.isdecimal()

    def is_header(first: list[str]) -> bool:  # pandas counts columns that have no names
        return (arity == 2 and first == ["0", "1", "2"]) or not any(map(names_a_row, first))

    table = _open_table(path, encoding, kind, is_header)
    columns = [column for column in table.columns if column.kind != "index"]
    keys = [_keys(table, column) for column in columns]
    if not arity <= len(keys) <= 3:
        raise ValueError(f"{table.name} has {len(keys)} columns; each line must name {_LAYOUTS[arity]}")
    if len(keys) == 3:
        keys = [keys[place] for place in _constraint_order([column.name for column in columns], arity)]
    verdicts = [all(map(_is_verdict, column)) for column in keys]
    if len(keys) > arity and verdicts[0] and not verdicts[2] and names_a_row(keys[2][0]):
        keys = [*keys[1:], keys[0]]
    if not any(key in places for column in keys[:arity] for key in column):
        places = {}
    members = np.column_stack([_row_numbers(table, column, places, count) for column in keys[:arity]])
    summary = f"{table.name}: {len(members):,} {kind}, by {'identifier' if places else 'row number from 0'}"
    if len(keys) == arity:
        return ConstraintFile(members, None, summary)
    _require(table, keys[2], map(_is_verdict, keys[2]), "has {!r} for whether the pair is alike; write 1 or 0")
    similar = np.isin(np.char.lower(keys[2]), _ALIKE)
    return ConstraintFile(members, similar, f"{summary}; {similar.sum():,} are alike")


def _constraint_order(names: Sequence[str], arity: int) -> list[int]:
    """The places of three columns, with those of a known name where they belong and the others as they come."""
    others = [0, 1, 2]
    known = {}
    for role, words in _WORDS[arity].items():
        found = [place for place in others if re.search(f"(?<![a-z])({words})(?![a-z])", snake_case(names[place]))]
        if len(found) == 1:
            known[role] = found[0]
            others.remove(found[0])
        elif found and arity == 3:
            raise ValueError(
                f"cannot tell apart the columns {listing(map(repr, names))}; name them anchor, positive, negative"
            )
    return [known[role] if role in known else others.pop(0) for role in range(3)]


def _is_verdict(key: str) -> bool:
    return key.lower() in _ALIKE + _UNLIKE


def read_judgements(given: Any, queries: Data, references: Data) -> tuple[np.ndarray, np.ndarray]:
    """Distinct pairs of a query's and a reference's number, shaped (m, 2) and rising, and the grade of each.

    They are given as an array or a frame of numbers, or as a file such as TREC's or BEIR's "qrels". A file names the
    rows of each side by their ids, or by their numbers from 0 if they have none.
    """
    table = _read_qrels(given, queries, references) if isinstance(given, str | os.PathLike) else to_numpy(given)
    if titles := column_names(given):
        table = table[:, _judgement_order(titles)]
    if table.ndim != 2 or table.shape[1] not in (2, 3) or not len(table):
        raise ValueError(f"each line of `relevant` must hold {_JUDGEMENT}, but its shape is {table.shape}")
    if table.dtype.kind not in "iuf" or not np.isfinite(table).all() or (table[:, :2] % 1).any():
        raise ValueError("`relevant` must hold whole row numbers, counted from 0, and finite grades")
    for numbers, rows, side in zip(table.T, (queries, references), ("query", "reference"), strict=False):
        for number in numbers[(numbers < 0) | (numbers >= len(rows))][:1]:
            raise ValueError(f"`relevant` names {side} {number:.0f}, but they are numbered 0 to {len(rows) - 1}")
    table = np.unique(np.c_[table, np.ones(len(table))][:, :3], axis=0)
    pairs = table[:, :2].astype(np.int64)
    for query, reference in pairs[1:][(pairs[1:] == pairs[:-1]).all(axis=1)][:1]:
        names = f"query {queries.row_names[query]} and reference {references.row_names[reference]}"
        raise ValueError(f"`relevant` has two grades for {names}; keep one")
    if table[:, 2].max() <= 0:
        raise ValueError("no grade in `relevant` is above 0, so there is nothing to retrieve")
    return pairs, table[:, 2]


def _read_qrels(path: FilePath, queries: Data, references: Data) -> np.ndarray:
    query_places, reference_places = places_by_id(queries.ids), places_by_id(references.ids)

    def is_header(first: list[str]) -> bool:
        names_a_row = first[0] in query_places or first[0].isdecimal() or reference_places.keys() & first[1:]
        return not (names_a_row or is_number(first[-1]))

    table = _open_table(path, "utf-8", "judgements", is_header)
    order = _judgement_order(table.names)
    if len(order) not in (2, 3):
        raise ValueError(f"{table.name} has {len(table.columns)} columns, but each line must hold {_JUDGEMENT}")
    asking, judged, *grades = (_keys(table, table.columns[place]) for place in order)
    for cells in grades:
        _require(table, cells, map(is_number, cells), "has {!r} for a grade; write a number")
    # A file may judge more queries than are given.
    is_stranger = np.array([bool(query_places) and key not in query_places for key in asking])
    if is_stranger.all():
        raise ValueError(f"{table.name} judges none of the queries; check that both write their identifiers alike")
    if strangers := set(compress(asking, is_stranger)):
        message = f"{len(strangers):,} queries of {table.name}, such as {min(strangers)!r}, were not given"
        warnings.warn(f"{message}, and are left out", stacklevel=4)
    query_numbers = _row_numbers(table, asking, query_places, len(queries), "the query ", is_stranger)
    reference_numbers = _row_numbers(table, judged, reference_places, len(references), "the reference ", is_stranger)
    return np.array([query_numbers, reference_numbers, *grades], float).T[~is_stranger]


def _judgement_order(names: Sequence[str]) -> list[int]:
    """The places of the query, the reference and any grade, by their columns' names or else by their order."""
    places = range(len(names))
    query, reference, grade = ([at for at in places if re.search(role, names[at], re.I)] for role in _JUDGEMENT_ROLES)
    if len(query) == len(reference) == 1 and query != reference:
        others = [place for place in places if place not in query + reference]
        return query + reference + ([place for place in others if place in grade] or others)
    return [0, 2, 3] if len(names) == 4 else list(places)  # TREC's second column is unused


def _open_table(path: FilePath, encoding: str, kind: str, is_header: Callable[[list[str]], bool]) -> "Table":
    """A file of links of this ``kind``. ``is_header`` judges the first row of a text."""
    options = ReadOptions(encoding=encoding, is_table=lambda rows, separator: len(rows[0]) > 1 and separator != "|")
    source = Source.of(path, options)
    table = open_side_file(source)
    if isinstance(table, dict):
        table = _side_by_side(source, table, kind)
    elif not any(table.names) and (not table.first_row[0] or is_header(list(map(id_key, table.first_row)))):
        table = table.below_header()
    if not len(table.columns[0].cells):
        raise ValueError(f"{table.name} holds no {kind}; give one on each line")
    if any(table.names):  # pandas' index has no name
        table.columns = [column for column in table.columns if column.name]
    return table


def _side_by_side(source: Source, arrays: Arrays, kind: str) -> "Table":
    """All of a file's arrays as one table, so that none is passed over. A vector's column takes its name."""
    from metricknn.data.readers.table import Table
    from metricknn.data.tables import columns_of

    shapes = [array.shape for array in arrays.values()]
    if len({shape[:1] for shape in shapes}) != 1 or any(len(shape) not in (1, 2) for shape in shapes):
        raise ValueError(f"{source.name} has arrays shaped {listing(shapes)}; save only the {kind}, one a row")
    columns: list[Column] = []
    for name, array in arrays.items():
        for column in columns_of(np.c_[array.whole(source)]):
            column.name = name if array.shape[1:] in ((), (1,)) else str(len(columns))
            columns.append(column)
    columns.sort(key=lambda column: not column.name.isdecimal())  # a matrix of rows comes before a vector about them
    return Table(source, columns)


def _keys(table: "Table", column: "Column") -> list[str]:
    return list(map(id_key, table.values(column).tolist()))


def _row_numbers(
    table: "Table",
    keys: list[str],
    places: dict[str, int],
    count: int,
    side: str = "",
    spared: np.ndarray | bool = False,
) -> np.ndarray:
    """Which of ``count`` rows each key names: by the ``places`` of their ids or, if there are none, by number.

    A key that names no row is refused unless the mask ``spared`` marks it. Errors put ``side`` before it.
    """
    if 0 < len(places) < count:
        raise ValueError(f"some rows share an identifier, so {table.name} cannot name them; make them distinct")
    if places:
        numbers = np.array([places.get(key, -1) for key in keys])
        fault = "no row has that identifier; mend it, or for row numbers leave the identifiers out with `drop`"
    else:
        numbers = np.array([int(key) if key.isdecimal() and len(key) < 18 else -1 for key in keys])
        fault = f"{'they' if side else 'the rows'} are numbered 0 to {count - 1}; "
        fault += "count from 0, or name their identifiers with `id_column`"
    _require(table, keys, (numbers >= 0) & (numbers < count) | spared, f"names {side}{{!r}}, but {fault}")
    return numbers


def _require(table: "Table", keys: list[str], are_valid: Iterable[Any], fault: str) -> None:
    """Refuse the first key that is not valid. It takes the place of ``{!r}`` in the ``fault``."""
    for row, is_valid in enumerate(are_valid):
        if not is_valid:
            raise ValueError(f"{table.row_name(row)} of {table.name} {fault.format(keys[row])}")
