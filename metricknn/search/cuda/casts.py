"""NumPy's scalar types, which kernels call as casts. Their results stand wherever a Python number does."""

from typing import Any

import numpy as np

float32: Any = np.float32
float64: Any = np.float64
int32: Any = np.int32
int64: Any = np.int64
uint8: Any = np.uint8
uint32: Any = np.uint32
uint64: Any = np.uint64
