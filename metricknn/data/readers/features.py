"""Which of a table's remaining columns are features: its embeddings, or its numbers and categories."""

import re
from collections.abc import Sequence

import numpy as np

from metricknn.data.identifiers import ROWS_FOR_COUNTER, counts_rows
from metricknn.data.items import item_columns
from metricknn.data.names import fold, is_identifier, listing, match_columns
from metricknn.data.readers.embeddings import has_embedding_name, list_kind
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.table import Table
from metricknn.data.schema import WIDEST_TABLE
from metricknn.data.tables import Column, is_numeric_type

_FEWEST_SURE_FEATURES = 16
_REMEDIES = {
    **dict.fromkeys(("identifiers", "row numbers", "labels"), "; `keep` makes one a feature"),
    "text": "; `categorical=True` encodes such columns",
    "sentences": "; `text_column` embeds such a column",
}


def settle_kinds(columns: list[Column], options: ReadOptions) -> None:
    """Find the columns of embeddings, and settle the kinds that depend on the options."""
    probable = []
    for column in columns:
        if kind := _kind_of_lists(column):
            column.kind = "list"
            if kind == "probable":
                probable.append(column)
        elif column.kind == "mixed":
            column.kind = "text" if options.categorical or options.schema.text else "whole"
        elif column.kind == "blank" and column.name and options.missing == "median":
            column.kind = "real"
    # Beside many columns of numbers, what merely looks like an embedding is more likely a remark on them.
    few_numbers = sum(column.holds_numbers for column in columns) < _FEWEST_SURE_FEATURES
    for column in probable:
        column.kind = "list" if few_numbers or has_embedding_name(column.name, surely=True) else "other"


def _kind_of_lists(column: Column) -> str | None:
    if column.numbers is not None or not (column.is_string or column.kind in ("other", "list")):
        return None
    if is_numeric_type(getattr(column.cells.type, "value_type", column.cells.type)):
        return "list"
    cells = column.cells.drop_null()[:20].to_pylist()
    return list_kind(column.name, [cell.strip() if isinstance(cell, str) else cell for cell in cells])


def text_columns(table: Table, columns: list[Column], options: ReadOptions) -> list[Column]:
    """The columns of texts or of images' paths, if the rows are to be made from such and not read as numbers."""
    known = options.schema.item_columns
    numbers = [c for c in columns if c.kind == "list" or (c.holds_numbers and not _identifies_rows(c))]
    if options.text_column:
        chosen = [table.column(name, "`text_column`") for name in options.text_columns]
    elif known and set(map(fold, known)) <= set(map(fold, table.names)):
        chosen = item_columns(table.columns, known, table.name)
    elif options.expects_items:
        are_vectors = options.like and (len(numbers) >= options.schema.width or any(c.kind == "list" for c in numbers))
        chosen = [] if are_vectors else item_columns(columns, known, table.name)
    elif options.like or options.features or options.categorical is True or not all(map(_counts_rows, numbers)):
        chosen = []
    else:
        chosen = item_columns(columns, None, table.name)
    if chosen and (options.features or options.keep or options.categorical is True or options.missing == "median"):
        raise ValueError(
            f"the rows of {table.name} are made from {listing(chosen)} alone; "
            "leave out `features`, `keep`, `categorical` and `missing`"
        )
    if chosen:
        note_left_out(table, [c for c in columns if c not in chosen], f"the rows are made from {listing(chosen)}")
    return chosen


def feature_columns(table: Table, columns: list[Column], options: ReadOptions) -> tuple[list[Column], tuple[int, ...]]:
    """The features, in the references' order if those have names; and the places among them of the categories."""
    schema = options.schema
    if wanted := _names_to_match(columns, schema.names):
        features = [columns[place] for place in match_columns([c.name for c in columns], wanted, table.name)]
    elif options.features or any(column.kind == "list" for column in columns):
        chosen = _list_column(table.name, columns, options.features)
        note_left_out(table, [c for c in columns if c is not chosen], f"the features are the lists of {chosen}")
        return [chosen], ()
    else:
        features = _without_row_numbers(table, _numbers_and_categories(table, columns, options), schema.width)
    if len(features) == schema.width:  # a query's column holds what the references' does, whatever it looks like
        return features, schema.text
    return features, tuple(place for place, column in enumerate(features) if column.kind == "text")


def feature_names(columns: list[Column]) -> tuple[str, ...] | None:
    """The columns' names, unless they have none or only count them, as pandas does for an array."""
    numbers = [column.name for column in columns if column.holds_numbers]
    names = numbers or [column.name for column in columns]
    if not any(names) or names == list(map(str, range(len(names)))):
        return None
    return tuple(column.name for column in columns)


def note_left_out(table: Table, columns: list[Column], reason: str) -> None:
    if columns:
        table.notes.append(f"{table.name}: left out {listing(columns)} ({reason}){_REMEDIES.get(reason, '')}.")


def _names_to_match(columns: list[Column], names: Sequence[str] | None) -> Sequence[str]:
    if not names or set(names) <= {column.name for column in columns} - {""}:
        return names or ()
    # A LIBSVM file's names only count its features.
    counted = names[0] in ("0", "1") and names[-1] == str(int(names[0]) + len(names) - 1)
    named = feature_names([column for column in columns if column.kind != "index"])
    return names if named and not counted and all(column.kind != "list" for column in columns) else ()


def _identifies_rows(column: Column) -> bool:
    return column.kind == "index" or (column.kind != "real" and is_identifier(column.name))


def _numbers_and_categories(table: Table, columns: list[Column], options: ReadOptions) -> list[Column]:
    identifiers = [column for column in columns if _identifies_rows(column) and not column.kept]
    rest = [column for column in columns if column not in identifiers]
    if options.schema.is_coded and (fitting := _fitting_run(rest, options.schema.width, options.schema.text)):
        note_left_out(table, [column for column in columns if column not in fitting], "not among the features")
        return fitting
    numbers = [column for column in rest if column.holds_numbers or column.kind == "index"]
    encoded = _categories(rest, len(numbers), options)
    taken = {*numbers, *encoded}
    unread = [column for column in rest if column not in taken and (column.kind == "text" or column.name)]
    for column in unread if len(numbers) < _FEWEST_SURE_FEATURES else ():
        if has_embedding_name(column.name, surely=column.kind == "text" and column.repeats):
            raise ValueError(
                f"the column {column} of {table.name} is named as an embedding is, but holds no numbers that can be "
                f'read; export it again as quoted lists of numbers, or leave it out with `drop=["{column.name}"]`'
            )
    offered = [column for column in unread if column.kind == "text" and column.recurs and not options.like]
    note_left_out(table, identifiers, "identifiers")
    note_left_out(table, offered, "text")
    others = [column for column in unread if column not in offered]
    prose = [column for column in others if column.cell(0).count(" ") > 2 and not options.like]
    note_left_out(table, prose, "sentences")
    note_left_out(table, [column for column in others if column not in prose], "not numbers")
    if not taken:
        remedy = "encode its text with `categorical=True`" if offered else "check its separators and its columns"
        remedy += ", or embed a column of text with `encoder` and `text_column`"
        raise ValueError(f"{table.name} has no column of numbers to use as features; {remedy}")
    if encoded and not options.like:
        done = "will try the rows with and without" if options.categorical == "auto" and numbers else "encoded"
        table.notes.append(f"{table.name}: {done} the categories of {listing(encoded)}.")
    return [column for column in rest if column in taken]


def _without_row_numbers(table: Table, columns: list[Column], width: int) -> list[Column]:
    """Leave out the columns that count the rows one by one, if others remain. Queries lose only a surplus."""
    if len(columns) <= width or len(columns[0].cells) < (2 if width else ROWS_FOR_COUNTER):
        return columns
    counters = list(filter(_counts_rows, columns))
    if len(counters) == len(columns):
        return columns
    note_left_out(table, counters, "row numbers")
    return [column for column in columns if column not in counters]


def _counts_rows(column: Column) -> bool:
    is_whole = column.kind == "whole" and column.numbers is not None and not column.kept
    return is_whole and counts_rows(np.array(column.numbers, float))


def _fitting_run(columns: list[Column], width: int, text: Sequence[int]) -> list[Column]:
    """Of queries without names: all the columns, or all but one at an end if only that fits the references' text."""
    if len(columns) == width:
        return columns
    runs = [columns[:-1], columns[1:]] if text and len(columns) == width + 1 else []
    fitting = [run for run in runs if {place for place, c in enumerate(run) if c.kind == "text"} == set(text)]
    return fitting[0] if len(fitting) == 1 else []


def _categories(columns: list[Column], numbers: int, options: ReadOptions) -> list[Column]:
    """The text columns to encode."""
    asked = options.schema.text if options.like else options.categorical
    recurring = [column for column in columns if asked and column.kind == "text" and (column.recurs or column.kept)]
    if asked != "auto":
        return recurring
    # A column such as label_text would give the answer away.
    safe = [column for column in recurring if not re.search("label|target|^class", fold(column.name))]
    return safe if numbers <= WIDEST_TABLE else []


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
