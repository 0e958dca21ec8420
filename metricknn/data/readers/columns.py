"""Which column of a table holds the labels, which the identifiers, and which are features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from metricknn.data.identifiers import counters
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing, match_columns, places_of
from metricknn.data.readers.options import KEYWORDS, FileRows, ReadOptions

Kind = Literal["real", "whole", "text", "list", "index", "empty"]


@dataclass(eq=False)
class Column:
    """A column as its first rows show it. ``place`` counts from 0, and ``name`` is empty where there is none.

    ``kept``: the user has said that it is a feature, whatever it looks like.
    """

    place: int
    name: str
    kind: Kind
    repeats: bool = False
    kept: bool = False

    @property
    def holds_numbers(self) -> bool:
        return self.kind in ("real", "whole")

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"column {self.place + 1}"


class Roles(NamedTuple):
    """The columns to read. ``vectors`` has those that give the ``labels``, ``ids`` and ``groups`` of `FileRows`."""

    features: list[Column]
    vectors: dict[str, Column]
    notes: list[str]

    def table(self, file: str, features: np.ndarray, vectors: dict[str, Any], options: ReadOptions) -> FileRows:
        """The table of these columns' values, less any column that turns out to number the rows."""
        columns = self.features
        notes = self.notes
        if columns[0].kind != "list" and (options.width or 0) < len(columns):
            found = counters(features, least_rows=2) if options.width else counters(features)
            if dropped := [place for place in found if not columns[place].kept]:
                notes = notes + _left_out(file, [columns[place] for place in dropped], "row numbers")
                columns = [column for place, column in enumerate(columns) if place not in dropped]
                features = np.delete(features, dropped, axis=1)
        return FileRows(features, feature_names=_names(columns), notes=notes, kept=kept_places(columns), **vectors)


def kept_places(columns: list[Column]) -> list[int]:
    return [place for place, column in enumerate(columns) if column.kept]


def assign_roles(file: str, columns: list[Column], options: ReadOptions, notes: Sequence[str] = ()) -> Roles:
    """Give each column its role, or list the candidates and the keyword where the file leaves that open."""

    def named(names: Sequence[str], keyword: str) -> list[Column]:
        """Test rows may lack a column that only the references had."""
        return [
            find_column(file, columns, name, keyword) for name in names if not options.width or _places(columns, name)
        ]

    for column in named(options.keep, "`keep`"):
        column.kept = True
    vectors = {
        role: find_column(file, columns, name, KEYWORDS[role])
        for role, name in options.vector_names.items()
        if role != "groups" or named([name], "`groups`")
    }
    taken = [*vectors.values(), *named(options.drop, "`drop`")]
    free = [column for column in columns if column not in taken]
    notes = list(notes)
    like_labels = _named_as_labels(free, options)
    if "labels" not in vectors and (label := _label_column(file, free, like_labels, options, notes)):
        free.remove(label)
        if options.labelled:
            vectors["labels"] = label
    # A second column of classes would give the answer away.
    if not options.width:
        notes += _left_out(file, [column for column in like_labels if column in free], "labels")
    free = [column for column in free if column not in like_labels]
    return Roles(_feature_columns(file, free, options, notes), vectors, notes)


def find_column(file: str, columns: list[Column], name: str, keyword: str) -> Column:
    """The column with this name, or else with this number: from 1 at the left, or from -1 at the right."""
    places = _places(columns, name)
    if len(places) > 1:
        numbers = listing(place + 1 for place in places)
        raise ValueError(f"{file} has several columns named {name!r}; give {keyword} one of their numbers: {numbers}")
    if not places:
        names = [column for column in columns if column.name]
        choices = f", or one of {listing(names)}" if names else ""
        raise ValueError(f"{file} has no column {name!r}; give {keyword} a number from 1 to {len(columns)}{choices}")
    return columns[places[0]]


def _places(columns: list[Column], name: str) -> list[int]:
    places = places_of(name, [column.name for column in columns])
    number = int(name) if name.removeprefix("-").isdecimal() else 0
    if places or not 0 < abs(number) <= len(columns):
        return places
    return [number - 1 if number > 0 else number]


def _named_as_labels(columns: list[Column], options: ReadOptions) -> list[Column]:
    names = set(LABEL_NAMES) - set(map(fold, options.names or ()))
    named = [c for c in columns if fold(c.name) in names and not c.kept and c.kind != "list"]
    # A column y of fractions is a coordinate, unless it repeats and nothing else can be the labels.
    alone = len(named) == 1 and options.labelled and options.label_column is None
    return [c for c in named if fold(c.name) != "y" or c.kind != "real" or (c.repeats and alone)]


def _label_column(
    file: str, columns: list[Column], named: list[Column], options: ReadOptions, notes: list[str]
) -> Column | None:
    headed = any(column.name for column in columns)
    # Queries need no labels, but without names a column of them would be one feature too many.
    surplus = not headed and options.width and sum(column.holds_numbers for column in columns) > options.width
    if not (options.labelled or surplus):
        return None
    if len(named) == 1:
        return named[0]
    possible = [c for c in columns if c.kind in ("text", "whole") and not is_identifier(c.name)]
    candidates = named or [column for column in possible if column.repeats] or possible
    if not headed:
        candidates = [column for column in candidates if column.kind == "text"] or candidates
    match candidates:
        case [only] if only.kind == "text" or (only.repeats and not headed):
            notes.append(f"{file}: took {only} for the labels; `label_column` picks another.")
            return only
    if options.labelled:
        raise ValueError(
            f"cannot tell which column of {file} holds the labels; candidates: {listing(candidates or columns)}. "
            "Give its name or number with `label_column`, or a file of labels with `labels`"
        )
    return None


def _feature_columns(file: str, columns: list[Column], options: ReadOptions, notes: list[str]) -> list[Column]:
    lists = [column for column in columns if column.kind == "list"]
    if options.names and not lists and _names([column for column in columns if column.kind != "index"]):
        return [columns[place] for place in match_columns([column.name for column in columns], options.names, file)]
    if lists or options.features:
        asked = options.features
        chosen = [c for c in lists if not asked or fold(asked) in (fold(c.name), str(c.place + 1))]
        if len(chosen) != 1:
            raise ValueError(
                f"cannot tell which list column of {file} holds the features; give `features` one of: {listing(lists)}"
            )
        notes += _left_out(file, [c for c in columns if c not in chosen], f"the features are the lists of {chosen[0]}")
        return chosen
    identifiers = [
        c for c in columns if not c.kept and (c.kind == "index" or (c.kind != "real" and is_identifier(c.name)))
    ]
    rest = [column for column in columns if column not in identifiers]
    notes += _left_out(file, identifiers, "identifiers")
    notes += _left_out(file, [c for c in rest if c.kind == "text" or (c.kind == "empty" and c.name)], "not numbers")
    features = [column for column in rest if column.kind not in ("text", "empty")]
    if not features:
        raise ValueError(f"{file} has no column of numbers to use as features; check its separators and its columns")
    return features


def _left_out(file: str, columns: list[Column], reason: str) -> list[str]:
    remedy = "; `keep` makes one a feature" if reason in ("identifiers", "row numbers", "labels") else ""
    return [f"{file}: left out {listing(columns)} ({reason}){remedy}."] if columns else []


def _names(columns: list[Column]) -> tuple[str, ...] | None:
    """The columns' names, unless they have none or only count them, as pandas does for an array."""
    names = [column.name for column in columns if column.holds_numbers]
    counting = names == list(map(str, range(len(names))))
    return None if counting or not any(names) else tuple(column.name for column in columns)
