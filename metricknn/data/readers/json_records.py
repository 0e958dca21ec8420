"""JSON lines, and JSON documents that hold a table."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from metricknn.data.readers.batches import SAMPLE_ROWS, ColumnFile, NamedRow, batches_of
from metricknn.data.readers.columns import Column, Kind
from metricknn.data.readers.dialect import column_kind
from metricknn.data.readers.embeddings import list_kind
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.text import as_written, text_lines


def open_json(path: Path, options: ReadOptions) -> ColumnFile:
    """An object on each line, or one list of objects. Nested objects give columns such as ``metadata.label``."""
    sample = [record for _, record in islice(_json_records(path, options), SAMPLE_ROWS)]
    names = list(dict.fromkeys(chain.from_iterable(sample)))
    columns = []
    for place, name in enumerate(names):
        cells = [record[name] for record in sample if record.get(name) is not None]
        columns.append(Column.of(place, name, _json_kind(name, cells), list(map(str, cells))))

    def rows() -> Iterator[NamedRow]:
        return ((row_name, list(map(record.get, names))) for row_name, record in _json_records(path, options))

    return ColumnFile(path.name, columns, partial(batches_of, path.name, rows))


def _json_kind(name: str, cells: list[Any]) -> Kind:
    if any(isinstance(cell, list | dict) for cell in cells):
        return list_kind(name, cells) or "empty"
    return column_kind(name, list(map(str, cells))) if cells else "empty"


def _json_records(path: Path, options: ReadOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    lines = ((number, line) for number, line in enumerate(text_lines(path, options), 1) if line.strip())
    head = list(islice(lines, 2))
    starts_with_row = head and re.fullmatch(r"\{.*\}|\[[^{]*\]", head[0][1].strip())
    if starts_with_row and (len(head) > 1 or ".json" not in map(str.lower, path.suffixes)):
        for number, line in chain(head, lines):
            yield f"line {number}", _flattened(_parse_json(line, path, number))
        return
    document = _parse_json("".join(text_lines(path, options)), path, 1)
    for number, record in enumerate(_listed_records(document, path), 1):
        yield f"record {number}", _flattened(record)


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise ValueError(f"line {line} of {path.name} is not JSON ({error.msg}); mend or delete it") from None


def _listed_records(document: Any, path: Path) -> Iterable[Any]:
    """The rows of a list, of the one list of objects under a key, or of an object with a list for each column."""
    if isinstance(document, list):
        return document
    values = list(document.values()) if isinstance(document, dict) else []
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1:
        return lists[0]
    # pandas writes each column as an object, by row.
    columns = [list(value.values()) if isinstance(value, dict) else value for value in values]
    if not all(isinstance(column, list) for column in columns) or len(set(map(len, columns))) != 1:
        raise ValueError(f"{path.name} is JSON, but not a table; save an object on each line, or a list of objects")
    return (dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True))


def _flattened(record: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(record, dict):
        return {"value": record}
    cells: dict[str, Any] = {}
    for key, value in record.items():
        is_vector = isinstance(value, dict) and ("0" in value or "indices" in value)
        if isinstance(value, str):
            cells[prefix + key] = as_written(value) or None
        elif isinstance(value, dict) and not is_vector:
            cells |= _flattened(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = value
    return cells
