"""Files of every format, as tables of features and labels."""

import numpy as np

from metricknn.data.files import FilePath


def read_matrix(path: FilePath) -> np.ndarray:
    """The one matrix that a file holds."""
    return np.load(path)
