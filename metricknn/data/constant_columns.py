"""Columns that vary only by rounding, such as a total of shares. Scaling one up would let rounding pick neighbours."""

import numpy as np

from metricknn.data.rows import Mapped, Rows, View, read

_ROUNDING = {"float16": 5e-4, "float32": 5e-7}
_FLOAT64_ROUNDING = 1e-13


def is_constant(rows: Rows, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """For each column, whether its deviation is within the rounding of the type that its values were given in."""
    size = np.abs(mean)
    while isinstance(rows, View) and rows.source.shape[1] == len(mean):
        # A column that has been centred keeps the rounding of the size that it had.
        if isinstance(rows, Mapped) and hasattr(rows.function, "shift") and hasattr(rows.function, "scale"):
            size = size + np.abs(rows.function.shift / rows.function.scale)
        rows = rows.source
    given_type = read(rows, slice(0, 0)).dtype.name
    return deviation <= size * _ROUNDING.get(given_type, _FLOAT64_ROUNDING)
