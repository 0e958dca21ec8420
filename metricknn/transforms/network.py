"""A small residual network, as `learn` fits one in place of a matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.rows import spans
from metricknn.search.row_maps import LinearMap
from metricknn.transforms.transform import Transform, check_array

_ROWS_AT_ONCE = 1024


def activation(values: Any) -> Any:
    """``v * clip(v / 4 + 1 / 2, 0, 1)``: a rounded ReLU that needs no ``exp``, so all processors agree on it."""
    return values * (values * 0.25 + 0.5).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Network(Transform):
    """``c @ matrix.T + h @ layers[-1].T``, in float64, where ``c = x - mean``.

    h starts as c, and each hidden layer makes it ``activation(h @ layer.T + bias)``.

    Attributes:
        layers: The hidden layers' matrices and then the output's, each shaped (outputs, inputs).
        biases: One for each hidden layer.
    """

    mean: np.ndarray
    matrix: np.ndarray
    layers: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    has_network = True

    def width(self, features: int) -> int:
        dim = max(len(self.matrix), 1)
        check_array("the network's mean", self.mean, (features,))
        check_array("the network's matrix", self.matrix, (dim, features))
        sizes = [len(check_array("a bias", bias, (np.size(bias),))) for bias in self.biases]
        for layer, inputs, outputs in zip(self.layers, [features, *sizes], [*sizes, dim], strict=True):
            check_array("a layer", layer, (outputs, inputs))
        return dim

    def apply(self, block: np.ndarray) -> np.ndarray:
        direct, *hidden, output = self._products
        centred = block - self.mean
        mapped = direct(centred)
        # A hidden layer may be far wider than the rows, for which the block was sized.
        for part in spans(0, len(block), _ROWS_AT_ONCE):
            units = centred[part]
            for product, bias in zip(hidden, self.biases, strict=True):
                units = activation(product(units) + bias)
            mapped[part] += output(units)
        return mapped

    @cached_property
    def _products(self) -> list[LinearMap]:
        return [LinearMap(np.asarray(matrix, np.float64)) for matrix in (self.matrix, *self.layers)]
