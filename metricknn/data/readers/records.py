"""Text formats whose rows come as Python values: JSON lines, ARFF and word vectors."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from metricknn.data.cell_values import is_number
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.batches import SAMPLE_ROWS, Batch, ColumnFile
from metricknn.data.readers.columns import Column, Kind
from metricknn.data.readers.dialect import column_kind
from metricknn.data.readers.embeddings import list_kind
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.text import as_written, text_lines

NamedRow = tuple[str, list[Any]]
"""What errors call a row, such as ``line 12``, and its cells."""

_BATCH_ROWS = 512
# liac-arff cuts an integer's fraction off, and knows neither dates nor the ranges that KEEL writes.
_ARFF_NUMBER = re.compile(r"^(\s*@attribute\s[^{]*\s)(integer|real|numeric)\s*(\[.*\])?\s*$", re.I)
_ARFF_DATE = re.compile(r"""^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)date\b.*""", re.I)


def _batches(file: str, rows: Callable[[], Iterator[NamedRow]], _: list[Column]) -> Iterator[Batch]:
    import pandas as pd

    remaining = rows()
    while batch := list(islice(remaining, _BATCH_ROWS)):
        names, cells = zip(*batch, strict=True)
        frame = pd.DataFrame(list(cells), dtype=object)
        yield Batch(file, frame, names.__getitem__)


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

    return ColumnFile(path.name, columns, partial(_batches, path.name, rows))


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


def open_arff(path: Path, options: ReadOptions) -> ColumnFile:
    """Weka's format, through the liac-arff that scikit-learn carries: SciPy's reader takes no text or sparse rows."""
    attributes, first_rows = _arff(path, options)
    sample = [cells for _, cells in islice(first_rows, SAMPLE_ROWS)]
    columns = []
    for place, (name, declared) in enumerate(attributes):
        cells = [str(row[place]) for row in sample if row[place] is not None]
        nominal = isinstance(declared, list)
        kind = column_kind(name, cells)
        if nominal and (options.categorical is True or not all(map(is_number, declared))):
            kind = "text"
        columns.append(Column.of(place, name, kind, cells))
    named = any(fold(column.name) in LABEL_NAMES for column in columns)
    columns[-1].usual_label = not named and (isinstance(attributes[-1][1], list) or options.task == "regression")
    return ColumnFile(path.name, columns, partial(_batches, path.name, lambda: _arff(path, options)[1]))


def _arff(path: Path, options: ReadOptions) -> tuple[list[Any], Iterator[NamedRow]]:
    from sklearn.externals import _arff as liac

    line = 0

    def lines() -> Iterator[str]:
        nonlocal line
        for text in text_lines(path, options):
            line += 1
            text = text.strip()
            if text.startswith("@"):
                text = _ARFF_DATE.sub(
                    r"\1string", _ARFF_NUMBER.sub(r"\1numeric", re.sub(r"\t|(?<!\s)(?={)", " ", text))
                )
            yield text

    def checked(step: Callable[[], Any]) -> Any:
        try:
            return step()
        except liac.ArffException as error:
            error.line = line
            raise ValueError(f"{path.name} is not valid ARFF; mend the line that this names: {error}") from None

    file = checked(lambda: liac.load(lines(), return_type=liac.DENSE_GEN))
    cells = iter(partial(checked, partial(next, file["data"], None)), None)
    return file["attributes"], ((f"line {line}", row) for row in cells)


def are_word_vectors(lines: list[str], options: ReadOptions) -> bool:
    """Whether a text file starts as word2vec and fastText write one, or as GloVe does: without the line of counts."""
    rows = [line.rstrip().split(" ") for line in lines if line.strip()]
    if len(rows) < 3:
        return False
    if _counts(lines[0]):
        return len(rows[1]) == len(rows[2]) == int(rows[0][1]) + 1 > 2
    words = [row[0] for row in rows]
    numbers = [cell for row in rows[:3] for cell in row[1:]]
    return (
        not (options.labelled or options.label_column or options.header or options.drop or options.group_column)
        and len(set(words)) == len(words) > 2 * sum(map(is_number, words))
        and len(rows[0]) == len(rows[1]) > 2
        and all(is_number(cell) and "," not in cell for cell in numbers)
        and all("." in "".join(row[1:]) and not re.search(r"[\t,;|]-?\d*\.\d", row[0]) for row in rows[:3])
    )


def _counts(line: str) -> list[int]:
    return list(map(int, line.split())) if re.fullmatch(r"\d+ \d+", line.strip()) else []


def open_word_vectors(path: Path, options: ReadOptions) -> ColumnFile:
    """A word and its numbers on each line. No quote means anything, and a word may hold spaces."""

    def rows() -> Iterator[NamedRow]:
        lines = ((f"line {number}", line.rstrip()) for number, line in zip(count(1), text_lines(path, options)))
        lines = (line for line in lines if line[1])
        first = next(lines)
        counts = _counts(first[1])
        width = counts[1] if counts else first[1].count(" ")
        found = 0
        for row_name, line in lines if counts else chain([first], lines):
            word = line.rsplit(" ", width)[0]
            if " " in word and is_number(word.rpartition(" ")[2]) and "." in word.rpartition(" ")[2]:
                word = word.partition(" ")[0]  # a line with too many numbers, which is then refused
            found += 1
            yield row_name, [word, line[len(word) :]]
        if counts and found != counts[0]:
            raise ValueError(
                f"{path.name} has {found:,} vectors, but its first line says {counts[0]:,}; mend that line"
            )

    columns = [Column(0, "word", "text", usual_id=True), Column(1, "vector", "list")]
    return ColumnFile(path.name, columns, partial(_batches, path.name, rows))
