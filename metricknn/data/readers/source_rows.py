"""Some rows of a user's file, as the columns of a CSV that people can read and that every command takes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.names import fold
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.signatures import open_file, source_format
from metricknn.data.readers.source import Source
from metricknn.data.readers.table import Table
from metricknn.data.rows import Selected, read
from metricknn.data.sparse import is_sparse, read_sparse

Columns = dict[str, list[Any]]


def source_columns(
    path: FilePath | None, data: Data, numbers: np.ndarray, options: ReadOptions, output: FilePath
) -> Columns:
    """Some rows of the ``data`` that was read whole from ``path``, for the file ``output``.

    A table's rows are copied. Others get their texts, their images' paths, or else their features.
    """
    table = None if path is None else _table(Source.of(path, options))
    columns = {} if table is None else _copied(table, numbers, data.schema.names)
    names = data.schema.item_columns or ("text",)
    if data.items is not None and data.texts is None:
        paths = [os.path.relpath(item, Path(output).parent) for item in data.items[numbers]]
        columns[(data.schema.item_columns or ("path",))[0]] = paths
    elif data.items is not None and table is None:
        lines = [item.split("\n", len(names) - 1) + [""] * len(names) for item in data.items[numbers]]
        columns = {name: [parts[place] for parts in lines] for place, name in enumerate(names)}
    elif table is None:
        columns = _features(data, numbers)
    id_name = data.columns.get("ids", ("row",))[0]
    return columns if fold(id_name) in map(fold, columns) else {id_name: data.row_names[numbers].tolist(), **columns}


def _table(source: Source) -> Table | None:
    """The file's cells once more, since its rows hold only codes for categories, and nothing of columns left out."""
    path = source.path
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is a pipe, but is read twice to copy its rows; save it as a file")
    form = source_format(source)
    if form in ("images", "awa2"):
        return None
    opened = open_file(replace(source, drop=()) if form == "parquet" else source)
    return opened if isinstance(opened, Table) else None


def _copied(table: Table, numbers: np.ndarray, features: Sequence[str] | None) -> Columns:
    """Columns without names are numbered from 0, which counts as no names. Of repeated names, the later get numbers.

    Decimal commas that were inferred become points, since the rows may join those of another file.
    """
    columns: Columns = {}
    names = set(features or ["", *map(str, range(len(table.columns)))])
    measured = [column for column in table.columns if column.holds_numbers and column.name in names]
    has_commas = not table.source.decimal and table.decimal_mark(measured) == ","
    labels = [table.column(name, "`label_column`") for name in table.source.label_column or ()]
    for column in table.columns:
        name = column.name or (
            "label" if column in labels else "index" if column.kind == "index" else str(column.place)
        )
        cells = column.cells.take(numbers).to_pylist()
        if has_commas and column.is_string and column in measured:
            cells = [cell and cell.replace(".", "").replace(",", ".") for cell in cells]
        columns[f"{name}.{column.place}" if name in columns else name] = cells
    return columns


def _features(data: Data, numbers: np.ndarray) -> Columns:
    rows = Selected(data.rows, numbers)
    if is_sparse(rows):  # as Spark prints a sparse vector
        matrix = read_sparse(rows)
        spans = map(slice, matrix.indptr[:-1], matrix.indptr[1:])
        cells = [f"({rows.shape[1]},{matrix.indices[at].tolist()},{matrix.data[at].tolist()})" for at in spans]
        return {"embedding": cells}
    names = data.schema.names or map(str, range(rows.shape[1]))
    return dict(zip(names, read(rows).T.tolist(), strict=True))
