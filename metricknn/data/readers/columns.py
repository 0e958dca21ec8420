"""A table's columns, as their first rows show them and as a user names them."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from metricknn.data.names import listing, places_of
from metricknn.data.readers.options import FileRows
from metricknn.data.tables import are_categories

Kind = Literal["real", "whole", "text", "list", "probable", "index", "empty"]
"""``probable`` is for cells that look like embeddings without being plain lists."""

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


def find_column(file: str, columns: list[Column], name: str, keyword: str) -> Column:
    """The column with this name, or else with this number: from 1 at the left, or from -1 at the right."""
    places = column_places(columns, name)
    if len(places) > 1:
        numbers = listing(place + 1 for place in places)
        raise ValueError(f"{file} has several columns named {name!r}; give {keyword} one of their numbers: {numbers}")
    if not places:
        names = [column for column in columns if column.name]
        choices = f", or one of {listing(names)}" if names else ""
        raise ValueError(f"{file} has no column {name!r}; give {keyword} a number from 1 to {len(columns)}{choices}")
    return columns[places[0]]


def column_places(columns: list[Column], name: str) -> list[int]:
    places = places_of(name, [column.name for column in columns])
    number = int(name) if name.removeprefix("-").isdecimal() else 0
    if places or not 0 < abs(number) <= len(columns):
        return places
    return [number - 1 if number > 0 else number]


def with_columns(table: FileRows, columns: list[Column]) -> FileRows:
    """The same rows, knowing which of the file's columns their features are."""
    return replace(
        table,
        kept=[place for place, column in enumerate(columns) if column.kept],
        text=[place for place, column in enumerate(columns) if column.kind == "text"],
        file_places=[column.place for column in columns],
    )


def left_out_note(file: str, columns: list[Column], reason: str) -> list[str]:
    return [f"{file}: left out {listing(columns)} ({reason}){_REMEDIES.get(reason, '')}."] if columns else []


def feature_names(columns: list[Column]) -> tuple[str, ...] | None:
    """The columns' names, unless they have none or only count them, as pandas does for an array."""
    numbers = [column.name for column in columns if column.holds_numbers]
    names = numbers or [column.name for column in columns if column.kind == "text"]
    if not any(names) or names == list(map(str, range(len(names)))):
        return None
    return tuple(column.name for column in columns)
