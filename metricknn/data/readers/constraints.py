"""Pairs and triplets, from a file or a frame."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.arrays import column_names, to_numpy
from metricknn.data.files import FilePath
from metricknn.data.names import listing
from metricknn.data.readers.contents import snake_case
from metricknn.data.readers.joins import places_by_id
from metricknn.data.readers.links import cell_keys, open_table, require_valid, row_numbers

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

    table = open_table(path, encoding, kind, is_header)
    columns = [column for column in table.columns if column.kind != "index"]
    keys = [cell_keys(table, column) for column in columns]
    if not arity <= len(keys) <= 3:
        raise ValueError(f"{table.name} has {len(keys)} columns; each line must name {_LAYOUTS[arity]}")
    if len(keys) == 3:
        keys = [keys[place] for place in _constraint_order([column.name for column in columns], arity)]
    verdicts = [all(map(_is_verdict, column)) for column in keys]
    if len(keys) > arity and verdicts[0] and not verdicts[2] and names_a_row(keys[2][0]):
        keys = [*keys[1:], keys[0]]
    if not any(key in places for column in keys[:arity] for key in column):
        places = {}
    members = np.column_stack([row_numbers(table, column, places, count) for column in keys[:arity]])
    summary = f"{table.name}: {len(members):,} {kind}, by {'identifier' if places else 'row number from 0'}"
    if len(keys) == arity:
        return ConstraintFile(members, None, summary)
    require_valid(table, keys[2], map(_is_verdict, keys[2]), "has {!r} for whether the pair is alike; write 1 or 0")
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
