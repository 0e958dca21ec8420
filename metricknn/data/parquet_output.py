"""Writing rows as Parquet, in the form that vector databases import."""

import numpy as np

from metricknn.data.files import FilePath, atomic_output
from metricknn.data.labels import as_text
from metricknn.data.rows import Rows, block_rows, read, spans

_BLOCKS_IN_GROUP = 16


def write_parquet(path: FilePath, rows: Rows, dtype: str, columns: dict[str, np.ndarray]) -> None:
    """Write the ``columns``, and each row as a list under ``embedding``: atomically, and a part at a time."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    count, width = rows.shape
    # A column has one type, and ids may mix numbers with text.
    table = pa.table(
        {name: list(map(as_text, cells)) if cells.dtype == object else cells for name, cells in columns.items()}
    )
    field = pa.field("embedding", pa.list_(pa.type_for_alias(dtype), width))
    with atomic_output(path) as draft, ParquetWriter(draft, table.schema.append(field)) as writer:
        for part in spans(0, count, _BLOCKS_IN_GROUP * block_rows(width)):
            lists = pa.FixedSizeListArray.from_arrays(read(rows, part).astype(dtype).ravel(), width)
            writer.write_table(table[part].append_column(field, lists))
