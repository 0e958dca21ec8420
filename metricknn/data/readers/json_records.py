"""JSON lines, and JSON documents that hold a table.

Python parses them, since PyArrow's reader takes no documents, rounds 64-bit integers and refuses mixed columns.
"""

import json
import re
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any

from metricknn.data.readers.lines import text_lines, whole_text
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.table import Table, table_of_records

_GROWTH = 6  # Python's objects take several times the memory of their text


def open_json(path: Path, options: ReadOptions) -> Table:
    """An object on each line, or one list of objects. Nested objects give columns such as ``metadata.label``."""
    lines = ((number, line) for number, line in enumerate(text_lines(path, options), 1) if line.strip())
    head = list(islice(lines, 2))
    starts_with_row = head and re.fullmatch(r"\{.*\}|\[[^{]*\]", head[0][1].strip())
    try:
        if starts_with_row and (len(head) > 1 or ".json" not in map(str.lower, path.suffixes)):
            records = ((number, _flattened(_parsed(line, path, number))) for number, line in chain(head, lines))
            return table_of_records(path.name, records, options)
        listed = _listed_records(_parsed(whole_text(path, options, _GROWTH), path, 1), path)
        return table_of_records(path.name, enumerate(map(_flattened, listed), 1), options, "record")
    except RecursionError:
        raise ValueError(f"{path.name} is nested too deeply to be a table; save an object on each line") from None


def _parsed(text: str, path: Path, first_line: int) -> Any:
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
        if isinstance(value, dict) and "0" not in value and "indices" not in value:  # those are vectors
            cells |= _flattened(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = value
    return cells
