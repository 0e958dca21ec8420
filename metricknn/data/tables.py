"""The typed columns that every frame and every tabular file becomes, and the numbers that they stand for.

This module imports PyArrow, so it is itself imported only once there is a table.
"""

import re
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, partial
from math import inf, isnan, nan
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metricknn.data import cell_values
from metricknn.data.arrays import column_names, is_missing, is_pandas
from metricknn.data.cell_values import Spellings, as_written, category_code, is_gap, is_number, parse_number
from metricknn.data.labels import as_text
from metricknn.data.names import listing

Kind = Literal["real", "whole", "text", "mixed", "blank", "other", "list", "index"]
"""``mixed`` is a few values such as 0, 1, 2 and 3+, which are categories if categories are asked for. ``other`` is
bytes and nested values. Only a reader tells a ``list`` of features, or pandas' ``index``."""

_CODE = re.compile(r"[^\W\d].*\d")  # as PC 17599 or V45
# The last mark of a number is its decimal mark, unless the mark before it is the same.
_DECIMAL_MARK = re.compile(r"(?:^|([.,]))[^.,]*(?!\1)([.,])[^.,]*$")
_MOST_MIXED_VALUES = 20
_BLOCK_VALUES = 1 << 21


class Column:
    """All the cells of one column. ``place`` counts from 0, and ``name`` is empty where there is none.

    Cells of Arrow's dictionary type have been declared to be categories, whatever they look like.
    """

    kept = False
    """Whether the user has said that it is a feature."""

    def __init__(self, place: int, name: str, cells: Any) -> None:
        self.place = place
        self.name = name
        self.declared = pa.types.is_dictionary(cells.type)
        plain = cells.type.value_type if self.declared else getattr(cells.type, "storage_type", cells.type)
        self.cells = cells.cast(pa.large_string() if str(plain).startswith(("decimal", "string_view")) else plain)
        if pa.types.is_duration(plain) or str(cells.type) == "extension<arrow.uuid>":
            self.cells = pa.chunked_array(text_cells(cells.to_pylist()))

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"column {self.place + 1}"

    @property
    def is_string(self) -> bool:
        return self.cells.type in (pa.string(), pa.large_string())

    @cached_property
    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The different cells as text, in which a blank is empty; and each row's place among them."""
        unique = pc.unique(self.cells)
        try:
            values = unique.to_pylist()
        except OverflowError:  # a time that Python's years do not reach
            values = unique.cast(pa.string()).to_pylist()
        if not self.is_string:
            values = [None if value is None else as_text(value) for value in values]
        words = [as_written(value) if value else "" for value in values]
        return words, pc.index_in(self.cells, unique).to_numpy()

    @cached_property
    def numbers(self) -> Any:
        """The cells as Arrow's numbers, if each is a gap or a plain number. A comma is taken for a decimal mark."""
        if is_numeric_type(self.cells.type):
            return self.cells
        for plain in (lambda cells: cells, _without_gaps_and_commas) if self.is_string else ():
            with suppress(pa.ArrowInvalid):
                plain(self.cells[:100]).cast(pa.float64())  # a cast that fails is slow, so try a few cells first
                return plain(self.cells).cast(pa.float64())
        return None

    @cached_property
    def kind(self) -> Kind:
        """What the column holds, judged from all of its cells."""
        if pa.types.is_nested(self.cells.type) or "binary" in str(self.cells.type):
            return "other"
        if self.declared:
            return "text"
        if self.numbers is None:
            return self.kind_of_words()
        chunks = (np.array(chunk.drop_null(), float) for chunk in self.numbers.chunks)
        if any((np.floor(chunk) < chunk).any() for chunk in chunks):
            return "real"
        return "blank" if np.isnan(np.array(self.numbers, float)).all() else "whole"

    def kind_of_words(self) -> Kind:
        """The `kind` that the cells' text shows, whatever a reader has since made of the column."""
        words, places = self.distinct
        counts = np.bincount(places) * [not is_gap(word) for word in words]

        def share(test: Callable[[str], Any]) -> float:
            return counts[[bool(test(word)) for word in words]].sum() / counts.sum()

        if not counts.any():
            return "blank"
        if share(cell_values.looks_numeric) < 0.5:
            return "text"
        if sum(bool(_CODE.match(word)) for word in words) > 2 and share(_CODE.match) >= 0.05:
            return "text"
        strays = share(lambda word: not (is_number(word) or cell_values.reads_under_some_mark(word)))
        few = len(words) <= _MOST_MIXED_VALUES and round(strays * counts.sum()) > 1
        if self.recurs and (few or strays > 0.5):
            return "mixed"
        return "real" if any(map(cell_values.has_fraction, words)) else "whole"

    @property
    def holds_numbers(self) -> bool:
        return self.kind in ("real", "whole")

    @cached_property
    def _counts(self) -> tuple[int, int]:
        """How many cells are not blank, and how many different ones."""
        return len(self.cells) - self.cells.null_count, len(pc.unique(self.cells.drop_null()))

    @property
    def repeats(self) -> bool:
        """Whether any value comes twice."""
        filled, different = self._counts
        return different < filled

    @property
    def recurs(self) -> bool:
        """Whether the values recur as categories do, and as names, dates and sentences do not."""
        filled, different = self._counts
        return different <= filled / 2 or different < min(filled, 10)

    def holds(self, text: str) -> bool:
        """Whether any cell is text that contains this."""
        return self.is_string and bool(pc.any(pc.match_substring(self.cells, text)).as_py())

    @cached_property
    def marks(self) -> list[str]:
        """Which of the point and the comma its text holds."""
        return list(filter(self.holds, ".,"))

    @cached_property
    def decimal_marks(self) -> list[str]:
        """The decimal mark of each of the first cells that show one."""
        if not self.marks:
            return ["."] * (self.kind == "real")
        marked = self.cells.filter(pc.match_substring_regex(self.cells, "[.,]"))
        clear = marked.filter(pc.invert(pc.match_substring_regex(marked, cell_values.THOUSANDS_OR_DECIMALS)))
        numbers = filter(cell_values.looks_numeric, map(str.strip, clear[:200].to_pylist()))
        return [found[2] for found in map(_DECIMAL_MARK.search, numbers) if found]

    def cell(self, row: int) -> str:
        """One cell as text, for a message."""
        value = self.cells[row].as_py()
        return "" if value is None else as_text(value).strip()

    def values(self) -> np.ndarray:
        """The cells as labels, groups or identifiers: numbers in their own type, lists, or text as it is written."""
        if pa.types.is_map(self.cells.type):  # PyArrow gives a list of pairs
            return np.fromiter((dict(pairs or ()) for pairs in self.cells.to_pylist()), object)
        if pa.types.is_nested(self.cells.type):
            return np.fromiter(self.cells.to_pylist(), object)
        if is_numeric_type(self.cells.type) and not self.cells.null_count:
            return self.cells.to_numpy()
        words, places = self.distinct
        return cell_values.text_array(words)[places]

    def as_ids(self) -> np.ndarray:
        """The `values`, found faster for a column of numbers as text, whose cells are mostly different."""
        if self.is_string and self.numbers is not None:
            return pc.utf8_trim_whitespace(self.cells).fill_null("").to_numpy()
        return self.values()

    def coded(self, code: Callable[[str], float]) -> Any:
        """The number that ``code`` gives for each cell's text."""
        if self.kind == "other":
            return pa.array(np.full(len(self.cells), inf))
        words, places = self.distinct
        return pa.array(np.fromiter(map(code, words), float)[places])

    def codes_by_spelling(self) -> dict[float, float]:
        """Each `category_code` by meaning, and the code of its spelling here."""
        words = [] if self.kind == "other" else self.distinct[0]
        return {category_code(word): category_code(word, by_meaning=False) for word in words}

    def parsed(self, decimal: str, mark_is_certain: bool) -> Any:
        """The cells as numbers, with NaN or null for a gap and infinity for a cell that is neither."""

        def number(word: str) -> float:
            value = parse_number(word, decimal, mark_is_certain)
            return nan if is_gap(word) else inf if isnan(value) else value

        is_plain = self.numbers is not None and set(self.marks) <= {decimal}
        return self.numbers if is_plain else self.coded(number)

    def release(self) -> None:
        """Let go of the cells, so that a large table is not held twice while it becomes an array."""
        for name in ("cells", "numbers", "distinct"):
            vars(self).pop(name, None)


def is_numeric_type(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _without_gaps_and_commas(cells: Any) -> Any:
    cells = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    are_gaps = pc.is_in(cells, pa.array(cell_values.GAPS_AMONG_NUMBERS))
    return pc.if_else(are_gaps, None, pc.replace_substring(cells, ",", "."))


def arrow_cells(values: Any) -> Any:
    """A list, vector or pandas Series as an Arrow array. Values that have no one type become text.

    So do pandas' periods and intervals, which Arrow would store as counts and as records.
    """
    with suppress(pa.ArrowException, OverflowError, TypeError):
        try:
            cells = pa.array(values, from_pandas=True)
        except OverflowError:  # whole numbers beyond int64
            cells = pa.array(values, pa.uint64(), from_pandas=True)
        return text_cells(np.asarray(values, object)) if "extension<pandas." in str(cells.type) else cells
    return text_cells(values)


def text_cells(values: Any) -> Any:
    """Values of any types as Arrow's text."""
    return pa.array(list(map(_spelled, values)), pa.string())


def _spelled(value: Any) -> str | None:
    """A value's text, or None for a missing one. Stored models know a duration by the spelling that pandas gives it."""
    if type(value) is timedelta:
        clock = datetime.min + timedelta(0, value.seconds, value.microseconds)
        return f"{value.days} days {'+' * (value.days < 0)}{clock.time()}"
    return None if isinstance(value, Hashable) and is_missing(value) else as_text(value)


def columns_of(cells: Any, places: Sequence[int] | None = None) -> list[Column]:
    """The columns at these ``places``, or all, of an array or of a frame from any library."""
    if is_pandas(cells):  # it allows columns of mixed types, and twin names
        arrays = [series for _, series in cells.items()]
    elif isinstance(cells, np.ndarray):
        arrays = list(cells.T)
    else:
        import narwhals

        frame = narwhals.from_native(cells, pass_through=True)
        arrays = (pa.table(cells) if frame is cells else frame.lazy().collect().to_arrow()).columns
    names = column_names(cells) or [""] * len(arrays)
    return [Column(place, names[place], _chunked(arrays[place])) for place in places or range(len(arrays))]


def _chunked(values: Any) -> Any:
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array(arrow_cells(values))


def with_categories(columns: list[Column]) -> tuple[list[Column], Spellings]:
    """A frame's columns without its free text, and the codes of those among them that hold categories."""
    # A column can be left out only where names will match later rows to those that remain.
    if free := [column for column in columns if column.name and column.kind == "text" and not column.recurs]:
        warnings.warn(f"left out {listing(free)}, whose text seldom repeats and so holds no categories", stacklevel=5)
    columns = [column for column in columns if column not in free]
    return columns, {at: one.codes_by_spelling() for at, one in enumerate(columns) if one.kind in ("text", "mixed")}


def matrix_of(
    columns: list[Column],
    refusal: Callable[[int, Column, str], Exception],
    text: Collection[int] = (),
    *,
    gaps: bool = False,
    decimal: str = ".",
    mark_is_certain: bool = False,
    by_meaning: bool = True,
) -> np.ndarray:
    """The columns side by side, with those at the places ``text`` as category codes. It uses the columns up.

    A gap among numbers is NaN, if ``gaps`` are allowed. For the first cell that cannot be taken, the error is
    ``refusal(row, column, remedy)``.
    """
    arrays = []
    dtypes = set()
    faults = []
    for place, column in enumerate(columns):
        if place in text:
            arrays.append(column.coded(partial(category_code, by_meaning=by_meaning)))
        else:
            arrays.append(column.parsed(decimal, mark_is_certain))
        values = np.asarray(arrays[-1], float if arrays[-1].null_count else None)
        dtypes.add(values.dtype)
        faults += [(row, place) for row in np.flatnonzero(np.isinf(values) if gaps else ~np.isfinite(values))[:1]]
    if faults:
        row, place = min(faults)
        raise refusal(row, columns[place], _remedy(columns[place], row))
    matrix = np.empty((len(values), len(columns)), np.result_type(*dtypes))
    blocks = pa.table(arrays, names=[""] * len(arrays)).to_batches(_BLOCK_VALUES // len(arrays) + 1)
    del arrays
    start = 0
    for block in used_up(blocks, columns):
        vectors = [cells.to_numpy(zero_copy_only=False) for cells in block.columns]
        matrix[start : start + len(block)] = np.array(vectors, matrix.dtype).T
        start += len(block)
    return matrix


def used_up(blocks: list[Any], columns: list[Column]) -> Iterator[Any]:
    """Each of these blocks of the columns' cells. Its memory goes back to the system once the next is taken."""
    for column in columns:
        column.release()
    blocks.reverse()
    while blocks:
        yield blocks.pop()
        if blocks:
            pa.default_memory_pool().release_unused()


def _remedy(column: Column, row: int) -> str:
    """What would let this cell, which is no finite number, be read."""
    cell = column.cell(row)
    if is_gap(cell):
        return cell_values.FILL_REMEDY
    if cell_values.reads_under_some_mark(cell):
        return "read its file with the right `decimal` mark"
    if column.kind != "other" and column.kind_of_words() in ("text", "mixed"):
        return "encode a column of text by training with `categorical=True`"
    return "delete the row"
