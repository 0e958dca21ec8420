"""Which line of a file of labels or groups belongs to which row: by identifiers where both files have them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.labels import as_text
from metricknn.data.names import fold, listing

if TYPE_CHECKING:
    from metricknn.data.tables import Column

Identifiers = Mapping[str, np.ndarray]
"""The columns that may identify a file's rows, by their folded names. That of an index is empty."""

ROW_IDS = "the rows' ids"
"""The name, among `Identifiers`, of the ids that the rows go by."""


def identifying_columns(columns: "list[Column]") -> Identifiers:
    """Those of a table's columns whose text or whole numbers seldom repeat. Of several without names, the first."""
    possible = [column for column in columns if column.kind in ("text", "whole", "index") and not column.recurs]
    return {fold(column.name): column.values() for column in reversed(possible)}


def id_key(cell: Any) -> str:
    """An identifier's text. A whole number that was saved as a float, as NumPy saves them, loses its decimals."""
    text = as_text(cell)
    try:
        return str(int(float(text))) if "." in text and float(text).is_integer() else text
    except ValueError:
        return text


def places_by_id(ids: np.ndarray | None) -> dict[str, int]:
    """Each row's number by its `id_key`. Rows without identifiers give none."""
    return {} if ids is None else {id_key(name): place for place, name in enumerate(ids.tolist())}


@dataclass
class _Key:
    """One of a file's `Identifiers`."""

    name: str
    ids: np.ndarray

    @cached_property
    def cells(self) -> list[str]:
        return list(map(id_key, self.ids.tolist()))

    @cached_property
    def places(self) -> dict[str, int]:
        return {cell: place for place, cell in enumerate(self.cells)}

    @cached_property
    def numbers(self) -> np.ndarray:
        """The cells as numbers; none if any is text."""
        return np.array(self.cells if all(map(str.isdecimal, self.cells)) else [], float)

    @property
    def counts_lines(self) -> bool:
        return 2 * np.sum(np.diff(self.numbers) == 1) > len(self.ids)

    @property
    def is_named_id(self) -> bool:
        return self.name.endswith(("id", "ids"))


def lines_of_rows(file: str, own: Identifiers, rows: Identifiers, asked: bool) -> tuple[Any, str]:
    """What picks each row's value from a side ``file`` that has its ``own`` identifiers, and a note on that.

    If the user has ``asked`` for those, they must hold the rows' ids. Otherwise the columns that agree best are taken.
    """
    asked = asked and ROW_IDS in rows
    rows = {ROW_IDS: rows[ROW_IDS]} if asked else rows
    pairs = [(_agreement(*pair), *pair) for pair in product(_keys(own), _keys(rows))]
    agreement, ours, theirs = max(pairs, key=lambda pair: pair[0], default=(0, None, None))
    if not (ours and theirs and (asked or agreement > 0.5)):
        return slice(None), f"{file} is matched to the rows line by line."
    places = ours.places
    note = f"{file} is joined to the rows by its {repr(ours.name) if ours.name else 'unnamed column'}."
    moved = (one != other and one in places for one, other in zip(theirs.cells, ours.cells, strict=True))
    if len(ours.ids) == len(theirs.ids) and not (asked or any(moved)):
        return slice(None), note
    if missing := [repr(key) for key in theirs.cells if key not in places]:
        raise ValueError(f"{file} has no row for the identifiers {listing(missing)}; add them, or mend their spelling")
    if len(places) < len(ours.ids):
        raise ValueError(f"{file} has an identifier twice, so its rows cannot be matched; make them distinct")
    if not (ours.name or theirs.name) and ours.counts_lines != theirs.counts_lines:
        raise ValueError(
            f"{file} and the rows have one index in two orders, but one may only count lines; "
            "to join by it give both columns one name, or else save the files without them"
        )
    return [places[key] for key in theirs.cells], note


def _keys(identifiers: Identifiers) -> Iterator[_Key]:
    """Each column; and one of files' names also without their folders and suffixes, and then leading zeros."""
    for name, ids in identifiers.items():
        yield _Key(name, ids)
        if re.search(r"\.[a-z]\w{1,3}$", as_text(ids[0]), re.I):
            stems = [PureWindowsPath(as_text(path)).stem for path in ids]
            yield _Key(name, np.array(stems, object))
            yield _Key(name, np.array([re.sub(r"^0+(?=\d+$)", "", stem) for stem in stems], object))


def _agreement(ours: _Key, theirs: _Key) -> float:
    """The share of the rows that a side file's column and one of the rows' both list; 0 if that may be chance."""
    if np.mean([id_key(cell) in ours.places for cell in theirs.ids[:: len(theirs.ids) // 99 + 1]]) < 0.25:
        return 0  # a sample rules out most columns
    share = len(ours.places.keys() & theirs.cells) / len(theirs.ids)
    are_as_long = len(ours.ids) == len(theirs.ids)
    is_exact = share == 1 and are_as_long
    if are_as_long and ours.counts_lines and theirs.counts_lines:
        return is_exact * (0.1 if ours.cells == theirs.cells else 1)  # line numbers must not outdo true ids
    if ours.name == theirs.name != "" or (ours.is_named_id and theirs.is_named_id) or not len(theirs.numbers):
        return share
    # Any two columns that number the rows, as ranks and line numbers do, hold the same values.
    is_telling = theirs.is_named_id or np.ptp(theirs.numbers) >= len(theirs.ids)
    return is_exact and (ours.name == theirs.name or (is_telling and not ours.counts_lines))
