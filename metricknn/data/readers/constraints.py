"""Pairs and triplets, in a file or a frame. They name the rows of other data by number or by identifier."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metricknn.data.arrays import column_names, to_numpy
from metricknn.data.files import FilePath
from metricknn.data.labels import as_text
from metricknn.data.names import fold, listing
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.vectors import open_side_file

if TYPE_CHECKING:
    from metricknn.data.readers.table import Table

_ALIKE = ("1", "true", "yes", "similar", "same", "alike")
_UNLIKE = ("0", "-1", "false", "no", "dissimilar", "different", "unlike")
_LAYOUTS = {2: "two rows, and perhaps whether they are alike", 3: "an anchor, a nearer and a farther row"}
# For pairs and for triplets: the place of a column whose name has one of these words.
_WORDS = {
    2: {2: "similar|same|alike|label|match|duplicate|target|y"},
    3: {2: "farther|far|negatives?|neg|dissimilar", 1: "nearer|near|positives?|pos|similar", 0: "anchor|query"},
}


class ConstraintFile(NamedTuple):
    """Row numbers shaped (m, 2) or (m, 3); whether each pair is alike, if the file says; and how it was read."""

    members: np.ndarray
    similar: np.ndarray | None
    summary: str


def constraint_members(given: Any, arity: int) -> np.ndarray:
    """Pairs or triplets as an array, with a frame's columns in the order that their names give."""
    members = to_numpy(given)
    names = column_names(given)
    return members[:, _order(names, arity)] if names and len(names) == arity == 3 else members


def read_constraints(
    path: FilePath, arity: int, count: int, ids: np.ndarray | None, encoding: str = "utf-8"
) -> ConstraintFile:
    """Pairs (``arity`` 2) or triplets (3) among ``count`` rows, which may have ``ids``."""
    kind = "pairs" if arity == 2 else "triplets"
    table = open_side_file(path, ReadOptions(encoding=encoding), lambda rows, mark: len(rows[0]) > 1 and mark != "|")
    if isinstance(table, dict):
        raise ValueError(f"{path} is not a table; save the {kind} as CSV, one on each line")
    places = {} if ids is None else {_key(as_text(name)): place for place, name in enumerate(ids.tolist())}
    if not any(table.names) and _is_header([_key(column.cell(0)) for column in table.columns], arity, places):
        table = table.below_header()
    columns = [c for c in table.columns if (c.name or not any(table.names)) and c.kind != "index"]
    if not len(table.columns[0].cells):
        raise ValueError(f"{table.name} holds no {kind}; give one on each line")
    if not arity <= len(columns) <= 3:
        raise ValueError(f"{table.name} has {len(columns)} columns; each line must name {_LAYOUTS[arity]}")
    keys = [[_key(as_text(cell)) for cell in table.values(column).tolist()] for column in columns]
    if len(columns) == 3:
        keys = [keys[place] for place in _order([column.name for column in columns], arity)]
    if len(keys) > arity and _are_verdicts(keys[0]) and not _are_verdicts(keys[2]) and _names_a_row(keys[2][0], places):
        keys = [*keys[1:], keys[0]]
    by_id = any(key in places for column in keys[:arity] for key in column)
    if by_id and len(places) < count:
        raise ValueError(f"some rows share an identifier, so {table.name} cannot name them; make them distinct")
    members = np.array(
        [[places.get(key, -1) if by_id else _number(key) for key in column] for column in keys[:arity]]
    ).T
    for row, place in np.argwhere((members < 0) | (members >= count))[:1]:
        fault = f"the rows are numbered 0 to {count - 1}; count from 0, or name the data's identifiers with `id_column`"
        if by_id:
            fault = "no row has that identifier; mend it, or for row numbers leave the identifiers out with `drop`"
        raise ValueError(f"{table.row_name(row)} of {table.name} names {keys[place][row]!r}, but {fault}")
    summary = f"{table.name}: {len(members):,} {kind}, by {'identifier' if by_id else 'row number from 0'}"
    if len(keys) == arity:
        return ConstraintFile(members, None, summary)
    similar = _are_alike(table, keys[2])
    return ConstraintFile(members, similar, f"{summary}; {similar.sum():,} are alike")


def _key(text: str) -> str:
    """A cell's text. A whole number that was saved as a float, as NumPy saves them, loses its decimals."""
    try:
        return str(int(float(text))) if "." in text and float(text).is_integer() else text
    except ValueError:
        return text


def _number(key: str) -> int:
    """The row number, or -1 if it is none."""
    return int(key) if key.isdecimal() and len(key) < 18 else -1


def _is_header(keys: list[str], arity: int, places: dict[str, int]) -> bool:
    """Whether a first row names no row, or is what pandas writes for columns without names."""
    if not keys[0] or (arity == 2 and keys == ["0", "1", "2"]):
        return True
    return not any(_names_a_row(key, places) for key in keys)


def _names_a_row(key: str, places: dict[str, int]) -> bool:
    return key in places or _number(key) >= 0


def _order(names: Sequence[str], arity: int) -> list[int]:
    """The places of three columns, with those of a known name where they belong and the others as they come."""
    words = [re.findall(r"[a-z]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))) for name in names]
    known: dict[int, int] = {}
    for role, pattern in _WORDS[arity].items():
        found = [place for place in range(3) if any(re.fullmatch(pattern, word) for word in words[place])]
        found = [place for place in found if place not in known.values()]
        if len(found) == 1:
            known[role] = found[0]
        elif found and arity == 3:
            raise ValueError(
                f"cannot tell apart the columns {listing(map(repr, names))}; name them anchor, positive, negative"
            )
    others = (place for place in range(3) if place not in known.values())
    return [known[role] if role in known else next(others) for role in range(3)]


def _are_verdicts(keys: list[str]) -> bool:
    return {key.lower() for key in keys} <= {*_ALIKE, *_UNLIKE}


def _are_alike(table: "Table", keys: list[str]) -> np.ndarray:
    for row, key in enumerate(keys):
        if not _are_verdicts([key]):
            raise ValueError(
                f"{table.row_name(row)} of {table.name} has {key!r} for whether the pair is alike; write 1 or 0"
            )
    return np.array([key.lower() in _ALIKE for key in keys])
