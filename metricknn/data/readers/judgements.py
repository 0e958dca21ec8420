"""Relevance judgements: an array, or a file of TREC's or BEIR's "qrels"."""

import csv
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.cell_values import is_number
from metricknn.data.data import Data
from metricknn.data.labels import as_text
from metricknn.data.readers import ReadOptions, file_format, read_matrix
from metricknn.data.readers.lines import text_lines

_LAYOUT = "a query, a reference and perhaps a grade"


def read_judgements(given: Any, queries: Data, references: Data) -> tuple[np.ndarray, np.ndarray]:
    """Distinct pairs of a query's and a reference's number, shaped (m, 2) and rising, and the grade of each.

    A text file names the rows of each side by their ids, or by their numbers from 0 if they have none.
    """
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        given = _read_text(path, queries, references) if file_format(path) == "text" else read_matrix(path)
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


def _read_text(path: Path, queries: Data, references: Data) -> list[tuple[int, int, float]]:
    query_places, reference_places = _places(queries, "queries"), _places(references, "references")
    judgements = []
    strangers = set()
    lines = ((number, line) for number, line in enumerate(text_lines(path, ReadOptions()), 1) if line.strip())
    for at, (number, line) in enumerate(lines):
        cells = line.split("\t") if "\t" in line else next(csv.reader([line])) if "," in line else line.split()
        if len(cells) == 4:  # TREC's second column is unused
            del cells[1]
        if len(cells) not in (2, 3):
            raise ValueError(f"line {number} of {path.name} has {len(cells)} columns, but must hold {_LAYOUT}")
        query, reference, grade = [*map(str.strip, cells), "1"][:3]
        if not at and query not in query_places and reference not in reference_places and not is_number(cells[-1]):
            continue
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
