"""Square roots, which tame counts and other skewed columns."""

from dataclasses import dataclass

import numpy as np

from metricknn.transforms.transform import Transform


@dataclass(frozen=True)
class Sqrt(Transform):
    """``sign(x) sqrt(|x|)``."""

    def apply(self, block: np.ndarray) -> np.ndarray:
        return np.copysign(np.sqrt(np.abs(block)), block)
