"""A float64 matrix product whose result for a row does not depend on the row's batch, as that of BLAS does."""

import math

import numpy as np

from metricknn.search.cpu import processor
from metricknn.search.cpu.panels import aligned_zeros
from metricknn.search.cpu.tiles import TALLEST, register_kernel
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.steps import add, product_step

_VECTORS = 3 if processor.REGISTERS > 16 else 2
_WIDTH = _VECTORS * processor.REGISTER_BYTES // 8


def _panels(rows: np.ndarray) -> np.ndarray:
    count, features = rows.shape
    panels = aligned_zeros((math.ceil(count / _WIDTH), features, _WIDTH), np.float64)
    whole, left_over = divmod(count, _WIDTH)
    panels[:whole] = rows[: whole * _WIDTH].reshape(whole, _WIDTH, features).transpose(0, 2, 1)
    panels[whole:, :, :left_over] = rows[whole * _WIDTH :].T
    return panels


class LinearMap:
    """``(rows - mean) @ matrix.T``. Each entry is summed in the order that `steps.PRODUCT_RUN` fixes."""

    def __init__(self, matrix: np.ndarray, mean: np.ndarray | None = None) -> None:
        self.matrix = matrix
        self.mean = np.zeros(1) if mean is None else mean
        self._panels = _panels(matrix)

    def __reduce__(self) -> tuple:
        return LinearMap, (self.matrix, self.mean)  # another processor has other panels

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        tallest = 1 if len(rows) == 1 and self.matrix.size > 1 << 15 else TALLEST
        kernel = register_kernel(product_step, add, _WIDTH, self._panels.dtype, np.float64, tallest)
        mapped = np.empty((len(rows), len(self.matrix)))

        def map_span(span: slice) -> None:
            count = span.stop - span.start
            panels = _panels(rows[span] - self.mean)
            out = np.empty((len(panels) * _WIDTH, len(self._panels) * _WIDTH))
            kernel(panels, count, self._panels, out)
            mapped[span] = out[:count, : len(self.matrix)]

        Workers(None).split(map_span, len(rows), self.matrix.size / 16 + rows.shape[1], 96)
        return mapped
