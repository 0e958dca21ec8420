"""The precisions in which kernels propose neighbours, and the order in which a search tries them."""

import math
from enum import Enum

import numpy as np

from metricknn.search.distances.definitions import Distance, Divergence, Norm, Product, Stepwise

_WIDEST_INTEGERS = 1 << 16  # features whose byte products are sure to fit 32 bits
ADMISSION_FEATURES = 1500
"""For each candidate that is scored, admitting it and several others takes as long as scoring so many features."""


class Format(Enum):
    """A kernel's operands, with its `patience` for long rows."""

    BYTES = "8-bit products", np.int8, 1 / 80
    SMALL_BYTES = "7-bit products", np.int8, 1 / 45
    WORDS = "16-bit products", np.int16, 1 / 50
    BLAS = "float32 products by BLAS", np.float32, 1 / 100
    FLOATS = "float32 products", np.float32, 1 / 25
    LEVELS = "8-bit gaps", np.uint8, 1 / 16
    LARGEST_LEVEL = "7-bit largest gaps", np.uint8, 1 / 16
    GAPS = "float32 gaps", np.float32, 1 / 4
    LARGEST_GAP = "float32 largest gaps", np.float32, 1.0
    STEPS = "float64 steps", np.float64, 1.0

    def __init__(self, label: str, dtype: type, patience: float) -> None:
        self.label = label
        self.dtype = np.dtype(dtype)
        self._patience = patience

    def patience(self, features: int) -> float:
        """The share of the references that a query may score again, on average, before the next format is cheaper."""
        if self is Format.SMALL_BYTES:
            return self._patience * features / (features + ADMISSION_FEATURES)
        return self._patience

    @property
    def is_product(self) -> bool:
        return self in _PRODUCTS

    @property
    def is_coarse(self) -> bool:
        """Whether its totals are too rough to stand for any distance, so that all k neighbours are scored."""
        return self.dtype.itemsize == 1 or self is Format.LARGEST_GAP

    def p(self, distance: Norm) -> float:
        """The norm that its kernel measures. For a large p the largest gap is within ``features ** (1 / p)`` of it."""
        return math.inf if self is Format.LARGEST_GAP else distance.p


_ALWAYS_ON_OFFER = frozenset({Format.FLOATS, Format.GAPS, Format.LARGEST_GAP, Format.STEPS})
_PRODUCTS = [Format.BYTES, Format.SMALL_BYTES, Format.WORDS, Format.BLAS, Format.FLOATS]


def formats_to_try(distance: Distance, features: int, count: int, k: int, fast: frozenset[Format]) -> list[Format]:
    """The formats to try among ``count`` references, quickest first. ``fast`` holds the optional ones on offer."""

    def is_worth_trying(format: Format) -> bool:
        if format in _ALWAYS_ON_OFFER:
            return True
        if format not in fast or features > _WIDEST_INTEGERS:
            return False
        if format.is_coarse:
            return features >= 32 and 2 * k <= format.patience(features) * count
        return True

    return [format for format in _formats_for(distance, features) if is_worth_trying(format)]


def _formats_for(distance: Distance, features: int) -> list[Format]:
    if isinstance(distance, Stepwise):
        return [Format.STEPS]
    if isinstance(distance, Divergence):
        return [Format.WORDS, Format.BLAS, Format.FLOATS]
    if isinstance(distance, Product):
        return _PRODUCTS
    # With few features neighbours are so close, against the spread of the rows, that products cancel.
    if distance.p == 2 and features > 4:
        return [*_PRODUCTS, Format.GAPS]
    if distance.p == 1:
        return [Format.LEVELS, Format.GAPS]
    if distance.p == math.inf:
        return [Format.LARGEST_LEVEL, Format.GAPS]
    if distance.p <= 16:
        return [Format.GAPS]
    if distance.p <= 100:
        return [Format.GAPS, Format.LARGEST_GAP]
    return [Format.LARGEST_GAP]
