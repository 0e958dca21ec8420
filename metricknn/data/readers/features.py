"""Which of a table's remaining columns make the rows: texts to embed, one of embeddings, or numbers and categories."""

import re
from collections.abc import Sequence

import numpy as np

from metricknn.data.identifiers import ROWS_FOR_COUNTER, counts_rows
from metricknn.data.items import item_columns
from metricknn.data.names import fold, is_identifier, listing, match_columns
from metricknn.data.readers.embeddings import has_embedding_name
from metricknn.data.readers.roles import without
from metricknn.data.readers.table import Table
from metricknn.data.schema import WIDEST_TABLE
from metricknn.data.tables import Column

FEWEST_SURE_FEATURES = 16


def text_columns(table: Table, columns: list[Column]) -> list[Column]:
    """The columns of texts or of images' paths, if the rows are to be made from such and not read as numbers."""
    source = table.source
    known = source.schema.item_columns
    numbers = [c for c in columns if c.kind == "list" or (c.holds_numbers and not _identifies_rows(c))]
    chosen = []
    if source.text_column:
        chosen = [table.column(name, "`text_column`") for name in source.text_column]
    elif known and set(map(fold, known)) <= set(map(fold, table.names)):
        chosen = item_columns(table.columns, known, table.name)
    elif source.expects_items:
        are_vectors = source.like and (len(numbers) >= source.schema.width or any(c.kind == "list" for c in numbers))
        chosen = [] if are_vectors else item_columns(columns, known, table.name)
    elif not (source.like or source.asks_for_columns) and all(map(_counts_rows, numbers)):
        chosen = item_columns(columns, None, table.name)
    if chosen and source.asks_for_columns:
        raise ValueError(
            f"the rows of {table.name} are made from {listing(chosen)} alone; "
            "leave out `features`, `keep`, `categorical` and `missing`"
        )
    if chosen:
        table.note_left_out(without(columns, chosen), f"the rows are made from {listing(chosen)}")
    return chosen


def feature_columns(table: Table, columns: list[Column]) -> list[Column]:
    """The one column of embeddings, or else those of numbers and categories: in the references' order, if by name."""
    asked = table.source.features
    if wanted := _names_to_match(columns, table.source.schema.names):
        return [columns[place] for place in match_columns([c.name for c in columns], wanted, table.name)]
    chosen = lists = [column for column in columns if column.kind == "list"]
    if asked:  # it may be a column of text, which then has to hold lists
        chosen = [c for c in columns if not c.holds_numbers and fold(asked) in (fold(c.name), str(c.place + 1))]
    elif not lists:
        return _without_row_numbers(table, _numbers_and_categories(table, columns))
    if not (chosen or lists):
        raise ValueError(f"{table.name} has no list column {asked!r}; leave out `features`")
    if len(chosen) != 1:
        raise ValueError(
            f"cannot tell which list column of {table.name} holds the features; "
            f"give `features` one of: {listing(lists)}"
        )
    chosen[0].kind = "list"
    table.note_left_out(without(columns, chosen), f"the features are the lists of {chosen[0]}")
    return chosen


def feature_names(columns: list[Column]) -> tuple[str, ...] | None:
    """The columns' names, unless they have none or only count them, as pandas does for an array."""
    every = tuple(column.name for column in columns)
    names = [column.name for column in columns if column.holds_numbers] or list(every)
    return every if any(names) and names != list(map(str, range(len(names)))) else None


def _names_to_match(columns: list[Column], names: Sequence[str] | None) -> Sequence[str] | None:
    if not names or set(names) <= {column.name for column in columns} - {""}:
        return names
    # A LIBSVM file's names only count its features.
    counted = names[0] in ("0", "1") and names[-1] == str(int(names[0]) + len(names) - 1)
    named = feature_names([column for column in columns if column.kind != "index"])
    return names if named and not counted and all(column.kind != "list" for column in columns) else None


def _identifies_rows(column: Column) -> bool:
    return column.kind == "index" or (column.kind != "real" and is_identifier(column.name))


def _numbers_and_categories(table: Table, columns: list[Column]) -> list[Column]:
    source = table.source
    known = source.schema
    identifiers = [column for column in columns if _identifies_rows(column) and not column.kept]
    rest = without(columns, identifiers)
    if known.is_coded and (fitting := _fitting_run(rest, known.width, known.text)):
        table.note_left_out(without(columns, fitting), "not among the features")
        return fitting
    numbers = [column for column in rest if column.holds_numbers or column.kind == "index"]
    asked = known.text if source.like else source.categorical
    encoded = [column for column in rest if asked and column.kind == "text" and (column.recurs or column.kept)]
    if asked == "auto":  # a column such as label_text would give the answer away
        safe = [column for column in encoded if not re.search("label|target|^class", fold(column.name))]
        encoded = safe if len(numbers) <= WIDEST_TABLE else []
    unread = without(rest, numbers + encoded)
    reasons = {"identifiers": identifiers, "text": [], "sentences": [], "not numbers": []}
    for column in (column for column in unread if column.kind == "text" or column.name):
        is_text = column.kind == "text"
        if len(numbers) < FEWEST_SURE_FEATURES and has_embedding_name(column.name, surely=is_text and column.repeats):
            raise ValueError(
                f"the column {column} of {table.name} is named as an embedding is, but holds no numbers that can be "
                f'read; export it again as quoted lists of numbers, or leave it out with `drop=["{column.name}"]`'
            )
        if is_text and column.recurs and not source.like:
            reasons["text"].append(column)
        elif column.cell(0).count(" ") > 2 and not source.like:
            reasons["sentences"].append(column)
        else:
            reasons["not numbers"].append(column)
    for reason, left_out in reasons.items():
        table.note_left_out(left_out, reason)
    if unread == rest:
        remedy = "encode its text with `categorical=True`" if reasons["text"] else "check how its cells are separated"
        raise ValueError(
            f"{table.name} has no column of numbers to use as features; {remedy}, "
            "or embed a column of text with `encoder` and `text_column`"
        )
    return without(rest, unread)


def _without_row_numbers(table: Table, columns: list[Column]) -> list[Column]:
    """Leave out the columns that count the rows one by one, if others remain. Queries lose only a surplus."""
    width = table.source.schema.width
    if len(columns) <= width or len(columns[0].cells) < (2 if width else ROWS_FOR_COUNTER):
        return columns
    counters = list(filter(_counts_rows, columns))
    if counters == columns:
        return columns
    table.note_left_out(counters, "row numbers")
    return without(columns, counters)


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
