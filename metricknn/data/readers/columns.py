"""Which column of a table holds the labels, which the identifiers, and which are features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from metricknn.data.identifiers import counters
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing, match_columns, places_of
from metricknn.data.readers.embeddings import has_embedding_name
from metricknn.data.readers.options import KEYWORDS, FileRows, ReadOptions
from metricknn.data.tables import WIDEST_TABLE, are_categories

Kind = Literal["real", "whole", "text", "list", "probable", "index", "empty"]
"""``probable`` is for cells that look like embeddings without being plain lists."""

_FEWEST_SURE_FEATURES = 16
_REMEDIES = {
    **dict.fromkeys(("identifiers", "row numbers", "labels"), "; `keep` makes one a feature"),
    "text": "; `categorical=True` encodes such columns",
}


@dataclass(eq=False)
class Column:
    """A column as its first rows show it. ``place`` counts from 0, and ``name`` is empty where there is none.

    Attributes:
        repeats: Whether any of its values recurs; ``categories`` is whether most do.
        kept: The user has said that it is a feature, whatever it looks like.
        usual_label: Its format keeps the labels here; ``usual_id`` says the same of the identifiers.
    """

    place: int
    name: str
    kind: Kind
    repeats: bool = False
    categories: bool = False
    kept: bool = False
    usual_label: bool = False
    usual_id: bool = False

    @classmethod
    def of(cls, place: int, name: str, kind: Kind, cells: list[Any]) -> "Column":
        """The column whose first cells, blanks aside, are these."""
        return cls(place, name, kind, len(set(cells)) < len(cells), are_categories(cells))

    @property
    def holds_numbers(self) -> bool:
        return self.kind in ("real", "whole")

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"column {self.place + 1}"


class Roles(NamedTuple):
    """The columns to read. ``vectors`` has those that give the ``labels``, ``ids`` and ``groups`` of `FileRows`.

    ``outputs`` takes the place of ``vectors["labels"]`` where the labels are numbers, in one column or several.
    """

    features: list[Column]
    vectors: dict[str, Column]
    outputs: list[Column]
    notes: list[str]

    def table(self, file: str, features: Any, vectors: dict[str, Any], options: ReadOptions) -> FileRows:
        """The table of these columns' values, less any column that turns out to number the rows."""
        columns = self.features
        notes = self.notes
        if columns[0].kind != "list" and (options.width or 0) < len(columns):
            found = counters(features, least_rows=2) if options.width else counters(features)
            if dropped := [place for place in found if not columns[place].kept]:
                notes = notes + _left_out(file, [columns[place] for place in dropped], "row numbers")
                columns = [column for place, column in enumerate(columns) if place not in dropped]
                features = np.delete(features, dropped, axis=1)
        table = FileRows(features, feature_names=_names(columns), notes=notes, **vectors)
        return table if columns[0].kind == "list" else with_columns(table, columns)


def with_columns(table: FileRows, columns: list[Column]) -> FileRows:
    """The same rows, knowing which of the file's columns their features are."""
    return replace(
        table,
        kept=[place for place, column in enumerate(columns) if column.kept],
        text=[place for place, column in enumerate(columns) if column.kind == "text"],
        file_places=[column.place for column in columns],
    )


def assign_roles(file: str, columns: list[Column], options: ReadOptions, notes: Sequence[str] = ()) -> Roles:
    """Give each column its role, or list the candidates and the keyword where the file leaves that open."""

    def named(names: Sequence[str], keyword: str) -> list[Column]:
        """Test rows may lack a column that only the references had."""
        return [
            find_column(file, columns, name, keyword) for name in names if not options.width or _places(columns, name)
        ]

    # Beside many columns of numbers, what merely looks like an embedding is more likely a remark on them.
    few_numbers = sum(column.holds_numbers for column in columns) < _FEWEST_SURE_FEATURES
    for column in columns:
        if column.kind == "probable":
            column.kind = "list" if few_numbers or has_embedding_name(column.name, surely=True) else "empty"
    for column in named(options.keep, "`keep`"):
        column.kept = True
    outputs = []
    if (
        not options.has_classes
        and "," in (options.label_column or "")
        and not _places(columns, str(options.label_column))
    ):
        outputs = [find_column(file, columns, name, "`label_column`") for name in str(options.label_column).split(",")]
    vectors = {
        role: find_column(file, columns, name, KEYWORDS[role])
        for role, name in options.vector_names.items()
        if (role != "groups" or named([name], "`groups`")) and not (role == "labels" and outputs)
    }
    if usual := [column for column in columns if column.usual_id]:
        vectors.setdefault("ids", usual[0])
    taken = [*vectors.values(), *outputs, *named(options.drop, "`drop`")]
    free = [column for column in columns if column not in taken]
    notes = list(notes)
    like_labels = _named_as_labels(free, options)
    if not options.label_column and (label := _label_column(file, free, like_labels, options, notes)):
        free.remove(label)
        if options.labelled:
            vectors["labels"] = label
    # A second column of classes would give the answer away.
    if not options.width:
        notes += _left_out(file, [column for column in like_labels if column in free], "labels")
    free = [column for column in free if column not in like_labels]
    features = _feature_columns(file, free, options, notes)
    if options.task == "regression" and "labels" in vectors:
        outputs = [vectors.pop("labels")]
    for column in outputs:
        column.kind = "real"
    for column in vectors.values():
        column.kind = "text"  # to be read as written
    if options.width and features[0].kind != "list":
        _match_kinds(features, options.types.text if options.types else ())
    return Roles(features, vectors, outputs, notes)


def _match_kinds(features: list[Column], text: Sequence[int]) -> None:
    """A query's column holds what the references' does, whatever its few cells look like."""
    for place, column in enumerate(features):
        if place in text:
            column.kind = "text"
        elif not column.holds_numbers:
            column.kind = "real"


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
    named = [c for c in columns if fold(c.name) in names and not c.kept]
    if not options.has_classes:
        return named
    named = [column for column in named if column.kind != "list"]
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
    if options.task == "regression":
        candidates = named or [column for column in columns if column.holds_numbers]
    candidates = [column for column in columns if column.usual_label] or candidates
    if not headed:
        candidates = [column for column in candidates if column.kind == "text"] or candidates
    match candidates:
        case [only] if only.kind == "text" or only.usual_label or (only.repeats and not headed):
            notes.append(f"{file}: took {only} for the labels; `label_column` picks another.")
            return only
    if options.labelled and all(column.kind == "list" for column in columns):
        raise ValueError(f"{file} holds no labels; give a file of them with `labels`")
    if options.labelled:
        raise ValueError(
            f"cannot tell which column of {file} holds the labels; candidates: {listing(candidates or columns)}. "
            "Give its name or number with `label_column`, or a file of labels with `labels`"
        )
    return None


def _feature_columns(file: str, columns: list[Column], options: ReadOptions, notes: list[str]) -> list[Column]:
    lists = [column for column in columns if column.kind == "list"]
    names = [column.name for column in columns]
    named = _names([column for column in columns if column.kind != "index"])
    if options.names and named and not lists and (set(options.names) <= set(names) or not _are_indices(options.names)):
        return [columns[place] for place in match_columns(names, options.names, file)]
    if lists or options.features:
        chosen = _list_column(file, columns, options.features)
        others = [column for column in columns if column is not chosen]
        notes += _left_out(file, others, f"the features are the lists of {chosen}")
        return [chosen]
    identifiers = [
        c for c in columns if not c.kept and (c.kind == "index" or (c.kind != "real" and is_identifier(c.name)))
    ]
    rest = [column for column in columns if column not in identifiers]
    numbers = [column for column in rest if column.kind not in ("text", "empty")]
    encoded = _categories(rest, len(numbers), options)
    taken = {*numbers, *encoded}
    unread = [column for column in rest if column not in taken and (column.kind == "text" or column.name)]
    for column in unread:
        if len(numbers) < _FEWEST_SURE_FEATURES and has_embedding_name(column.name, surely=column.repeats):
            raise ValueError(
                f"the column {column} of {file} is named as an embedding is, but holds no numbers that can be read; "
                f'export it again as quoted lists of numbers, or leave it out with `drop=["{column.name}"]`'
            )
    notes += _left_out(file, identifiers, "identifiers")
    offered = [column for column in unread if column.kind == "text" and column.categories and not options.width]
    notes += _left_out(file, offered, "text")
    notes += _left_out(file, [column for column in unread if column not in offered], "not numbers")
    if not taken:
        remedy = "encode its text with `categorical=True`" if offered else "check its separators and its columns"
        raise ValueError(f"{file} has no column of numbers to use as features; {remedy}")
    if encoded and not options.width:
        done = "will try the rows with and without" if options.categorical == "auto" and numbers else "encoded"
        notes.append(f"{file}: {done} the categories of {listing(encoded)}.")
    return [column for column in rest if column in taken]


def _are_indices(names: Sequence[str]) -> bool:
    """Whether they only count the features, as a LIBSVM file's do."""
    return names[0] in ("0", "1") and names[-1] == str(int(names[0]) + len(names) - 1)


def _categories(columns: list[Column], numbers: int, options: ReadOptions) -> list[Column]:
    """The text columns to encode."""
    text = [column for column in columns if column.kind == "text"]
    recurring = [column for column in text if column.categories or column.kept]
    if options.width:
        if not (options.types and options.types.text):
            return []
        return columns if len(columns) == options.width else recurring
    if options.categorical == "auto":
        # A column such as label_text would give the answer away.
        safe = [column for column in recurring if not re.search("label|target|^class", fold(column.name))]
        return safe if numbers <= WIDEST_TABLE else []
    return recurring if options.categorical else []


def _list_column(file: str, columns: list[Column], asked: str | None) -> Column:
    """The user may also name a text column, which then has to hold lists."""
    lists = [column for column in columns if column.kind == "list"]
    chosen = lists
    if asked:
        chosen = [c for c in columns if not c.holds_numbers and fold(asked) in (fold(c.name), str(c.place + 1))]
    if len(chosen) != 1:
        raise ValueError(
            f"cannot tell which list column of {file} holds the features; give `features` one of: {listing(lists)}"
        )
    chosen[0].kind = "list"
    return chosen[0]


def _left_out(file: str, columns: list[Column], reason: str) -> list[str]:
    return [f"{file}: left out {listing(columns)} ({reason}){_REMEDIES.get(reason, '')}."] if columns else []


def _names(columns: list[Column]) -> tuple[str, ...] | None:
    """The columns' names, unless they have none or only count them, as pandas does for an array."""
    numbers = [column.name for column in columns if column.holds_numbers]
    names = numbers or [column.name for column in columns if column.kind == "text"]
    return (
        None
        if names == list(map(str, range(len(names)))) or not any(names)
        else tuple(column.name for column in columns)
    )
