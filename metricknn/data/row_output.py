"""Rows as a ``.npy`` or Parquet file, written block by block so that they need not fit in memory."""

from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from metricknn.data.files import FilePath, atomic_output
from metricknn.data.labels import as_text
from metricknn.data.rows import Rows, block_rows, blocks, read, spans
from metricknn.data.validation import check_finite
from metricknn.progress import Progress, silent

_BLOCKS_IN_GROUP = 16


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


def write_parquet(path: FilePath, rows: Rows, dtype: str, columns: dict[str, np.ndarray]) -> None:
    """Write the ``columns``, and each row as a list under ``embedding``: atomically, and a part at a time."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    count, width = rows.shape
    table = pa.table({name: _of_one_type(cells) for name, cells in columns.items()})
    field = pa.field("embedding", pa.list_(pa.type_for_alias(dtype), width))
    with atomic_output(path) as draft, ParquetWriter(draft, table.schema.append(field)) as writer:
        for part in spans(0, count, _BLOCKS_IN_GROUP * block_rows(width)):
            lists = pa.FixedSizeListArray.from_arrays(read(rows, part).astype(dtype).ravel(), width)
            writer.write_table(table[part].append_column(field, lists))


def _of_one_type(cells: np.ndarray) -> Any:
    """The cells as Arrow takes them: several targets as a list, and ids that may mix numbers with text as text."""
    if cells.ndim > 1 or isinstance(cells[0], list):
        return cells.tolist()
    return list(map(as_text, cells)) if cells.dtype == object else cells
