"""The first step for a table with text or gaps: categories become columns of 0 and 1, and gaps become medians."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from metricknn.data.arrays import column_names, is_frame
from metricknn.data.cell_values import GAP
from metricknn.data.constant_columns import is_constant
from metricknn.data.names import listing
from metricknn.data.rows import Rows, read
from metricknn.data.tables import ColumnTypes, are_categories, column_types, text_places
from metricknn.data.validation import check_rows
from metricknn.transforms.transform import TrainingRows, Transform, check_array

MOST_CATEGORIES = 500
"""Of one column. Its rarer categories are treated as unseen ones."""


@dataclass(frozen=True)
class TableEncoding(Transform):
    """Gives the table's numbers, and then one column for each category. An unseen category is 0 in all of them.

    Attributes:
        categorical: Whether text columns are encoded. Otherwise they are left out.
        missing: ``median`` to fill the gaps among numbers. A gap among text is a category of its own.
        names: The table's column names, and ``text`` the places of its text columns.
        medians: For each column of numbers.
        categories: The code of each category, and ``sources`` the place of its column.
    """

    categorical: bool = True
    missing: str | None = None
    names: tuple[str, ...] | None = field(default=None, compare=False)
    text: tuple[int, ...] = field(default=(), compare=False)
    medians: np.ndarray = field(default_factory=lambda: np.empty(0), compare=False)
    categories: np.ndarray = field(default_factory=lambda: np.empty(0), compare=False)
    sources: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64), compare=False)

    @property
    def name(self) -> str:
        return "categorical" if self.categorical else "none"

    @property
    def types(self) -> ColumnTypes:
        """How the cells of later rows are to be taken."""
        return ColumnTypes(self.text, self.missing)

    @property
    def numbers(self) -> np.ndarray:
        """The places of the columns of numbers."""
        return np.delete(np.arange(len(self.medians) + len(self.text)), self.text)

    def fitted_to(self, training: TrainingRows) -> "TableEncoding":
        from sklearn.impute import SimpleImputer
        from sklearn.preprocessing import OneHotEncoder

        types = column_types(training.rows) or ColumnTypes()
        cells = read(training.rows).astype(np.float64, copy=False)
        numbers = np.delete(cells, types.text, axis=1)
        medians = np.zeros(numbers.shape[1])
        if types.missing and numbers.size:
            imputer = SimpleImputer(strategy=types.missing, keep_empty_features=True)
            medians = imputer.fit(np.where(numbers == GAP, np.nan, numbers)).statistics_
        categories: list[float] = []
        sources: list[int] = []
        for place in types.text if self.categorical else ():
            encoder = OneHotEncoder(max_categories=MOST_CATEGORIES + 1).fit(cells[:, [place]])
            found = np.setdiff1d(encoder.categories_[0], encoder.infrequent_categories_[0])
            categories.extend(found)
            sources.extend([place] * len(found))
        return replace(
            self,
            categorical=bool(categories),
            missing=types.missing,
            names=column_names(training.rows),
            text=types.text,
            medians=medians,
            categories=np.array(categories, np.float64),
            sources=np.array(sources, np.int64),
        )

    def width(self, features: int) -> int:
        check_array("the medians", self.medians, (features - len(self.text),))
        check_array("the categories", self.categories, self.sources.shape)
        if not set(self.sources.tolist()) <= set(self.text) <= set(range(features)):
            raise ValueError(f"the text columns {self.text} do not fit a table of {features} columns")
        return len(self.medians) + len(self.categories)

    def apply(self, block: np.ndarray) -> np.ndarray:
        return np.hstack([self._filled(block), block[:, self.sources] == self.categories])

    def _filled(self, block: np.ndarray) -> np.ndarray:
        numbers = block[:, self.numbers]
        return np.where(numbers == GAP, self.medians, numbers)


@dataclass(frozen=True)
class ScaledTableEncoding(TableEncoding):
    """The same, with the numbers as z-scores. The categories stay 0 and 1, where ``zscore`` would blow rare ones up."""

    mean: np.ndarray | None = field(default=None, compare=False)
    deviation: np.ndarray | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return "categorical-zscore" if self.categorical else "zscore"

    def fitted_to(self, training: TrainingRows) -> TableEncoding:
        fitted: Any = super().fitted_to(training)
        numbers = TableEncoding._filled(fitted, read(training.rows))
        mean = numbers.mean(axis=0)
        deviation = numbers.std(axis=0)
        return replace(fitted, mean=mean, deviation=np.where(is_constant(numbers, mean, deviation), 1, deviation))

    def _filled(self, block: np.ndarray) -> np.ndarray:
        return (super()._filled(block) - self.mean) / self.deviation


def encoding_of(transforms: Sequence[Transform]) -> TableEncoding | None:
    """The encoding with which a chain starts, if it does."""
    first = next(iter(transforms), None)
    if hasattr(first, "steps"):
        return encoding_of(first.steps)  # type: ignore[union-attr]
    return first if isinstance(first, TableEncoding) else None


def with_encoding(transforms: Sequence[Transform], rows: Rows) -> Sequence[Transform]:
    """The chain, after an encoding if the rows are a table that needs one."""
    types = column_types(rows)
    if types is None or encoding_of(transforms):
        return transforms
    return (TableEncoding(categorical=not types.optional), *transforms)


def as_table(
    rows: Any,
    name: str,
    transforms: Sequence[Transform] = (),
    categorical: bool | Literal["auto"] = False,
    missing: str | None = None,
) -> Any:
    """Training rows as `TableRows` if the keywords or the first transform ask for that; otherwise as they are."""
    encoding = encoding_of(transforms)
    if encoding and (encoding.text or len(encoding.medians)):
        width = len(encoding.text) + len(encoding.medians)
        return check_rows(rows, name, width=width, names=encoding.names, types=encoding.types)
    if encoding:
        categorical = categorical is True or encoding.categorical
        missing = missing or encoding.missing
    if column_types(rows) or not (categorical or missing):
        return rows
    text: list[int] = []
    if categorical is True and (isinstance(rows, list) or (isinstance(rows, np.ndarray) and rows.dtype.kind in "OSU")):
        import pandas as pd

        rows = pd.DataFrame(rows)
    if categorical and is_frame(rows):
        rows = _without_free_text(rows)
        text = text_places(rows)
    if not (text or missing):
        return rows
    optional = categorical == "auto" and 0 < len(text) < rows.shape[1]
    return check_rows(rows, name, types=ColumnTypes(tuple(text), missing, optional))


def _without_free_text(frame: Any) -> Any:
    """Columns can be left out only where names will match later rows to those that remain."""
    names = [frame.columns[place] for place in text_places(frame)] if column_names(frame) else []
    free = [name for name in names if not are_categories(frame[[name]].iloc[:, 0].dropna().astype(str).tolist())]
    if free:
        message = f"left out {listing(map(repr, free))}, whose text seldom repeats and so holds no categories"
        warnings.warn(message, stacklevel=4)
    return frame.drop(columns=free)
