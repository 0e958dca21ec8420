"""Which column of a table holds the labels, which the identifiers and groups, and which are features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.identifiers import counters
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing
from metricknn.data.readers.columns import (
    Column,
    column_places,
    feature_names,
    find_column,
    left_out_note,
    with_columns,
)
from metricknn.data.readers.features import feature_columns, settle_probable
from metricknn.data.readers.options import KEYWORDS, FileRows, ReadOptions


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
                notes = notes + left_out_note(file, [columns[place] for place in dropped], "row numbers")
                columns = [column for place, column in enumerate(columns) if place not in dropped]
                features = np.delete(features, dropped, axis=1)
        table = FileRows(features, feature_names=feature_names(columns), notes=notes, **vectors)
        return table if columns[0].kind == "list" else with_columns(table, columns)


def assign_roles(file: str, columns: list[Column], options: ReadOptions, notes: Sequence[str] = ()) -> Roles:
    """Give each column its role, or list the candidates and the keyword where the file leaves that open."""
    settle_probable(columns)
    for column in _named(file, columns, options.keep, "`keep`", options):
        column.kept = True
    outputs = _several_outputs(file, columns, options)
    vectors = _asked_vectors(file, columns, replace(options, label_column=None) if outputs else options)
    taken = [*vectors.values(), *outputs, *_named(file, columns, options.drop, "`drop`", options)]
    free = [column for column in columns if column not in taken]
    notes = list(notes)
    like_labels = _named_as_labels(free, options)
    if not options.label_column and (label := _label_column(file, free, like_labels, options, notes)):
        free.remove(label)
        if options.labelled:
            vectors["labels"] = label
    if options.by_name:
        vectors = _found_by_name(free, like_labels) | vectors
        free = [column for column in free if column not in vectors.values()]
    # A second column of classes would give the answer away.
    if not options.width:
        notes += left_out_note(file, [column for column in like_labels if column in free], "labels")
    features = feature_columns(file, [column for column in free if column not in like_labels], options, notes)
    if options.task == "regression" and "labels" in vectors:
        outputs = [vectors.pop("labels")]
    for column in outputs:
        column.kind = "real"
    for column in vectors.values():
        column.kind = "text"  # to be read as written
    return Roles(features, vectors, outputs, notes)


def _named(file: str, columns: list[Column], names: Sequence[str], keyword: str, options: ReadOptions) -> list[Column]:
    """Test rows may lack a column that only the references had."""
    present = [name for name in names if not options.width or column_places(columns, name)]
    return [find_column(file, columns, name, keyword) for name in present]


def _several_outputs(file: str, columns: list[Column], options: ReadOptions) -> list[Column]:
    asked = options.label_column or ""
    if options.has_classes or "," not in asked or column_places(columns, asked):
        return []
    return [find_column(file, columns, name, "`label_column`") for name in asked.split(",")]


def _asked_vectors(file: str, columns: list[Column], options: ReadOptions) -> dict[str, Column]:
    vectors = {"ids": columns[0]} if columns[0].usual_id else {}
    for role, name in options.vector_names.items():
        if role != "groups" or not options.width or column_places(columns, name):  # test rows need no groups
            vectors[role] = find_column(file, columns, name, KEYWORDS[role])
    return vectors


def _named_as_labels(columns: list[Column], options: ReadOptions) -> list[Column]:
    names = set(LABEL_NAMES) - set(map(fold, options.names or ()))
    named = [c for c in columns if fold(c.name) in names and not c.kept]
    if not options.has_classes:
        return named
    named = [column for column in named if column.kind != "list"]
    # A column y of fractions is a coordinate, unless it repeats and nothing else can be the labels.
    alone = len(named) == 1 and options.labelled and options.label_column is None
    return [c for c in named if fold(c.name) != "y" or c.kind != "real" or (c.repeats and alone)]


def _found_by_name(columns: list[Column], like_labels: list[Column]) -> dict[str, Column]:
    like_ids = [c for c in columns if is_identifier(c.name) and c.kind in ("text", "whole") and not c.repeats]
    candidates = {"labels": like_labels, "ids": [column for column in like_ids if not column.kept]}
    return {role: found[0] for role, found in candidates.items() if len(found) == 1}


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
    features = set(map(fold, options.names or ()))
    columns = [c for c in columns if not c.name or fold(c.name) not in features]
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
