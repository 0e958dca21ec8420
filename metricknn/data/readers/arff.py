"""Weka's ARFF, dense or sparse, with what MEKA, Mulan, MOA and KEEL add to it."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from metricknn.data.cell_values import is_number
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.lines import text_lines
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.table import Table, table_of_records
from metricknn.data.tables import Column

# Blanks and commas part the words alike. Nothing between two commas is a gap.
_WORD = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}]+|(?<=,)(?=\s*,)""")
_MEKA = re.compile(r"-C\s+(-?[1-9]\d*)")


class _Attribute(NamedTuple):
    """``values`` are those of a nominal attribute; any other has none."""

    name: str
    values: list[str]


def open_arff(path: Path, options: ReadOptions) -> Table:
    """A nominal attribute whose values are numbers is taken as numbers, unless categories are asked for."""
    lines = ((number, words) for number, line in enumerate(text_lines(path, options), 1) if (words := _words(line)))
    head = [words for _, words in takewhile(lambda line: line[1][0].lower() != "@data", lines)]
    attributes = [
        _Attribute(_unquoted(words[1]), list(map(_unquoted, words[3:-1])) if words[2] == "{" else [])
        for words in head
        if words[0].lower() == "@attribute" and len(words) > 2
    ]
    weighted: list[int] = []
    table = table_of_records(path.name, _rows(path.name, lines, attributes, weighted), options)
    for place, (name, values) in enumerate(attributes):
        cells = table.columns[place].cells
        is_text = values and (options.categorical is True or not all(map(is_number, values)))
        table.columns[place] = Column(place, name, cells.dictionary_encode() if is_text else cells)
    table.usual["labels"] = table.columns[_labels(" ".join(head[0]), attributes, options)]
    if weighted:
        table.notes.append(f"{path.name}: every row counts once; the instance weights are not used.")
    return table


def _words(line: str) -> list[str]:
    words = _WORD.findall(line)
    return words[:-1] if words and words[-1].startswith("%") else words


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word[:1] in "'\"" else word


def _rows(
    file: str, lines: Iterator[tuple[int, list[str]]], attributes: list[_Attribute], weighted: list[int]
) -> Iterator[tuple[int, dict[int, str | None]]]:
    """Each line's cells by their places. The lines that end in a weight are added to ``weighted``."""
    # What a sparse row leaves out is 0, or a nominal attribute's first value.
    omitted = {str(place): values[0] if values else "0" for place, (_, values) in enumerate(attributes)}
    for number, words in lines:
        if len(words) > 3 and words[-3] == "{":
            weighted.append(number)
            del words[-3:]
        cells = [None if word == "?" else _unquoted(word) for word in words]
        if words[0] == "{" and words[-1] == "}" and len(words) % 2 == 0:
            cells = list((omitted | dict(zip(words[1:-1:2], cells[2::2], strict=True))).values())
        if len(cells) != len(attributes) or "{" in cells:
            raise ValueError(
                f"line {number} of {file} does not fit its {len(attributes)} attributes; mend or delete it"
            )
        yield number, dict(enumerate(cells))


def _labels(relation: str, attributes: list[_Attribute], options: ReadOptions) -> slice:
    """Where the labels are: as MEKA's ``-C`` says, or else last, unless an attribute is named as labels are."""
    if meka := _MEKA.search(relation):
        return slice(int(meka[1])) if int(meka[1]) > 0 else slice(int(meka[1]), None)
    if any(fold(name) in LABEL_NAMES for name, _ in attributes):
        return slice(0)
    binary = [set(values) == {"0", "1"} for _, values in attributes]
    if options.kind.may_be_blank and binary[-1]:
        # Mulan's labels are the last attributes. If features are 0 or 1 too, nothing shows where they end.
        first = binary.index(True)
        return slice(first, None) if first and all(binary[first:]) else slice(0)
    return slice(-1, None) if attributes[-1].values or options.kind.of_numbers else slice(0)
