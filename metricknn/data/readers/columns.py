"""A table as a `Dataset`, once `roles` and `features` have chosen among its columns."""

from dataclasses import replace
from typing import Any

from metricknn.data.items import joined
from metricknn.data.names import check_positions, fold, listing
from metricknn.data.readers.contents import Dataset, dataset_of
from metricknn.data.readers.embeddings import embedding_rows, has_embedding_name, list_kind
from metricknn.data.readers.features import FEWEST_SURE_FEATURES, feature_columns, feature_names, text_columns
from metricknn.data.readers.items import embedded_dataset
from metricknn.data.readers.joins import identifying_columns
from metricknn.data.readers.roles import assign_roles
from metricknn.data.readers.table import Table
from metricknn.data.tables import Column, is_numeric_type


def read_columns(table: Table) -> Dataset:
    """Give each column its role, or list the candidates and the keyword where the file leaves that open."""
    _settle_kinds(table)
    lists = {fold(column.name) for column in table.columns if _may_hold_lists(column)}
    source = table.source = replace(table.source, features=table.source.features_in(lambda name: fold(name) in lists))
    roles, free = assign_roles(table)
    texts = text_columns(table, free)
    features = texts or feature_columns(table, free)
    roles = {role: columns for role, columns in roles.items() if source.reads(role)}
    if len(roles.get("labels", ())) > 1 and not (source.labelled or source.kind.takes_several_columns):
        del roles["labels"]  # nobody asked for them, and they are not one class a row
    vectors: dict[str, Any] = {role: table.values(roles[role][0], role == "ids") for role in roles.keys() - {"labels"}}
    vectors["join_ids"] = identifying_columns(table.columns if source.joins else [])
    if "labels" in roles:
        vectors["labels"] = table.labels(roles["labels"])
    titles = {role: tuple(column.name for column in columns) for role, columns in roles.items() if columns[0].name}
    used = {*features, *roles.get("labels", ())}
    if not any(table.names) and (others := [c for c in table.columns if c.holds_numbers and c not in used]):
        titles["left_out"] = tuple(str(column.place + 1) for column in others)
    if texts:
        items = joined(texts)
        table.refuse_any(items == "", texts[0])
        found = embedded_dataset(source, items, tuple(column.name for column in texts if column.name), vectors, titles)
    elif features[0].kind == "list":
        titles |= {"features": (features[0].name,)} if source.features else {}
        found = dataset_of(source, embedding_rows(table, features[0]), vectors, columns=titles)
    else:
        known = source.schema
        names = feature_names(features)
        if source.like and not set(map(fold, known.names or [""])) <= set(map(fold, names or ())):
            check_positions(None if known.names else names, table.name)
            names = None  # they were matched by position
        text = tuple(place for place, column in enumerate(features) if column.kind == "text")
        if len(features) == known.width:  # a query's column holds what the references' does, whatever it looks like
            text = known.text
        spellings = {place: features[place].codes_by_spelling() for place in text}
        found = dataset_of(
            source,
            table.numbers(features, text),
            vectors,
            names=names,
            spellings=spellings,
            columns=titles,
            places=[column.place for column in features],
            kept=[column.place for column in features if column.kept],
        )
        if text and not source.like:
            done = "will try the rows with and without" if found.training.schema.optional else "encoded"
            table.notes.append(f"{table.name}: {done} the categories of {listing(features[at] for at in text)}.")
    return found.noting(*table.notes)


def _may_hold_lists(column: Column) -> bool:
    """Whether it holds neither plain numbers nor words."""
    return column.kind in ("list", "other") or not (column.holds_numbers or column.cell(0)[:1].isalpha())


def _settle_kinds(table: Table) -> None:
    """Find the columns of embeddings, and settle the kinds that depend on the options."""
    source = table.source
    probable = []
    for column in table.columns:
        if kind := _kind_of_lists(column):
            column.kind = "list"
            if kind == "probable" and not has_embedding_name(column.name, surely=True):
                probable.append(column)
        elif column.name in source.categories and column.holds_numbers:
            column.kind = "text"
        elif column.kind == "mixed":
            column.kind = "text" if source.categorical or source.schema.text else "whole"
        elif column.kind == "blank" and column.name and source.missing == "median":
            column.kind = "real"
    # Beside many columns of numbers, what merely looks like an embedding is more likely a remark on them.
    if sum(column.holds_numbers for column in table.columns) >= FEWEST_SURE_FEATURES:
        for column in probable:
            column.kind = "other"


def _kind_of_lists(column: Column) -> str | None:
    if column.numbers is not None or not (column.is_string or column.kind in ("other", "list")):
        return None
    if is_numeric_type(getattr(column.cells.type, "value_type", column.cells.type)):
        return "list"
    return list_kind(column.name, column.cells.drop_null()[:20].to_pylist())
