"""Relevance judgements: an array, or a file of TREC's or BEIR's "qrels"."""

import csv
import os
import re
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.cell_values import is_number
from metricknn.data.data import Data
from metricknn.data.labels import as_text
from metricknn.data.readers import ReadOptions, file_format, read_matrix
from metricknn.data.readers.lines import text_lines
from metricknn.data.readers.signatures import open_file

_LAYOUT = "a query, a reference and perhaps a grade"
_ROLES = ("quer|qid|topic|question", "doc|corpus|ref|passage|pid", "grade|score|rel|label")
"""What the names of a query's, a reference's and a grade's column contain."""


def read_judgements(given: Any, queries: Data, references: Data) -> tuple[np.ndarray, np.ndarray]:
    """Distinct pairs of a query's and a reference's number, shaped (m, 2) and rising, and the grade of each.

    A file names the rows of each side by their ids, or by their numbers from 0 if they have none.
    """
    if isinstance(given, str | os.PathLike):
        given = _read_file(Path(given), queries, references)
    table = to_numpy(given)
    if table.ndim != 2 or table.shape[1] not in (2, 3) or not len(table):
        raise ValueError(f"each line of `relevant` must hold {_LAYOUT}, but its shape is {table.shape}")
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


def _read_file(path: Path, queries: Data, references: Data) -> list[tuple[int, int, float]]:
    query_places, reference_places = _places(queries, "queries"), _places(references, "references")
    judgements = []
    strangers = set()
    lines = _lines(path)
    start, first = next(lines, (1, [""]))
    named = first[0] in query_places or not reference_places.keys().isdisjoint(first[1:])
    is_header = not first[0] or not (named or is_number(first[-1]))
    order = _order(first if is_header else ["?"] * len(first))
    for number, cells in chain([] if is_header else [(start, first)], lines):
        places = order if len(cells) == len(first) else _order(["?"] * len(cells))
        if len(places) not in (2, 3):
            raise ValueError(f"line {number} of {path.name} has {len(cells)} columns, but must hold {_LAYOUT}")
        query, reference, grade = [*(cells[place] for place in places), "1"][:3]
        if not is_number(grade):
            raise ValueError(f"line {number} of {path.name} has {grade!r} for a grade; write a number")
        if query not in query_places and queries.ids is not None:
            strangers.add(query)
        elif query not in query_places:
            raise _unknown(path, number, query, queries, "query")
        elif reference not in reference_places:
            raise _unknown(path, number, reference, references, "reference")
        else:
            judgements.append((query_places[query], reference_places[reference], float(grade)))
    if not judgements:
        raise ValueError(f"{path.name} judges none of the queries; check that both write their identifiers alike")
    if strangers:
        message = f"{len(strangers):,} queries of {path.name}, such as {min(strangers)!r}, were not given"
        warnings.warn(f"{message}, and are left out", stacklevel=4)
    return judgements


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number of each line that is not blank, and its cells as text. A table's first line is its names."""
    if file_format(path) == "text":
        for number, line in enumerate(text_lines(path, ReadOptions()), 1):
            separator = next((mark for mark in "\t;," if mark in line), None)
            cells = next(csv.reader([line], delimiter=separator)) if separator else line.split()
            if "".join(cells).strip():
                yield number, list(map(str.strip, cells))
        return
    from metricknn.data.readers.table import Table

    table = open_file(path, ReadOptions())
    if isinstance(table, Table):
        names = [table.names] if any(table.names) else []
        rows = [*names, *zip(*(table.values(column).tolist() for column in table.columns), strict=True)]
    else:
        rows = read_matrix(path).tolist()
    for number, row in enumerate(rows, 1):
        yield number, [as_text(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in row]


def _order(names: list[str]) -> list[int]:
    """The places of the query, the reference and any grade, by their columns' names or else by their order."""
    places = [place for place, name in enumerate(names) if name]  # pandas' index has none
    found = [[place for place in places if re.search(words, names[place].lower())] for words in _ROLES]
    if len(found[0]) == len(found[1]) == 1 and found[0] != found[1]:
        others = [place for place in places if place not in found[0] + found[1]]
        return found[0] + found[1] + ([place for place in others if place in found[2]] or others)
    return [places[0], *places[2:]] if len(places) == 4 else places  # TREC's second column is unused


def _places(rows: Data, side: str) -> dict[str, int]:
    places = {as_text(name): place for place, name in enumerate(rows.row_names.tolist())}
    if len(places) < len(rows):
        raise ValueError(f"some {side} share an identifier, so judgements cannot name them; make them distinct")
    return places


def _unknown(path: Path, line: int, name: str, rows: Data, side: str) -> ValueError:
    fault = f"they are numbered 0 to {len(rows) - 1}; count from 0, or name their identifiers with `id_column`"
    if rows.ids is not None:
        fault = "none has that identifier; add the row, or drop the line"
    return ValueError(f"line {line} of {path.name} names the {side} {name!r}, but {fault}")
