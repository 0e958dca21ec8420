"""Parquet files: a column for each feature, or one column of lists as Hugging Face datasets write it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.readers.batches import Batch, column_values, join_batches
from metricknn.data.readers.columns import Column, Kind, assign_roles
from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.stored import Stored

_SAMPLE_ROWS = 200
_BATCH_ROWS = 4096


def read_parquet(path: Path, options: ReadOptions) -> FileRows:
    """The table in a Parquet file."""
    file, columns = _open(path)
    roles = assign_roles(path.name, columns, options)
    return join_batches(path.name, _batches(path, file, [*roles.features, *roles.vectors.values()]), roles, options)


def open_parquet_vectors(path: Path) -> dict[str, Stored]:
    """The columns of a file that is given for its labels or groups alone."""
    file, columns = _open(path)

    def load(column: Column) -> np.ndarray:
        return np.concatenate([column_values(path.name, batch, column) for batch in _batches(path, file, [column])])

    return {
        column.name: Stored(
            f"{column} in {path.name}", (file.metadata.num_rows,), np.dtype(object), partial(load, column)
        )
        for column in columns
        if column.kind not in ("index", "list", "empty")
    }


def _open(path: Path) -> tuple[Any, list[Column]]:
    parquet = import_extra("pyarrow.parquet", "formats", f"reading {path.name}")
    with reading(path):
        file = parquet.ParquetFile(path)
        sample = next(file.iter_batches(_SAMPLE_ROWS), None)
    if sample is None:
        raise ValueError(f"{path.name} is empty: it has no rows; export it again")
    if len(set(sample.column_names)) < sample.num_columns:
        raise ValueError(f"{path.name} has two columns of one name; rename one")
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    columns = []
    for place, name in enumerate(sample.column_names):
        values = _unwrapped(sample[name]).drop_null()
        kind = "index" if name in index else _kind(values)
        repeats = kind not in ("list", "empty") and len(set(values.to_pylist())) < len(values)
        columns.append(Column(place, name, kind, repeats))
    return file, columns


def _unwrapped(values: Any) -> Any:
    return getattr(values, "storage", values)  # Arrow's tensor type wraps a list


def _kind(values: Any) -> Kind:
    if hasattr(values.type, "value_field"):
        return "list" if _is_numeric(values.type.value_type) else "empty"
    if values.type.num_fields:
        return "empty"
    if _is_numeric(values.type):
        return "real" if any(value % 1 for value in values.to_pylist()) else "whole"
    return "text"


def _is_numeric(arrow_type: Any) -> bool:
    return str(arrow_type).startswith(("int", "uint", "halffloat", "float", "double", "bool", "decimal"))


def _batches(path: Path, file: Any, columns: list[Column]) -> Iterator[Batch]:
    places = {column.name: column.place for column in columns}
    start = 0
    with reading(path):
        for batch in file.iter_batches(_BATCH_ROWS, columns=list(places)):
            frame = batch.to_pandas(ignore_metadata=True, timestamp_as_object=True).rename(columns=places)
            yield Batch(frame, partial(_row_name, start))
            start += len(frame)


def _row_name(start: int, row: int) -> str:
    return f"row {start + row} (counted from 0)"
