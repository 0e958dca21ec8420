"""Rows as a ``.npy`` file, written block by block so that they need not fit in memory."""

from typing import IO

import numpy as np
from numpy.lib import format as npy

from metricknn.data.rows import Rows, blocks, read
from metricknn.data.validation import check_finite
from metricknn.progress import Progress, silent


def write_npy(file: IO[bytes], rows: Rows, dtype: str | None = None, progress: Progress = silent) -> None:
    """Write the rows in their own type, or in ``dtype`` if each value is within its range."""
    count, width = map(int, rows.shape)
    stored = np.dtype(dtype or read(rows, slice(0, 1)).dtype)
    npy.write_array_header_1_0(file, {"descr": stored.str, "fortran_order": False, "shape": (count, width)})
    for start, block in blocks(rows):
        with np.errstate(over="ignore"):
            block = np.ascontiguousarray(block, stored)
        check_finite(block, f"the output, as {stored},", range(start, count))
        file.write(block.data)
        progress("writing", start + len(block), count)
