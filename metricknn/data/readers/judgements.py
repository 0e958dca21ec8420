"""Relevance judgements: a query, a reference and perhaps a grade, from a file, an array or a frame."""

import os
import re
import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from metricknn.data.arrays import column_names, to_numpy
from metricknn.data.cell_values import is_number
from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.readers.joins import places_by_id
from metricknn.data.readers.links import cell_keys, open_table, require_valid, row_numbers

_JUDGEMENT = "a query, a reference and perhaps a grade"
_JUDGEMENT_ROLES = ("quer|qid|topic|question", "doc|corpus|ref|passage|pid", "grade|score|rel|label")
"""What the names of a query's, a reference's and a grade's column contain."""


def read_judgements(given: Any, queries: Data, references: Data) -> tuple[np.ndarray, np.ndarray]:
    """Distinct pairs of a query's and a reference's number, shaped (m, 2) and rising, and the grade of each.

    They are given as an array or a frame of numbers, or as a file such as TREC's or BEIR's "qrels". A file names the
    rows of each side by their ids, or by their numbers from 0 if they have none.
    """
    table = _read_qrels(given, queries, references) if isinstance(given, str | os.PathLike) else to_numpy(given)
    if titles := column_names(given):
        table = table[:, _judgement_order(titles)]
    if table.ndim != 2 or table.shape[1] not in (2, 3) or not len(table):
        raise ValueError(f"each line of `relevant` must hold {_JUDGEMENT}, but its shape is {table.shape}")
    if table.dtype.kind not in "iuf" or not np.isfinite(table).all() or (table[:, :2] % 1).any():
        raise ValueError("`relevant` must hold whole row numbers, counted from 0, and finite grades")
    for numbers, rows, side in zip(table.T, (queries, references), ("query", "reference"), strict=False):
        for number in numbers[(numbers < 0) | (numbers >= len(rows))][:1]:
            raise ValueError(f"`relevant` names {side} {number:.0f}, but they are numbered 0 to {len(rows) - 1}")
    table = np.unique(np.c_[table, np.ones(len(table))][:, :3], axis=0)
    pairs = table[:, :2].astype(np.int64)
    for query, reference in pairs[1:][(pairs[1:] == pairs[:-1]).all(axis=1)][:1]:
        names = f"query {queries.row_names[query]} and reference {references.row_names[reference]}"
        raise ValueError(f"`relevant` has two grades for {names}; keep one")
    if table[:, 2].max() <= 0:
        raise ValueError("no grade in `relevant` is above 0, so there is nothing to retrieve")
    return pairs, table[:, 2]


def _read_qrels(path: FilePath, queries: Data, references: Data) -> np.ndarray:
    query_places, reference_places = places_by_id(queries.ids), places_by_id(references.ids)

    def is_header(first: list[str]) -> bool:
        names_a_row = first[0] in query_places or first[0].isdecimal() or reference_places.keys() & first[1:]
        return not (names_a_row or is_number(first[-1]))

    table = open_table(path, "utf-8", "judgements", is_header)
    order = _judgement_order(table.names)
    if len(order) not in (2, 3):
        raise ValueError(f"{table.name} has {len(table.columns)} columns, but each line must hold {_JUDGEMENT}")
    asking, judged, *grades = (cell_keys(table, table.columns[place]) for place in order)
    for cells in grades:
        require_valid(table, cells, map(is_number, cells), "has {!r} for a grade; write a number")
    # A file may judge more queries than are given.
    is_stranger = np.array([bool(query_places) and key not in query_places for key in asking])
    if is_stranger.all():
        raise ValueError(f"{table.name} judges none of the queries; check that both write their identifiers alike")
    if strangers := set(compress(asking, is_stranger)):
        message = f"{len(strangers):,} queries of {table.name}, such as {min(strangers)!r}, were not given"
        warnings.warn(f"{message}, and are left out", stacklevel=4)
    query_numbers = row_numbers(table, asking, query_places, len(queries), "the query ", is_stranger)
    reference_numbers = row_numbers(table, judged, reference_places, len(references), "the reference ", is_stranger)
    return np.array([query_numbers, reference_numbers, *grades], float).T[~is_stranger]


def _judgement_order(names: Sequence[str]) -> list[int]:
    """The places of the query, the reference and any grade, by their columns' names or else by their order."""
    places = range(len(names))
    query, reference, grade = ([at for at in places if re.search(role, names[at], re.I)] for role in _JUDGEMENT_ROLES)
    if len(query) == len(reference) == 1 and query != reference:
        others = [place for place in places if place not in query + reference]
        return query + reference + ([place for place in others if place in grade] or others)
    return [0, 2, 3] if len(names) == 4 else list(places)  # TREC's second column is unused
