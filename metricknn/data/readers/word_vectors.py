"""Word vectors as text, as word2vec, fastText and GloVe write them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from metricknn.data.readers.lines import text_lines
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.table import Table, table_of_records


def open_word_vectors(path: Path, options: ReadOptions) -> Table:
    """The words are the identifiers. No quote means anything, and a word may hold spaces."""
    table = table_of_records(path.name, _rows(path, options), options)
    table.usual["ids"] = table.columns[:1]
    table.columns[1].kind = "list"
    return table


def _rows(path: Path, options: ReadOptions) -> Iterator[tuple[int, dict[str, Any]]]:
    promised = None
    width = found = 0
    for number, line in enumerate(map(str.rstrip, text_lines(path, options)), 1):
        if number == 1 and re.fullmatch(r"\d+ \d+", line):
            promised, width = map(int, line.split())
        elif line:
            width = width or line.count(" ")
            word = line.rsplit(" ", width)[0]
            if re.search(r" -?\d*\.\d+(e[-+]?\d+)?$", word):  # a line with too many numbers, which is then refused
                word = word.partition(" ")[0]
            found += 1
            vector: Any = line[len(word) :]
            with suppress(ValueError):
                vector = list(map(float, vector.split()))
            yield number, {"word": word, "vector": vector}
    if promised not in (None, found):
        raise ValueError(f"{path.name} has {found:,} vectors, but its first line says {promised:,}; mend that line")
