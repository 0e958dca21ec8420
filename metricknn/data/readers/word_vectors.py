"""Word vectors as text, as word2vec, fastText and GloVe write them."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from metricknn.data.cell_values import is_number
from metricknn.data.readers.batches import ColumnFile, NamedRow, batches_of
from metricknn.data.readers.columns import Column
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.text import text_lines


def are_word_vectors(lines: list[str], options: ReadOptions) -> bool:
    """Whether a text file starts with a line of counts and then words with numbers, or with the words at once."""
    rows = [line.rstrip().split(" ") for line in lines if line.strip()]
    if len(rows) < 3:
        return False
    if counts := _counts(lines[0]):
        return counts[1] > 1 and len(rows[1]) == len(rows[2]) == counts[1] + 1
    if options.labelled or options.label_column or options.header or options.drop or options.group_column:
        return False
    words = [row[0] for row in rows]
    distinct_words = len(set(words)) == len(words) and 2 * sum(map(is_number, words)) < len(words)
    return distinct_words and len(rows[0]) == len(rows[1]) and all(map(_is_word_vector, rows[:3]))


def _is_word_vector(cells: list[str]) -> bool:
    word, *numbers = cells
    holds_a_number = re.search(r"[\t,;|]-?\d*\.\d", word)  # then the file has another separator
    text = "".join(numbers)
    return len(numbers) > 1 and all(map(is_number, numbers)) and "." in text and "," not in text and not holds_a_number


def _counts(line: str) -> list[int]:
    return list(map(int, line.split())) if re.fullmatch(r"\d+ \d+", line.strip()) else []


def open_word_vectors(path: Path, options: ReadOptions) -> ColumnFile:
    """The words are the identifiers. No quote means anything, and a word may hold spaces."""
    columns = [Column(0, "word", "text", usual_id=True), Column(1, "vector", "list")]
    return ColumnFile(path.name, columns, partial(batches_of, path.name, partial(_rows, path, options)))


def _rows(path: Path, options: ReadOptions) -> Iterator[NamedRow]:
    promised = None
    width = found = 0
    for number, line in enumerate(map(str.rstrip, text_lines(path, options)), 1):
        if number == 1 and _counts(line):
            promised, width = _counts(line)
        elif line:
            width = width or line.count(" ")
            word = line.rsplit(" ", width)[0]
            if re.search(r" -?\d*\.\d+(e[-+]?\d+)?$", word):  # a line with too many numbers, which is then refused
                word = word.partition(" ")[0]
            found += 1
            yield f"line {number}", [word, line[len(word) :]]
    if promised not in (None, found):
        raise ValueError(f"{path.name} has {found:,} vectors, but its first line says {promised:,}; mend that line")
