"""A float64 matrix product whose result for a row does not depend on the row's batch, as that of BLAS does."""

import math

import numpy as np

from metricknn.search.cpu import processor
from metricknn.search.cpu.panels import aligned_zeros
from metricknn.search.cpu.tiles import TALLEST, Run, register_kernel
from metricknn.search.distances.steps import product_step

_VECTORS = 3 if processor.REGISTERS > 16 else 2
_WIDTH = _VECTORS * processor.REGISTER_BYTES // 8


def _panels(rows: np.ndarray) -> np.ndarray:
    count, features = rows.shape
    panels = aligned_zeros((math.ceil(count / _WIDTH), features, _WIDTH), np.float64)
    whole, left_over = divmod(count, _WIDTH)
    panels[:whole] = rows[: whole * _WIDTH].reshape(whole, _WIDTH, features).transpose(0, 2, 1)
    panels[whole:, :, :left_over] = rows[whole * _WIDTH :].T
    return panels


class PanelProduct:
    """Multiplies rows by the transpose of a matrix. Each entry is summed in the order of `steps.PRODUCT_RUN`."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._outputs = len(matrix)
        self._panels = _panels(matrix)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        is_lone = len(rows) == 1 and self._panels.size > 1 << 15
        kernel = register_kernel(Run(product_step), _WIDTH, self._panels.dtype, np.float64, 1 if is_lone else TALLEST)
        if is_lone:  # a tile of height 1 reads nothing of the other rows
            panels = np.empty((1, rows.shape[1], _WIDTH))
            panels[0, :, 0] = rows[0]
        else:
            panels = _panels(rows)
        out = np.empty((len(panels) * _WIDTH, len(self._panels) * _WIDTH))
        kernel(panels, len(rows), self._panels, out)
        return out[: len(rows), : self._outputs]
