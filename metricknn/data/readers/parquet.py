"""Parquet: one file, or the parts that Spark, Dask and Hugging Face write, with the class names that they carry."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from metricknn.data.names import LABEL_NAMES, fold, listing
from metricknn.data.readers.columns import read_columns
from metricknn.data.readers.contents import Dataset, base_name, part_name, read_parts
from metricknn.data.readers.embeddings import list_kind
from metricknn.data.readers.signatures import parquet_parts
from metricknn.data.readers.source import Refusal, Source, reading
from metricknn.data.readers.table import Table, joined_columns
from metricknn.data.tables import text_cells

_BATCH_ROWS = 4096
_INDEX = "__index_level_0__"  # pandas saves it only for a part whose index does not count
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")


def open_parquet(source: Source) -> Table | Dataset:
    """The table in a file, folder or glob; or its training and test rows, where the parts' names mark a split."""
    files = parquet_parts(source.path)
    # A folder such as label=dev holds a class. A key marks a split only if all its values name parts.
    pairs = [pair for name in files for pair in _PARTITION.findall(name)]
    asked = set(map(fold, (*LABEL_NAMES, *source.column_names)))
    columns = {key for key, value in pairs if base_name(value) or fold(key) in asked}
    splits: dict[str, dict[str, Path]] = {}
    for name, part in files.items():
        marks = _PARTITION.sub(lambda pair: "" if pair[1] in columns else f"{pair[2]}/", name)
        splits.setdefault(part_name(marks), {})[name] = part
    if len(splits) < 2 or source.is_table:
        return _table(source, files)
    return read_parts(source, splits, lambda part, some: read_columns(_table(part, some)))


def _table(source: Source, files: dict[str, Path]) -> Table:
    counts: Counter[str] = Counter()
    schemas: list[pa.Schema] = []

    def batches() -> Iterator[pa.Table]:
        for name, path in files.items():
            for batch in _batches(source, path, name):
                schemas.append(batch.schema)
                if differing := (set(batch.column_names) ^ set(schemas[0].names)) - {_INDEX}:
                    raise ValueError(
                        f"{path} lacks {listing(map(repr, sorted(differing)))}, which other parts have, or the other "
                        "way round; name one table's parts"
                    )
                counts[name] += len(batch)
                yield batch

    def row_name(row: int) -> str:
        for name in counts:
            if row < counts[name]:
                break
            row -= counts[name]
        return f"row {row} (counted from 0){f' in {name}' * (len(files) > 1)}"

    table = Table(source, joined_columns(source, batches()), row_name)
    index = (schemas[0].pandas_metadata or {}).get("index_columns", ())
    index = [one["name"] if isinstance(one, dict) else one for one in index]
    types = {field.name: field.type for schema in reversed(schemas) for field in schema}
    for column in table.columns:
        # The file has types, so digits that it holds as text are text. A `Column` spells out decimals too.
        column.declared = column.is_string and not pa.types.is_decimal(types[column.name])
        column.declared &= not (column.name in source.keep and f"{column.name}=" in "".join(files))  # a folder's digits
        if column.name in (*index, _INDEX):
            column.kind = "index"
    if len(files) > 1:
        table.notes.append(f"{source.name}: joined {len(files):,} parts, from {next(iter(files))!r}.")
    return table


def _batches(source: Source, path: Path, name: str) -> Iterator[pa.Table]:
    """A part's rows. A folder such as ``label=elk`` in its ``name`` gives all of them a column."""
    with reading(path), ParquetFile(path) as file:
        schema = file.schema_arrow
        if len(set(schema.names)) < len(schema.names):
            raise Refusal(f"{path.name} has two columns of one name; rename one")
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features") or {}
        # pandas only describes an index that counts.
        indexes = (schema.pandas_metadata or {}).get("index_columns", ())
        ranges = {
            one["name"]: iter(numbers)
            for one in indexes
            if isinstance(one, dict) and one["name"] and one["name"] not in schema.names
            if len(numbers := range(one["start"], one["stop"], one["step"])) == file.metadata.num_rows
        }
        for batch in file.iter_batches(_BATCH_ROWS):
            columns = {key: _plain(source, key, batch[key], features.get(key)) for key in schema.names}
            columns |= {key: pa.array(islice(numbers, len(batch))) for key, numbers in ranges.items()}
            for key, value in _PARTITION.findall(name):
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                columns.setdefault(key, pa.array([cell] * len(batch), pa.string()))
            yield pa.table(columns, metadata=schema.metadata)


def _plain(source: Source, name: str, cells: pa.Array, feature: object) -> pa.Array:
    """A column's cells as they can be joined with other parts'. ``feature`` is what Hugging Face notes about it.

    Long cells are not held in memory if they are images or sounds, or are dropped.
    """
    is_blob = "binary" in str(cells.type) and not list_kind(name, cells[:9].drop_null().to_pylist())
    if (is_blob or name in source.drop) and cells.nbytes > 1000 * len(cells):
        return pa.nulls(len(cells))
    match feature:
        case {"_type": "ClassLabel", "names": list(classes)} if classes:
            numbers = cells.to_pylist()
            if -1 in numbers and source.reads("labels"):
                warnings.warn(
                    f"the column {name!r} of {source.name} holds -1, which marks a hidden label and is no class, so a "
                    "score on those rows means nothing; score a split whose labels are public, such as validation",
                    stacklevel=2,
                )
            counts = Counter(classes)
            # Two classes of one name must stay two.
            distinct = {number: one if counts[one] == 1 else f"{one} ({number})" for number, one in enumerate(classes)}
            return text_cells(map(distinct.get, numbers, numbers))
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
