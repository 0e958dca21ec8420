"""Weka's ARFF, dense or sparse, with what MEKA, Mulan, MOA and KEEL add to it."""

import re
from collections.abc import Iterator
from itertools import takewhile

from metricknn.data.cell_values import is_number
from metricknn.data.names import fold
from metricknn.data.readers.source import Source
from metricknn.data.readers.table import Table, table_of_records
from metricknn.data.tables import Column

# Blanks and commas part the words alike. Nothing between two commas is a gap.
_WORD = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}]+|(?<=,)(?=\s*,)""")
_MEKA = re.compile(r"-C\s+(-?[1-9]\d*)")


def open_arff(source: Source) -> Table:
    """A nominal attribute whose values are numbers is taken as numbers, unless categories are asked for."""
    lines = ((number, words) for number, line in source.lines() if (words := _words(line)))
    head = [words for _, words in takewhile(lambda line: line[1][0].lower() != "@data", lines)]
    attributes = [words for words in head if words[0].lower() == "@attribute" and len(words) > 2]
    names = [_unquoted(words[1]) for words in attributes]
    nominal_values = [list(map(_unquoted, words[3:-1])) if words[2] == "{" else [] for words in attributes]
    # What a sparse row leaves out is 0, or a nominal attribute's first value.
    omitted = {str(place): values[0] if values else "0" for place, values in enumerate(nominal_values)}
    notes = set()

    def rows() -> Iterator[tuple[int, dict[int, str | None]]]:
        for number, words in lines:
            if len(words) > 3 and words[-3] == "{":
                notes.add(f"{source.name}: every row counts once; the instance weights are not used.")
                del words[-3:]
            cells = [None if word == "?" else _unquoted(word) for word in words]
            if words[0] == "{" and words[-1] == "}" and len(words) % 2 == 0:
                cells = list((omitted | dict(zip(words[1:-1:2], cells[2::2], strict=True))).values())
            if len(cells) != len(names) or "{" in cells:
                raise ValueError(
                    f"line {number} of {source.name} does not fit its {len(names)} attributes; mend or delete it"
                )
            yield number, dict(enumerate(cells))

    table = table_of_records(source, rows())
    for place, values in enumerate(nominal_values):
        cells = table.columns[place].cells
        is_text = values and (source.categorical is True or not all(map(is_number, values)))
        table.columns[place] = Column(place, names[place], cells.dictionary_encode() if is_text else cells)
    if meka := _MEKA.search(" ".join(head[0]).partition("weka.")[0]):  # Weka's filters add their own options
        count = int(meka[1])
        table.usual["labels"] = table.columns[:count] if count > 0 else table.columns[count:]
    elif last := table.columns[_first_label(source, nominal_values) :]:
        first = 0 if "x" in map(fold, names) else 1  # a y that comes first and has no x may hold classes
        for column in table.columns[first : -len(last)] if not source.kind.of_numbers else ():
            column.kept = fold(column.name) == "y" and not nominal_values[column.place]  # a coordinate
        table.usual["last"] = last
    table.notes += notes
    return table


def _words(line: str) -> list[str]:
    words = _WORD.findall(line)
    return words[:-1] if words and words[-1].startswith("%") else words


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word[:1] in "'\"" else word


def _first_label(source: Source, nominal_values: list[list[str]]) -> int:
    """The place from which the last attributes are labels. If none is, it lies beyond them all."""
    binary = [set(values) == {"0", "1"} for values in nominal_values]
    if source.kind.may_be_blank and binary[-1]:
        # Mulan's labels are the last attributes. If features are 0 or 1 too, nothing shows where they end.
        first = binary.index(True)
        return first if first and all(binary[first:]) else len(binary)
    return -1 if nominal_values[-1] or (source.kind.of_numbers and source.labelled) else len(binary)
