"""The precisions in which kernels propose neighbours, and the order in which a search tries them."""

import math
from enum import Enum

import numpy as np

from metricknn.search.distances.definitions import Distance, Divergence, Norm, Stepwise

_WIDEST_INTEGERS = 1 << 16  # features whose byte products are sure to fit 32 bits


class Format(Enum):
    """A kernel's operands. ``patience`` is the share of the references that a query may score again, on average,
    before the next format is the cheaper one."""

    BYTES = "8-bit products", np.int8, 1 / 80
    WORDS = "16-bit products", np.int16, 1 / 50
    BLAS = "float32 products by BLAS", np.float32, 1 / 100
    FLOATS = "float32 products", np.float32, 1 / 25
    LEVELS = "8-bit gaps", np.uint8, 1 / 16
    GAPS = "float32 gaps", np.float32, 1 / 4
    LARGEST_GAP = "float32 largest gaps", np.float32, 1.0
    STEPS = "float64 steps", np.float64, 1.0

    def __init__(self, label: str, dtype: type, patience: float) -> None:
        self.label, self.dtype, self.patience = label, np.dtype(dtype), patience

    @property
    def is_product(self) -> bool:
        return self in (Format.BYTES, Format.WORDS, Format.BLAS, Format.FLOATS)

    @property
    def is_coarse(self) -> bool:
        """Whether its totals are too rough to stand for any distance, so that all k neighbours are scored."""
        return self in (Format.BYTES, Format.LEVELS, Format.LARGEST_GAP)

    def p(self, distance: Norm) -> float:
        """The norm that its kernel measures. For a large p the largest gap is within ``features ** (1 / p)`` of it."""
        return math.inf if self is Format.LARGEST_GAP else distance.p


def formats_to_try(distance: Distance, features: int, count: int, k: int, fast: frozenset[Format]) -> list[Format]:
    """The formats to try among ``count`` references, quickest first. ``fast`` holds the optional ones on offer."""
    if isinstance(distance, Stepwise):
        return [Format.STEPS]
    products = [Format.BYTES, Format.WORDS, Format.BLAS, Format.FLOATS]
    if isinstance(distance, Divergence):
        formats = products[1:]
    elif distance.p == 2:
        # With few features neighbours are so close, against the spread of the rows, that products cancel.
        formats = [*products, Format.GAPS] if features > 4 else [Format.GAPS]
    elif distance.p <= 16 or distance.p == math.inf:
        formats = [Format.LEVELS, Format.GAPS] if distance.p == 1 else [Format.GAPS]
    else:
        formats = [Format.GAPS, Format.LARGEST_GAP] if distance.p <= 100 else [Format.LARGEST_GAP]

    def is_worth_trying(format: Format) -> bool:
        if format not in (Format.BYTES, Format.WORDS, Format.BLAS, Format.LEVELS):
            return True
        pays = not format.is_coarse or (features >= 32 and 2 * k <= format.patience * count)
        return format in fast and features <= _WIDEST_INTEGERS and pays

    return list(filter(is_worth_trying, formats))
