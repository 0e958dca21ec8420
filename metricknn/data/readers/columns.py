"""The role of each of a table's columns: labels, identifiers, groups, times, texts to embed, features, or none."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from metricknn.data.identifiers import ROWS_FOR_COUNTER, counts_rows
from metricknn.data.items import is_prose, item_columns, joined
from metricknn.data.labels import NoLabels
from metricknn.data.names import LABEL_NAMES, check_positions, fold, is_identifier, listing, match_columns, places_of
from metricknn.data.readers.contents import Dataset, dataset_of
from metricknn.data.readers.embeddings import embedding_rows, has_embedding_name, list_kind
from metricknn.data.readers.items import embedded_dataset
from metricknn.data.readers.options import KEYWORDS
from metricknn.data.readers.table import Table
from metricknn.data.schema import WIDEST_TABLE
from metricknn.data.tables import Column, is_numeric_type

_FEWEST_SURE_FEATURES = 16


def read_columns(table: Table) -> Dataset:
    """Give each column its role, or list the candidates and the keyword where the file leaves that open."""
    source = table.source
    _settle_kinds(table)
    roles, free = _assign_roles(table)
    texts = _text_columns(table, free)
    features = texts or _feature_columns(table, free)
    roles = {role: columns for role, columns in roles.items() if source.reads(role)}
    vectors: dict[str, Any] = {role: table.values(roles[role][0], role == "ids") for role in roles.keys() - {"labels"}}
    shared = [column for column in table.columns if fold(column.name) in source.join_columns]
    vectors["join_ids"] = {fold(column.name): column.values() for column in shared if column.tells_rows_apart}
    if "labels" in roles:
        vectors["labels"] = table.labels(roles["labels"])
    titles = {role: tuple(column.name for column in columns) for role, columns in roles.items() if columns[0].name}
    if texts:
        items = joined(texts)
        table.refuse_any(items == "", texts[0])
        found = embedded_dataset(source, items, tuple(column.name for column in texts if column.name), vectors, titles)
    elif features[0].kind == "list":
        found = dataset_of(source, embedding_rows(table, features[0]), vectors, columns=titles)
    else:
        known = source.schema
        names = _feature_names(features)
        if source.like and not set(map(fold, known.names or [""])) <= set(map(fold, names or ())):
            check_positions(None if known.names else names, table.name)
            names = None  # they were matched by position
        text = tuple(place for place, column in enumerate(features) if column.kind == "text")
        if len(features) == known.width:  # a query's column holds what the references' does, whatever it looks like
            text = known.text
        found = dataset_of(
            source,
            table.numbers(features, text),
            vectors,
            names=names,
            text=text,
            columns=titles,
            places=[column.place for column in features],
            kept=[column.place for column in features if column.kept],
        )
        if text and not source.like:
            done = "will try the rows with and without" if found.training.schema.optional else "encoded"
            table.notes.append(f"{table.name}: {done} the categories of {listing(features[at] for at in text)}.")
    return found.noting(*table.notes)


def _settle_kinds(table: Table) -> None:
    """Find the columns of embeddings, and settle the kinds that depend on the options."""
    source = table.source
    probable = []
    for column in table.columns:
        if kind := _kind_of_lists(column):
            column.kind = "list"
            if kind == "probable" and not has_embedding_name(column.name, surely=True):
                probable.append(column)
        elif column.kind == "mixed":
            column.kind = "text" if source.categorical or source.schema.text else "whole"
        elif column.kind == "blank" and column.name and source.missing == "median":
            column.kind = "real"
    # Beside many columns of numbers, what merely looks like an embedding is more likely a remark on them.
    if sum(column.holds_numbers for column in table.columns) >= _FEWEST_SURE_FEATURES:
        for column in probable:
            column.kind = "other"


def _kind_of_lists(column: Column) -> str | None:
    if column.numbers is not None or not (column.is_string or column.kind in ("other", "list")):
        return None
    if is_numeric_type(getattr(column.cells.type, "value_type", column.cells.type)):
        return "list"
    return list_kind(column.name, column.cells.drop_null()[:20].to_pylist())


def _assign_roles(table: Table) -> tuple[dict[str, list[Column]], list[Column]]:
    """The columns of each role, and those that remain."""
    source = table.source
    names = table.names
    for place in source.places("keep", names):
        table.columns[place].kept = True
    roles = {"ids": table.usual["ids"]} if "ids" in table.usual else {}
    for role, given in source.roles_in(lambda name: places_of(name, names)).items():
        roles[role] = [table.column(name, KEYWORDS[role]) for name in given]
    # One of the references' features stays one in any other role, unless it is to give the labels.
    features = set(source.schema.names or ())
    taken = {column for column in chain(*roles.values()) if column.name not in features}
    taken.update(roles.get("labels", ()) if source.labelled else ())
    taken.update(table.columns[place] for place in source.places("drop", names))
    taken.update(table.column(name, "`text_column`") for name in source.text_column)
    free = [column for column in table.columns if column not in taken]
    like_labels = _named_as_labels(table, free)
    if "labels" not in roles:
        labels = _label_columns(table, free, like_labels)
        roles["labels"] = like_labels if source.by_name and len(like_labels) == 1 else labels
    if source.by_name:
        like_ids = [c for c in free if is_identifier(c.name) and c.kind in ("text", "whole") and not c.kept]
        distinct = [column for column in like_ids if not column.repeats]
        roles.setdefault("ids", distinct if len(distinct) == 1 else [])
    roles = {role: columns for role, columns in roles.items() if columns}
    free = _without(free, [*chain(*roles.values())])
    if len(usual := table.usual.get("labels", [])) > 1 and set(usual) >= set(roles.get("labels", ())):
        like_labels = like_labels + [column for column in usual if not column.kept and column.name not in features]
    if not source.like:  # a second column of classes would give the answer away
        table.note_left_out([column for column in like_labels if column in free], "labels")
    return roles, _without(free, like_labels)


def _without(columns: list[Column], others: list[Column]) -> list[Column]:
    unwanted = set(others)
    return [column for column in columns if column not in unwanted]


def _named_as_labels(table: Table, columns: list[Column]) -> list[Column]:
    source = table.source
    names = set(LABEL_NAMES) - set(map(fold, source.schema.names or ()))
    named = [column for column in columns if fold(column.name) in names and not column.kept]
    if not source.kind.takes_several_columns:
        named = [column for column in named if column.kind != "list"]
    elif not source.label_column:
        return named
    # A column y of fractions is a coordinate, unless it repeats and nothing else can be the labels.
    alone = len(named) == 1 and source.labelled and not source.label_column
    return [c for c in named if fold(c.name) != "y" or c.kind != "real" or (alone and c.repeats)]


def _label_columns(table: Table, columns: list[Column], named: list[Column]) -> list[Column]:
    """The labels that nobody has named."""
    source = table.source
    headed = any(table.names)
    # Queries need no labels, but without names a column of them would be one feature too many.
    surplus = not headed and 0 < source.schema.width < sum(column.holds_numbers for column in columns)
    usual = [column for column in table.usual.get("labels", ()) if column in columns]
    if not (source.labelled or surplus or len(usual) > 1):
        return []
    if len(named) == 1 and not usual:
        return named
    features = set(map(fold, source.schema.names or ())) - {""}
    columns = [column for column in columns if fold(column.name) not in features]
    possible = [c for c in columns if c.kind in ("text", "whole") and not (is_identifier(c.name) or is_prose(c))]
    candidates = named or [column for column in possible if column.repeats] or possible
    if source.kind.of_numbers:
        candidates = named or [column for column in columns if column.holds_numbers]
    if not headed:
        candidates = [column for column in candidates if column.kind == "text"] or candidates
    match candidates:
        case [only] if only.kind == "text" or (only.repeats and not headed):
            usual = usual or candidates
    if len(usual) > 1 and source.labelled and not source.kind.takes_several_columns:
        raise ValueError(f'{table.name} has several labels a row; give `task="multilabel"`, or name one `label_column`')
    if usual:
        table.notes.append(f"{table.name}: took {listing(usual)} for the labels; `label_column` picks another.")
    elif source.labelled and all(column.kind == "list" or is_prose(column) for column in columns):
        raise NoLabels(f"{table.name} holds no labels; give a file of them with `labels`")
    elif source.labelled:
        raise (ValueError if named else NoLabels)(
            f"cannot tell which column of {table.name} holds the labels; candidates: {listing(candidates or columns)}. "
            "Give its name or number with `label_column`, or a file of labels with `labels`"
        )
    return usual


def _text_columns(table: Table, columns: list[Column]) -> list[Column]:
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
        table.note_left_out(_without(columns, chosen), f"the rows are made from {listing(chosen)}")
    return chosen


def _feature_columns(table: Table, columns: list[Column]) -> list[Column]:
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
    table.note_left_out(_without(columns, chosen), f"the features are the lists of {chosen[0]}")
    return chosen


def _feature_names(columns: list[Column]) -> tuple[str, ...] | None:
    """The columns' names, unless they have none or only count them, as pandas does for an array."""
    every = tuple(column.name for column in columns)
    names = [column.name for column in columns if column.holds_numbers] or list(every)
    return every if any(names) and names != list(map(str, range(len(names)))) else None


def _names_to_match(columns: list[Column], names: Sequence[str] | None) -> Sequence[str] | None:
    if not names or set(names) <= {column.name for column in columns} - {""}:
        return names
    # A LIBSVM file's names only count its features.
    counted = names[0] in ("0", "1") and names[-1] == str(int(names[0]) + len(names) - 1)
    named = _feature_names([column for column in columns if column.kind != "index"])
    return names if named and not counted and all(column.kind != "list" for column in columns) else None


def _identifies_rows(column: Column) -> bool:
    return column.kind == "index" or (column.kind != "real" and is_identifier(column.name))


def _numbers_and_categories(table: Table, columns: list[Column]) -> list[Column]:
    source = table.source
    known = source.schema
    identifiers = [column for column in columns if _identifies_rows(column) and not column.kept]
    rest = _without(columns, identifiers)
    if known.is_coded and (fitting := _fitting_run(rest, known.width, known.text)):
        table.note_left_out(_without(columns, fitting), "not among the features")
        return fitting
    numbers = [column for column in rest if column.holds_numbers or column.kind == "index"]
    asked = known.text if source.like else source.categorical
    encoded = [column for column in rest if asked and column.kind == "text" and (column.recurs or column.kept)]
    if asked == "auto":  # a column such as label_text would give the answer away
        safe = [column for column in encoded if not re.search("label|target|^class", fold(column.name))]
        encoded = safe if len(numbers) <= WIDEST_TABLE else []
    unread = _without(rest, numbers + encoded)
    reasons = {"identifiers": identifiers, "text": [], "sentences": [], "not numbers": []}
    for column in (column for column in unread if column.kind == "text" or column.name):
        is_text = column.kind == "text"
        if len(numbers) < _FEWEST_SURE_FEATURES and has_embedding_name(column.name, surely=is_text and column.repeats):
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
    return _without(rest, unread)


def _without_row_numbers(table: Table, columns: list[Column]) -> list[Column]:
    """Leave out the columns that count the rows one by one, if others remain. Queries lose only a surplus."""
    width = table.source.schema.width
    if len(columns) <= width or len(columns[0].cells) < (2 if width else ROWS_FOR_COUNTER):
        return columns
    counters = list(filter(_counts_rows, columns))
    if counters == columns:
        return columns
    table.note_left_out(counters, "row numbers")
    return _without(columns, counters)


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
