"""Tables with text columns or gaps, held as codes until a `TableEncoding` makes features of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from math import inf, isnan, nan
from typing import Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.cell_values import GAP, category_code, is_gap, parse_number
from metricknn.data.rows import Rows, Selected, View

FILL_REMEDY = 'train with `missing="median"` to fill such gaps'
WIDEST_TABLE = 200
"""Rows with more numbers than this are an embedding, whose text columns are encoded only on request."""


@dataclass(frozen=True)
class ColumnTypes:
    """How a table's cells are to be taken.

    Attributes:
        text: The places of the columns that hold categories.
        missing: ``median`` if the other columns may have gaps.
        optional: Whether the text is only on offer to `tune`, and left out by a pipeline that does not ask for it.
    """

    text: tuple[int, ...] = ()
    missing: str | None = None
    optional: bool = False

    def __post_init__(self) -> None:
        if self.missing not in (None, "median"):
            raise ValueError(f'unknown way to fill gaps {self.missing!r}; give `missing="median"`')


@dataclass(frozen=True, eq=False)
class TableRows(View):
    """A table as float64: its numbers as they are, each category as its `category_code`, and each gap as `GAP`."""

    types: ColumnTypes
    table_names: tuple[str, ...] | None = None


def column_types(rows: Rows) -> ColumnTypes | None:
    """The types of a table's columns; None for rows that are features already."""
    while isinstance(rows, Selected):
        rows = rows.source
    return rows.types if isinstance(rows, TableRows) else None


def are_categories(cells: Sequence[Any]) -> bool:
    """Whether the values of a text column recur, as names, dates and sentences do not."""
    distinct = len(set(cells))
    return distinct <= len(cells) / 2 or distinct < min(len(cells), 10)


def coded_cells(
    frame: Any, text: Collection[int], fill: bool, parse: Callable[[str], float] = parse_number
) -> np.ndarray:
    """A pandas frame as the numbers of `TableRows`. A cell that cannot be taken is left as NaN or infinity."""

    def number(cell: str) -> float:
        if is_gap(cell):
            return nan
        value = parse(cell)
        return inf if isnan(value) else value

    frame = frame.set_axis(range(frame.shape[1]), axis=1)
    for place in {*text, *frame.select_dtypes(exclude=["number", "bool"])}:
        convert = cache(category_code) if place in text else number
        frame[place] = np.array([convert(str(cell)) for cell in frame[place].to_numpy(object, na_value="")], float)
    block = to_numpy(frame)
    return with_gaps_coded(block) if fill else block


def with_gaps_coded(block: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(block), np.float64(GAP), block)


def text_places(frame: Any) -> list[int]:
    """The columns of a pandas frame that are categorical, or in which most cells are neither numbers nor gaps."""
    places = []
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biuf":
            cells = [cell for cell in map(str, frame.iloc[:, place].dropna()[:1000]) if not is_gap(cell)]
            words = sum(isnan(parse_number(cell)) for cell in cells)
            if dtype.name == "category" or 2 * words > len(cells):
                places.append(place)
    return places
