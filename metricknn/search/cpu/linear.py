"""A float64 matrix product whose result for a row does not depend on the row's batch, as that of BLAS does."""

import numpy as np

from metricknn.search.cpu import processor
from metricknn.search.cpu.packing import aligned_zeros
from metricknn.search.cpu.tiles import panel_loop, panels_kernel
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.steps import add, product_step

_WIDTH = (3 if processor.REGISTERS > 16 else 2) * processor.REGISTER_BYTES // 8


def _panels(rows: np.ndarray) -> np.ndarray:
    panels = aligned_zeros((-(-len(rows) // _WIDTH), rows.shape[1], _WIDTH), np.dtype(np.float64))
    whole = len(rows) // _WIDTH
    panels[:whole] = rows[: whole * _WIDTH].reshape(whole, _WIDTH, rows.shape[1]).transpose(0, 2, 1)
    panels[whole:, :, : len(rows) % _WIDTH] = rows[whole * _WIDTH :].T
    return panels


class LinearMap:
    """``(rows - mean) @ matrix.T``. Each entry is summed in the order that `distances.PRODUCT_RUN` fixes."""

    def __init__(self, matrix: np.ndarray, mean: np.ndarray | None = None) -> None:
        self.matrix, self.mean = matrix, np.zeros(1) if mean is None else mean
        self._panels = _panels(matrix)

    def __reduce__(self) -> tuple:
        return LinearMap, (self.matrix, self.mean)  # another processor has other panels

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        kernel = panels_kernel(panel_loop(product_step, add, _WIDTH, self._panels.dtype, np.float64))
        mapped = np.empty((len(rows), len(self.matrix)))

        def map_span(span: slice) -> None:
            count, panels = span.stop - span.start, _panels(rows[span] - self.mean)
            out = np.empty((len(panels) * _WIDTH, len(self._panels) * _WIDTH))
            kernel(panels, count, self._panels, out)
            mapped[span] = out[:count, : len(self.matrix)]

        Workers(None).split(map_span, len(rows), self.matrix.size / 16 + rows.shape[1], 96)
        return mapped
