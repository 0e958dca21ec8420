"""Parquet: one file, or the parts that Spark, Dask and Hugging Face write, with the class names that they carry."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from metricknn.data.names import LABEL_NAMES, fold, listing
from metricknn.data.readers.contents import Dataset, base_name, part_name, read_parts
from metricknn.data.readers.embeddings import list_kind
from metricknn.data.readers.faults import Refusal, reading
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.roles import read_columns
from metricknn.data.readers.signatures import parquet_parts
from metricknn.data.readers.table import Table, joined_columns

_BATCH_ROWS = 4096
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")


def open_parquet(path: Path, options: ReadOptions) -> Table | Dataset:
    """The table in a file, folder or glob; or its training and test rows, where the parts' names mark a split."""
    files = {name: part for part, name in parquet_parts(path).items()}
    # A folder such as label=dev holds a class. A key marks a split only if all its values name parts.
    pairs = [pair for name in files for pair in _PARTITION.findall(name)]
    asked = set(map(fold, (*LABEL_NAMES, *options.column_names)))
    columns = {key for key, value in pairs if base_name(value) or fold(key) in asked}
    splits: dict[str, dict[str, Path]] = {}
    for name, part in files.items():
        marks = _PARTITION.sub(lambda pair: "" if pair[1] in columns else f"{pair[2]}/", name)
        splits.setdefault(part_name(marks), {})[name] = part
    if len(splits) < 2 or options.is_table:
        return _table(path.name, files, options)
    return read_parts(
        path.name, splits, lambda some, how: read_columns(_table(path.name, some, how), how, path), options
    )


def _table(title: str, files: dict[str, Path], options: ReadOptions) -> Table:
    counts: Counter[str] = Counter()
    schemas: list[pa.Schema] = []

    def batches() -> Iterator[pa.Table]:
        for name, path in files.items():
            for batch in _batches(path, name, options):
                schemas.append(batch.schema)
                if differing := set(batch.column_names) ^ set(schemas[0].names):
                    raise Refusal(
                        f"{path} lacks {listing(map(repr, sorted(differing)))}, which other parts have, or the other "
                        "way round; name one table's parts"
                    )
                counts[name] += len(batch)
                yield batch

    def row_name(row: int) -> str:
        ends = np.cumsum([0, *counts.values()])
        part = np.searchsorted(ends, row, "right") - 1
        return f"row {row - ends[part]} (counted from 0){f' in {list(counts)[part]}' * (len(files) > 1)}"

    table = Table(title, joined_columns(title, batches(), options), row_name)
    index = (schemas[0].pandas_metadata or {}).get("index_columns", ())
    for column in table.columns:
        column.declared = column.is_string  # the file has types, so digits that it holds as text are text
        if column.name in index:
            column.kind = "index"
    if len(files) > 1:
        table.notes.append(f"{title}: joined {len(files):,} parts, from {next(iter(files))!r}.")
    return table


def _batches(path: Path, name: str, options: ReadOptions) -> Iterator[pa.Table]:
    """A part's rows. A folder such as ``label=elk`` in its ``name`` gives all of them a column."""
    with reading(path), ParquetFile(path) as file:
        schema = file.schema_arrow
        if len(set(schema.names)) < len(schema.names):
            raise Refusal(f"{path.name} has two columns of one name; rename one")
        classes = _class_names(schema)
        for batch in file.iter_batches(_BATCH_ROWS):
            columns = {key: _plain(key, cells, options) for key, cells in zip(schema.names, batch.columns, strict=True)}
            for key in classes.keys() & columns:
                columns[key] = _named_classes(columns[key], classes[key], f"{key!r} of {name}", options)
            for key, value in _PARTITION.findall(name):
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                columns.setdefault(key, pa.array([cell] * len(batch), pa.string()))
            yield pa.table(columns, metadata=schema.metadata)


def _plain(name: str, cells: pa.Array, options: ReadOptions) -> pa.Array:
    """Cells that can be joined with other parts'. Images, sounds and dropped columns are not held in memory."""
    is_blob = "binary" in str(cells.type) and cells.nbytes > 1000 * len(cells)
    if name in options.drop or (is_blob and not list_kind(name, cells[:9].drop_null().to_pylist())):
        return pa.nulls(len(cells))
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """For each column with Hugging Face's ClassLabel metadata, the name of each class number."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    return {
        column: feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
    }


def _named_classes(cells: pa.Array, names: list[str], title: str, options: ReadOptions) -> pa.Array:
    numbers = cells.to_pylist()
    if -1 in numbers and options.reads("labels"):
        warnings.warn(
            f"the column {title} holds -1, which marks a hidden label and is no class, so a score on those rows "
            "means nothing; score a split whose labels are public, such as validation",
            stacklevel=2,
        )
    counts = Counter(names)
    # Two classes of one name must stay two.
    distinct = {number: name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)}
    return pa.array([None if number is None else distinct.get(number, str(number)) for number in numbers], pa.string())
