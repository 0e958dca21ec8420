"""Weka's ARFF, through the liac-arff that scikit-learn carries. SciPy's reader takes no text or sparse rows."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from metricknn.data.cell_values import is_number
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.batches import SAMPLE_ROWS, ColumnFile, NamedRow, batches_of
from metricknn.data.readers.columns import Column
from metricknn.data.readers.dialect import column_kind
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.text import text_lines

# liac-arff cuts an integer's fraction off, and knows neither dates nor the ranges that KEEL writes.
_NUMBER = re.compile(r"^(\s*@attribute\s[^{]*\s)(integer|real|numeric)\s*(\[.*\])?\s*$", re.I)
_DATE = re.compile(r"""^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)date\b.*""", re.I)


def open_arff(path: Path, options: ReadOptions) -> ColumnFile:
    """The labels are usually the last attribute. A nominal one whose values are numbers is taken as numbers."""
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
    return ColumnFile(path.name, columns, partial(batches_of, path.name, lambda: _arff(path, options)[1]))


def _arff(path: Path, options: ReadOptions) -> tuple[list[Any], Iterator[NamedRow]]:
    from sklearn.externals import _arff as liac

    line = 0

    def lines() -> Iterator[str]:
        nonlocal line
        for text in text_lines(path, options):
            line += 1
            text = text.strip()
            yield _plain_declaration(text) if text.startswith("@") else text

    def checked(step: Callable[[], Any]) -> Any:
        try:
            return step()
        except liac.ArffException as error:
            error.line = line
            raise ValueError(f"{path.name} is not valid ARFF; mend the line that this names: {error}") from None

    file = checked(lambda: liac.load(lines(), return_type=liac.DENSE_GEN))
    cells = iter(partial(checked, partial(next, file["data"], None)), None)
    return file["attributes"], ((f"line {line}", row) for row in cells)


def _plain_declaration(line: str) -> str:
    spaced = re.sub(r"\t|(?<!\s)(?={)", " ", line)
    numeric = _NUMBER.sub(r"\1numeric", spaced)
    return _DATE.sub(r"\1string", numeric)
