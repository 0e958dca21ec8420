"""Word vectors as text, as word2vec, fastText and GloVe write them."""

import re
from contextlib import suppress
from typing import Any

from metricknn.data.readers.source import Source
from metricknn.data.readers.table import Table, table_of_records


def open_word_vectors(source: Source) -> Table:
    """The words are the identifiers. No quote means anything, and a word may hold spaces."""
    lines = source.lines()
    _, first = next(source.lines())
    promised = None
    width = first.count(" ")
    if re.fullmatch(r"\d+ \d+", first):
        promised, width = map(int, next(lines)[1].split())
    table = table_of_records(source, ((number, _record(line, width)) for number, line in lines))
    words, vectors = table.columns
    if promised not in (None, len(words.cells)):
        raise ValueError(
            f"{source.name} has {len(words.cells):,} vectors, but its first line says {promised:,}; mend that line"
        )
    table.usual["ids"] = [words]
    vectors.kind = "list"
    return table


def _record(line: str, width: int) -> dict[str, Any]:
    word = line.rsplit(" ", width)[0]
    if re.search(r" -?\d*\.\d+(e[-+]?\d+)?$", word):  # a line with too many numbers, which is then refused
        word = word.partition(" ")[0]
    vector: Any = line[len(word) :]
    with suppress(ValueError):
        vector = list(map(float, vector.split()))
    return {"word": word, "vector": vector}
