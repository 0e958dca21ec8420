"""The first step for a table with text or gaps: categories become columns of 0 and 1, and gaps become medians."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from metricknn.data.cell_values import GAP
from metricknn.data.data import Data
from metricknn.data.rows import read
from metricknn.data.schema import Categorical
from metricknn.data.statistics import is_constant
from metricknn.transforms.transform import TrainingRows, Transform, check_array, fitted

MOST_CATEGORIES = 500
"""Of one column. Its rarer categories are treated as unseen ones."""


@dataclass(frozen=True)
class TableEncoding(Transform):
    """Gives the table's numbers, and then one column for each category. An unseen category is 0 in all of them.

    Attributes:
        categorical: Whether text columns are encoded. Otherwise they are left out.
        missing: ``median`` to fill the gaps among numbers. A gap among text is a category of its own.
        text: The places of the table's text columns.
        medians: For each column of numbers.
        categories: The code of each category, and ``sources`` the place of its column.
    """

    categorical: bool = True
    missing: str | None = None
    text: tuple[int, ...] = fitted(())
    medians: np.ndarray = fitted()
    categories: np.ndarray = fitted()
    sources: np.ndarray = fitted()

    encodes = True
    _name_without_text = "none"

    @property
    def name(self) -> str:
        return super().name if self.categorical else self._name_without_text

    def read(self, rows: Any, name: str, categorical: Categorical, missing: str | None) -> Data:
        return Data.of(rows, name, self.categorical or categorical, missing or self.missing)

    @property
    def numbers(self) -> np.ndarray:
        """The places of the columns of numbers."""
        return np.delete(np.arange(len(self.medians) + len(self.text)), self.text)

    def fitted_to(self, training: TrainingRows) -> Self:
        schema = training.schema
        cells = read(training.rows).astype(np.float64, copy=False)
        numbers = np.delete(cells, schema.text, axis=1)
        medians = np.zeros(numbers.shape[1])
        if schema.missing and numbers.size:
            medians = np.ma.median(np.ma.masked_equal(numbers, GAP), axis=0).filled(0)
        categories: list[float] = []
        sources: list[int] = []
        for place in schema.text if self.categorical else ():
            codes, counts = np.unique(cells[:, place], return_counts=True)
            commonest = codes[counts.argsort(kind="stable")[-MOST_CATEGORIES:]]
            categories += sorted(commonest)
            sources += [place] * len(commonest)
        return replace(
            self,
            categorical=bool(categories),
            missing=schema.missing,
            text=schema.text,
            medians=medians,
            categories=np.array(categories),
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
    """Encodes a table with its numbers as z-scores. Categories stay 0 and 1, as ``zscore`` blows rare ones up."""

    mean: np.ndarray = fitted()
    deviation: np.ndarray = fitted()

    _name_without_text = "zscore"

    def fitted_to(self, training: TrainingRows) -> Self:
        plain = super().fitted_to(training)
        numbers = TableEncoding._filled(plain, read(training.rows))
        mean = numbers.mean(axis=0)
        deviation = numbers.std(axis=0)
        return replace(plain, mean=mean, deviation=np.where(is_constant(numbers, mean, deviation), 1, deviation))

    def _filled(self, block: np.ndarray) -> np.ndarray:
        return (super()._filled(block) - self.mean) / self.deviation
