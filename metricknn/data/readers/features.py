"""Which of a table's remaining columns are features: its embeddings, or its numbers and categories."""

import re
from collections.abc import Sequence

from metricknn.data.names import fold, is_identifier, listing, match_columns
from metricknn.data.readers.columns import (
    Column,
    feature_names,
    left_out_note,
)
from metricknn.data.readers.embeddings import has_embedding_name
from metricknn.data.readers.options import ReadOptions
from metricknn.data.tables import WIDEST_TABLE

_FEWEST_SURE_FEATURES = 16


def settle_probable(columns: list[Column]) -> None:
    """Beside many columns of numbers, what merely looks like an embedding is more likely a remark on them."""
    few_numbers = sum(column.holds_numbers for column in columns) < _FEWEST_SURE_FEATURES
    for column in columns:
        if column.kind == "probable":
            column.kind = "list" if few_numbers or has_embedding_name(column.name, surely=True) else "empty"


def feature_columns(file: str, columns: list[Column], options: ReadOptions, notes: list[str]) -> list[Column]:
    """The features, in the references' order if those have names. What is left out is added to ``notes``."""
    if wanted := _names_to_match(columns, options):
        features = [columns[place] for place in match_columns([column.name for column in columns], wanted, file)]
    elif options.features or any(column.kind == "list" for column in columns):
        chosen = _list_column(file, columns, options.features)
        others = [column for column in columns if column is not chosen]
        notes += left_out_note(file, others, f"the features are the lists of {chosen}")
        return [chosen]
    else:
        features = _numbers_and_categories(file, columns, options, notes)
    if len(features) == options.width:
        _match_kinds(features, options.types.text if options.types else ())
    return features


def _names_to_match(columns: list[Column], options: ReadOptions) -> Sequence[str]:
    names = options.names
    if not names or not feature_names([column for column in columns if column.kind != "index"]):
        return ()
    if set(names) <= {column.name for column in columns}:
        return names
    # A LIBSVM file's names only count its features.
    counted = names[0] in ("0", "1") and names[-1] == str(int(names[0]) + len(names) - 1)
    return () if counted or any(column.kind == "list" for column in columns) else names


def _identifies_rows(column: Column) -> bool:
    return column.kind == "index" or (column.kind != "real" and is_identifier(column.name))


def _numbers_and_categories(file: str, columns: list[Column], options: ReadOptions, notes: list[str]) -> list[Column]:
    identifiers = [column for column in columns if _identifies_rows(column) and not column.kept]
    rest = [column for column in columns if column not in identifiers]
    if options.types and (fitting := _fitting_run(rest, options.width or 0, options.types.text)):
        notes += left_out_note(file, [column for column in columns if column not in fitting], "not among the features")
        return fitting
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
    notes += left_out_note(file, identifiers, "identifiers")
    offered = [column for column in unread if column.kind == "text" and column.categories and not options.width]
    notes += left_out_note(file, offered, "text")
    notes += left_out_note(file, [column for column in unread if column not in offered], "not numbers")
    if not taken:
        remedy = "encode its text with `categorical=True`" if offered else "check its separators and its columns"
        raise ValueError(f"{file} has no column of numbers to use as features; {remedy}")
    if encoded and not options.width:
        done = "will try the rows with and without" if options.categorical == "auto" and numbers else "encoded"
        notes.append(f"{file}: {done} the categories of {listing(encoded)}.")
    return [column for column in rest if column in taken]


def _fitting_run(columns: list[Column], width: int, text: Sequence[int]) -> list[Column]:
    """Of queries without names: all the columns, or all but one at an end if only that fits the references' text."""
    if len(columns) == width:
        return columns
    runs = [columns[:-1], columns[1:]] if text and len(columns) == width + 1 else []
    fitting = [run for run in runs if {place for place, c in enumerate(run) if c.kind == "text"} == set(text)]
    return fitting[0] if len(fitting) == 1 else []


def _categories(columns: list[Column], numbers: int, options: ReadOptions) -> list[Column]:
    """The text columns to encode."""
    text = [column for column in columns if column.kind == "text"]
    recurring = [column for column in text if column.categories or column.kept]
    if options.width:
        return recurring if options.types and options.types.text else []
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


def _match_kinds(features: list[Column], text: Sequence[int]) -> None:
    """A query's column holds what the references' does, whatever its few cells look like."""
    for place, column in enumerate(features):
        if place in text:
            column.kind = "text"
        elif not column.holds_numbers:
            column.kind = "real"
