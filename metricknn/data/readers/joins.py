"""Which line of a file of labels or groups belongs to which row: by identifiers where both files have them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metricknn.data.cell_values import in_one_spelling
from metricknn.data.labels import as_text
from metricknn.data.names import fold, listing

if TYPE_CHECKING:
    from metricknn.data.tables import Column

Identifiers = Mapping[str, np.ndarray]
"""The columns that may identify a file's rows, by their folded names. That of an index is empty."""

ROW_IDS = "the rows' ids"
"""The name, among `Identifiers`, of the ids that the rows go by."""

_SUFFIX = r"\.[a-zA-Z]\w{1,3}$"
_SHORTENINGS = [re.compile(surplus) for surplus in (f"^.*/(?=.*/)|{_SUFFIX}", "^.*/", r"^0+(?=\d+$)")]


def identifying_columns(columns: "list[Column]") -> Identifiers:
    """Those of a table's columns whose text or whole numbers seldom repeat. Of several without names, the first."""
    possible = [column for column in columns if column.kind in ("text", "whole", "index") and not column.recurs]
    return {fold(column.name): column.as_ids() for column in reversed(possible)}


def id_key(cell: Any) -> str:
    """An identifier's text, in which a date has one spelling. A whole number loses the decimals that NumPy gives it."""
    text = in_one_spelling(cell if type(cell) is str else as_text(cell))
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
        return np.fromiter(map(float, self.cells if all(map(str.isdecimal, self.cells)) else ()), float)

    @property
    def is_dense(self) -> bool:
        """Whether they are numbers that fill much of their range, so that other numbers meet them by chance."""
        return len(self.numbers) > 0 and np.ptp(self.numbers) < 2 * len(self.ids)

    @property
    def counts_lines(self) -> bool:
        return 2 * np.sum(np.diff(self.numbers) == 1) > len(self.ids)

    @property
    def has_paths(self) -> bool:
        return bool(re.search(_SUFFIX, as_text(self.ids[0])))

    @property
    def is_named_id(self) -> bool:
        return self.name.endswith(("id", "ids"))

    @property
    def stem(self) -> str:
        """What it identifies, such as ``sample`` for ``sample_id``; nothing if it does not say."""
        return "" if self.name == ROW_IDS else re.sub(r"[\W_]*ids?$", "", self.name)


class _Agreement(NamedTuple):
    """How well two columns agree. The greater wins.

    Attributes:
        evidence: 0 if it may be chance; 1 for small numbers under two names; 2 for line numbers that both files name
            as one id; 3 for any other.
        share: Of the rows, those that both columns list.
        is_namesake: Whether they have one name.
    """

    evidence: int = 0
    share: float = 0
    is_namesake: bool = False


def lines_of_rows(file: str, own: Identifiers, rows: Identifiers, asked: bool) -> tuple[Any, str]:
    """What picks each row's value from a side ``file`` that has its ``own`` identifiers, and a note on that.

    If the user has ``asked`` for those, they must hold the rows' ids. Otherwise the columns that agree best are taken.
    """
    asked = asked and ROW_IDS in rows
    rows = {ROW_IDS: rows[ROW_IDS]} if asked else rows
    sides = [list(starmap(_Key, side.items())) for side in (own, rows)]
    agreement, ours, theirs = _best_pair(*sides)
    if agreement < _Agreement(3, 1) and any(key.has_paths for key in chain(*sides)):
        agreement, ours, theirs = _best_pair(*map(_with_short_paths, sides))
    if not (ours and theirs and (asked or agreement.evidence)):
        _refuse_namesakes(file, *sides)
        return slice(None), f"{file} is matched to the rows line by line."
    places = ours.places
    note = f"{file} is joined to the rows by its {repr(ours.name) if ours.name else 'unnamed column'}."
    moved = (one != other and one in places for one, other in zip(theirs.cells, ours.cells, strict=True))
    if len(ours.ids) == len(theirs.ids) and not (asked or any(moved)):
        return slice(None), note
    if missing := [repr(key) for key in theirs.cells if key not in places]:
        remedy = "mend their spelling" if asked else "mend their spelling, or delete that column to match line by line"
        raise ValueError(f"{file} has no row for the identifiers {listing(missing)}; add them, or {remedy}")
    if len(places) < len(ours.ids):
        raise ValueError(f"{file} has an identifier twice, so its rows cannot be matched; make them distinct")
    if not (ours.name and theirs.name) and ours.counts_lines != theirs.counts_lines:
        raise ValueError(
            f"{file} and the rows have one index in two orders, but one may only count lines; "
            "to join by it give both columns one name, or else save the files without them"
        )
    if agreement.evidence == 1 and not asked and ours.name and theirs.name and ours.stem != theirs.stem:
        raise ValueError(
            f"{file}'s {ours.name!r} and the rows' {theirs.name!r} hold the same numbers in two orders, perhaps by "
            "chance; to join by them give both one name, or else delete one to match line by line"
        )
    return [places[key] for key in theirs.cells], note


def _refuse_namesakes(file: str, own: list[_Key], rows: list[_Key]) -> None:
    """Two columns of text or of ids with one name were meant to agree, unless one only counts the lines."""
    for ours, theirs in product(own, rows):
        if not ours.name or ours.name != theirs.name or ours.counts_lines or theirs.counts_lines:
            continue
        differing = next((pair for pair in zip(ours.cells, theirs.cells, strict=False) if pair[0] != pair[1]), None)
        if differing and (ours.is_named_id or not (len(ours.numbers) and len(theirs.numbers))):
            raise ValueError(
                f"{file} and the rows both have identifiers named {ours.name!r}, but they differ, as "
                f"{differing[0][:40]!r} and {differing[1][:40]!r} do; mend their spelling, or delete that column to "
                "match line by line"
            )


def _with_short_paths(keys: list[_Key]) -> Iterator[_Key]:
    """Each column; and one of paths also without suffixes and outer folders, then any folder, then leading zeros."""
    for key in keys:
        yield key
        ids = key.ids
        for surplus in _SHORTENINGS if key.has_paths else ():
            ids = np.array([surplus.sub("", as_text(path).replace("\\", "/")) for path in ids], object)
            yield _Key(key.name, ids)


def _best_pair(own: Iterable[_Key], rows: Iterable[_Key]) -> tuple[_Agreement, _Key | None, _Key | None]:
    pairs = ((_agreement(*pair), *pair) for pair in product(own, rows))
    return max(pairs, key=lambda pair: pair[0], default=(_Agreement(), None, None))


def _agreement(ours: _Key, theirs: _Key) -> _Agreement:
    """How well a side file's column agrees with one of the rows'."""
    if np.mean([id_key(cell) in ours.places for cell in theirs.ids[:: len(theirs.ids) // 99 + 1]]) < 0.25:
        return _Agreement()  # a sample rules out most columns
    share = len(ours.places.keys() & theirs.cells) / len(theirs.ids)
    is_namesake = ours.name == theirs.name != ""
    are_as_long = len(ours.ids) == len(theirs.ids)
    is_exact = share == 1 and are_as_long
    if share <= (0.9 if are_as_long and not is_namesake else 0.5):
        evidence = 0
    elif are_as_long and ours.counts_lines and theirs.counts_lines and (ours.cells == theirs.cells or not is_exact):
        evidence = 2 * (is_exact and is_namesake and ours.is_named_id)
    elif is_namesake or not ours.is_dense:
        evidence = 3
    elif ours.is_named_id and theirs.is_named_id:
        evidence = 1
    else:  # any two columns that number the rows, as ranks and line numbers do, hold the same values
        evidence = is_exact and (ours.name == theirs.name or (theirs.is_named_id and not ours.counts_lines))
    return _Agreement(evidence, share, is_namesake)
