"""Which column of a table holds the labels, which the identifiers, and which are features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from metricknn.data.identifiers import counters
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing, match_columns, places_of
from metricknn.data.readers.options import FileRows, ReadOptions

Kind = Literal["real", "whole", "text", "list", "index", "empty"]
_NUMBERS = ("real", "whole")


@dataclass(frozen=True)
class Column:
    """A column as its first rows show it. ``place`` counts from 0, and ``name`` is empty where there is none.

    ``kept``: the user has said that it is a feature, whatever it looks like.
    """

    place: int
    name: str
    kind: Kind
    repeats: bool = False
    kept: bool = False

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"column {self.place + 1}"


@dataclass(frozen=True)
class Roles:
    """The columns to read. ``vectors`` has those that fill a `FileRows`'s ``labels``, ``ids`` and ``groups``."""

    features: list[Column]
    vectors: dict[str, Column]
    notes: list[str]

    def table(self, file: str, features: np.ndarray, vectors: dict[str, np.ndarray], layout: ReadOptions) -> FileRows:
        """The table of these columns' values, less any column that turns out to number the rows."""
        columns, notes = self.features, self.notes
        if columns[0].kind != "list" and (layout.width is None or layout.width < len(columns)):
            found = counters(features) if layout.width is None else counters(features, least_rows=2)
            dropped = [place for place in found if not columns[place].kept]
            if dropped:
                notes = [*notes, _left_out(file, [columns[place] for place in dropped], "row numbers")]
                columns = [column for place, column in enumerate(columns) if place not in dropped]
                features = np.delete(features, dropped, axis=1)
        labels, ids, groups = (vectors.get(role) for role in ("labels", "ids", "groups"))
        kept = tuple(place for place, column in enumerate(columns) if column.kept)
        return FileRows(features, labels, ids, groups, _names(columns), tuple(notes), kept=kept)


def assign_roles(file: str, columns: list[Column], layout: ReadOptions) -> Roles:
    """Give each column its role, or list the candidates and the flag where the file leaves that open."""
    asked = {
        "labels": (layout.label_column, "--label-column"),
        "ids": (layout.id_column, "--id-column"),
        "groups": (layout.group_column, "--groups"),
    }
    if layout.group_column and layout.width is not None and not _places(columns, layout.group_column):
        del asked["groups"]  # test rows need no groups
    kept = flagged_places(file, columns, layout.keep, "--keep-column", layout)
    dropped = flagged_places(file, columns, layout.drop, "--drop-column", layout)
    columns = [replace(column, kept=column.place in kept) for column in columns]
    vectors = {role: find_column(file, columns, name, flag) for role, (name, flag) in asked.items() if name is not None}
    free = [column for column in columns if column not in vectors.values() and column.place not in dropped]
    notes: list[str] = []
    named = _named_as_labels(free, layout)
    if "labels" not in vectors and (label := _label_column(file, free, named, layout, notes)):
        vectors |= {"labels": label} if layout.labelled else {}
        free.remove(label)
    # A second column of classes would give the answer away.
    if spare := [column for column in named if column in free]:
        free = [column for column in free if column not in spare]
        notes += [_left_out(file, spare, "labels")] * (layout.width is None)
    return Roles(_feature_columns(file, free, layout, notes), vectors, notes)


def find_column(file: str, columns: Sequence[Column], name: str, flag: str) -> Column:
    """The column with this name, or else with this number: from 1 at the left, or from -1 at the right."""
    places = _places(columns, name)
    if len(places) > 1:
        numbers = listing(str(place + 1) for place in places)
        raise ValueError(f"{file} has several columns named {name!r}; give {flag} one of their numbers: {numbers}")
    if places:
        return columns[places[0]]
    names = listing(str(column) for column in columns if column.name)
    choices = f"a number from 1 to {len(columns)}" + f", or one of {names}" * any(column.name for column in columns)
    raise ValueError(f"{file} has no column {name!r}; give {flag} {choices}")


def _places(columns: Sequence[Column], name: str) -> list[int]:
    places = places_of(name, [column.name for column in columns])
    if not places and name.removeprefix("-").isdecimal() and 0 < abs(int(name)) <= len(columns):
        return [columns[int(name) - (int(name) > 0)].place]
    return places


def flagged_places(file: str, columns: list[Column], names: Sequence[str], flag: str, layout: ReadOptions) -> set[int]:
    """The places that a repeatable flag names. Test rows may lack a column that only the references had."""
    present = [name for name in names if layout.width is None or _places(columns, name)]
    return {find_column(file, columns, name, flag).place for name in present}


def _named_as_labels(columns: list[Column], layout: ReadOptions) -> list[Column]:
    names = set(LABEL_NAMES) - {fold(name) for name in layout.names or ()}
    named = [c for c in columns if fold(c.name) in names and not c.kept and c.kind != "list"]
    # A column y of fractions is a coordinate, unless it repeats and nothing else can be the labels.
    alone = len(named) == 1 and layout.labelled and layout.label_column is None
    return [c for c in named if (fold(c.name), c.kind) != ("y", "real") or (c.repeats and alone)]


def _label_column(
    file: str, columns: list[Column], named: list[Column], layout: ReadOptions, notes: list[str]
) -> Column | None:
    headed = any(column.name for column in columns)
    # Queries need no labels, but without names a column of them would be one feature too many.
    surplus = not headed and layout.width is not None and sum(c.kind in _NUMBERS for c in columns) > layout.width
    if not (layout.labelled or surplus):
        return None
    if len(named) == 1:
        return named[0]
    possible = [c for c in columns if c.kind in ("text", "whole") and not is_identifier(c.name)]
    candidates = named or [column for column in possible if column.repeats] or possible
    if not headed:
        candidates = [column for column in candidates if column.kind == "text"] or candidates
    if len(candidates) == 1 and (candidates[0].kind == "text" or (candidates[0].repeats and not headed)):
        notes.append(f"{file}: took {candidates[0]} for the labels; --label-column picks another.")
        return candidates[0]
    if not layout.labelled:
        return None
    raise ValueError(
        f"cannot tell which column of {file} holds the labels; candidates: {listing(map(str, candidates or columns))}. "
        "Give its name or number with --label-column, or a file of labels with --labels"
    )


def _feature_columns(file: str, columns: list[Column], layout: ReadOptions, notes: list[str]) -> list[Column]:
    lists = [column for column in columns if column.kind == "list"]
    if layout.names is not None and not lists and _names([c for c in columns if c.kind != "index"]):
        return [columns[place] for place in match_columns([column.name for column in columns], layout.names, file)]
    if lists or layout.features is not None:
        features = [_list_column(file, lists, layout)]
        reasons = {f"the features are the lists of {features[0]}": [c for c in columns if c not in features]}
    else:
        identifiers = [c for c in columns if c.kind == "index" or (c.kind != "real" and is_identifier(c.name))]
        identifiers = [column for column in identifiers if not column.kept]
        others = [column for column in columns if column.kind in ("text", "empty") and column not in identifiers]
        left_out = {*identifiers, *others}
        features = [column for column in columns if column not in left_out]
        reasons = {"identifiers": identifiers, "not numbers": [c for c in others if c.name or c.kind != "empty"]}
    if not features:
        raise ValueError(f"{file} has no column of numbers to use as features; check its separators and its columns")
    notes.extend(_left_out(file, found, reason) for reason, found in reasons.items() if found)
    return features


def _list_column(file: str, lists: list[Column], layout: ReadOptions) -> Column:
    asked = layout.features
    chosen = [c for c in lists if asked is None or fold(asked) in (fold(c.name), str(c.place + 1))]
    if len(chosen) != 1:
        choices = listing(map(str, lists))
        raise ValueError(
            f"cannot tell which list column of {file} holds the features; give --features one of: {choices}"
        )
    return chosen[0]


def _left_out(file: str, columns: list[Column], reason: str) -> str:
    remedy = "; --keep-column makes one a feature" * (reason in ("identifiers", "row numbers", "labels"))
    return f"{file}: left out {listing(map(str, columns))} ({reason}){remedy}."


def _names(columns: list[Column]) -> tuple[str, ...] | None:
    """The columns' names, unless they have none or only count them, as pandas does for an array."""
    numbers = [column.name for column in columns if column.kind in _NUMBERS]
    counting = numbers == [str(number) for number in range(len(numbers))]
    return None if counting or not any(numbers) else tuple(column.name for column in columns)
