"""JSON lines, and JSON documents that hold a table.

Python parses them, since PyArrow's reader takes no documents, rounds 64-bit integers and refuses mixed columns.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from metricknn.data.readers.source import Source
from metricknn.data.readers.table import Table, table_of_records

_GROWTH = 6  # Python's objects take several times the memory of their text


def open_json(source: Source) -> Table:
    """An object on each line, or one list of objects. Nested objects give columns such as ``metadata.label``."""

    def parsed(text: str, first_line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            line = first_line + error.lineno - 1
            raise ValueError(f"line {line} of {source.name} is not JSON ({error.msg}); mend or delete it") from None

    lines = source.lines()
    head = list(islice(lines, 2))
    starts_with_row = head and re.fullmatch(r"\s*(\{.*\}|\[[^{]*\])", head[0][1])
    try:
        if starts_with_row and (len(head) > 1 or ".json" not in map(str.lower, source.path.suffixes)):
            records = ((number, _flattened(parsed(line, number))) for number, line in chain(head, lines))
            return table_of_records(source, records)
        listed, notes = _listed_records(parsed(source.text(_GROWTH).rstrip(), 1), source.name)
        return replace(table_of_records(source, enumerate(map(_flattened, listed), 1), "record"), notes=notes)
    except RecursionError:
        raise ValueError(f"{source.name} is nested too deeply to be a table; save an object on each line") from None


def _listed_records(document: Any, file: str) -> tuple[Iterable[Any], list[str]]:
    """The rows of a list, of the one list of objects under a key, or of an object of columns; and any notes."""
    if isinstance(document, list):
        return document, []
    values = list(document.values()) if isinstance(document, dict) else []
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1:
        return lists[0], []
    if not all(isinstance(value, list | dict) for value in values) or len(set(map(len, values))) != 1:
        raise ValueError(f"{file} is JSON, but not a table; save an object on each line, or a list of objects")
    # pandas writes each column as an object, by row.
    rows = next((value for value in values if isinstance(value, dict)), {})
    columns = [list(map(value.get, rows)) if isinstance(value, dict) else value for value in values]
    note = f"{file}: took each of its {len(columns):,} keys for a column; if they name rows, save a list of objects."
    return (dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)), [note]


def _flattened(record: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(record, dict):
        return {"value": record}
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict) and "0" not in value and "indices" not in value:  # those are vectors
            cells |= _flattened(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = value
    return cells
