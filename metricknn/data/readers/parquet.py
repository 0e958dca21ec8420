"""Parquet: one file, or the parts that Spark, Dask and Hugging Face write, with the class names that they carry."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from metricknn.data.extras import import_extra
from metricknn.data.names import listing
from metricknn.data.readers.batches import BATCH_ROWS, SAMPLE_ROWS, Batch, ColumnFile
from metricknn.data.readers.columns import Column, Kind
from metricknn.data.readers.containers import part_name
from metricknn.data.readers.embeddings import list_kind
from metricknn.data.readers.faults import Refusal, reading
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.signatures import parquet_parts


def read_parquet(path: Path, options: ReadOptions) -> FileRows:
    """The table in a file, folder or glob, with the test part where the parts' names mark one."""
    parts = parquet_parts(path)
    splits: dict[str, dict[Path, str]] = {"train": {}, "test": {}, "other": {}}
    for part, name in parts.items():
        splits[part_name(name)][part] = name
    if sum(map(bool, splits.values())) < 2:
        return _open(path, parts).table(options)
    if options.width or not splits["train"]:
        main = "test" if splits["test"] else "train"
        return _open(path, splits[main]).table(options).noting(f"{path.name}: took the {main} rows.")
    table = _open(path, splits["train"]).table(options)
    if splits["test"]:
        table = replace(table, test=_open(path, splits["test"]).table(table.options_for_queries(options)))
    if splits["other"]:
        table = table.noting(f"{path.name}: did not use {listing(map(repr, splits['other'].values()))}.")
    return table


def open_parquet(path: Path, options: ReadOptions) -> ColumnFile:
    """All the parts as one table."""
    return _open(path, parquet_parts(path))


def _open(path: Path, parts: dict[Path, str]) -> ColumnFile:
    for part, name in parts.items():
        file = _open_part(part)
        if sample := next(_arrow_batches(file, part, name, None, SAMPLE_ROWS), None):
            break
    else:
        raise ValueError(f"{path.name} is empty: it has no rows; export it again")
    if len(set(sample.column_names)) < sample.num_columns:
        raise ValueError(f"{path.name} has two columns of one name; rename one")
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    classes = _class_names(file)
    columns = []
    for place, name in enumerate(sample.column_names):
        values = getattr(sample[name], "storage", sample[name]).drop_null()  # Arrow's tensor type wraps a list
        kind = "text" if name in classes else _kind(name, values)
        cells = values.to_pylist() if kind not in ("list", "probable", "empty") else []
        columns.append(Column.of(place, name, "index" if name in index else kind, cells))
    notes = (
        [f"{path.name}: joined {len(parts):,} parts, from {next(iter(parts.values()))!r}."] if len(parts) > 1 else []
    )
    return ColumnFile(path.name, columns, partial(_batches, parts), notes)


def _open_part(path: Path) -> Any:
    parquet = import_extra("pyarrow.parquet", "formats", f"reading {path.name}")
    with reading(path):
        return parquet.ParquetFile(path)


def _arrow_batches(file: Any, path: Path, name: str, wanted: list[str] | None, rows: int) -> Iterator[Any]:
    """A part's rows. A folder such as ``label=elk`` in its ``name`` gives all of them a column."""
    import pyarrow as pa

    stored = set(file.schema_arrow.names)
    from_folders = {key: unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", name) if key not in stored}
    if absent := set(wanted or ()) - stored - set(from_folders):
        raise Refusal(
            f"{path} lacks {listing(map(repr, sorted(absent)))}, which other parts have; name one table's parts"
        )
    with reading(path):
        for batch in file.iter_batches(rows, columns=wanted and [column for column in wanted if column in stored]):
            for key, value in from_folders.items():
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                batch = batch.append_column(key, pa.array([cell] * len(batch), pa.string()))
            yield batch


def _batches(parts: dict[Path, str], columns: list[Column]) -> Iterator[Batch]:
    places = {column.name: column.place for column in columns}
    for path, name in parts.items():
        file = _open_part(path)
        classes = {column: names for column, names in _class_names(file).items() if column in places}
        start = 0
        for batch in _arrow_batches(file, path, name, list(places), BATCH_ROWS):
            frame = batch.select(list(places)).to_pandas(ignore_metadata=True, timestamp_as_object=True)
            for column, names in classes.items():
                frame[column] = _named_classes(frame[column], names, f"{column!r} of {name}")
            yield Batch(name, frame.rename(columns=places), partial(_row_name, start))
            start += len(frame)


def _row_name(start: int, row: int) -> str:
    return f"row {start + row} (counted from 0)"


def _kind(name: str, values: Any) -> Kind:
    if _is_numeric(values.type):
        return "real" if any(value % 1 for value in values.to_pylist()) else "whole"
    if hasattr(values.type, "value_field") and _is_numeric(values.type.value_type):
        return "list"
    return list_kind(name, values[:20].to_pylist()) or ("empty" if values.type.num_fields else "text")


def _is_numeric(arrow_type: Any) -> bool:
    return str(arrow_type).startswith(("int", "uint", "halffloat", "float", "double", "bool", "decimal"))


def _class_names(file: Any) -> dict[str, list[str]]:
    """For each column with Hugging Face's ClassLabel metadata, the name of each class number."""
    metadata = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    return {
        column: feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
    }


def _named_classes(numbers: Any, names: list[str], title: str) -> Any:
    if (numbers == -1).any():
        warnings.warn(
            f"the column {title} holds -1, which marks a hidden label and is no class, so a score on those rows "
            "means nothing; score a split whose labels are public, such as validation",
            stacklevel=2,
        )
    counts = Counter(names)
    # Two classes of one name must stay two.
    distinct = {number: name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)}
    return numbers.map(lambda number: distinct.get(number, f"{number:.0f}"), na_action="ignore")
