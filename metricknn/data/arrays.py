"""Other libraries' arrays as NumPy arrays."""

from typing import Any

import numpy as np


def on_gpu(array: Any) -> bool:
    """Whether a CUDA kernel can read the array where it lies."""
    return hasattr(array, "__cuda_array_interface__")


def to_numpy(array: Any) -> np.ndarray:
    """The values of an array from any library, on the host; a copy only where one is needed."""
    if hasattr(array, "copy_to_host"):
        array = array.copy_to_host()
    return np.asarray(array)
