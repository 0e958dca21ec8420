"""Files of every format, as `Data`. `signatures.FORMATS` has a line for each format.

A reader is given a `source.Source`. A format with columns becomes a typed `table.Table`, among whose columns `roles`
and `features` choose. A format with named arrays becomes `stored.Stored` arrays, among which `containers` chooses. Both
end in `contents.dataset_of`. PyArrow is imported only once there is a table.
"""

import warnings
from pathlib import Path

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.readers.awa2 import awa2_files
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.contents import Dataset
from metricknn.data.readers.items import EMBEDDED, read_embedded
from metricknn.data.readers.numpy_files import open_npz
from metricknn.data.readers.options import Names, ReadOptions
from metricknn.data.readers.signatures import file_format, open_file, parquet_parts
from metricknn.data.readers.source import Source
from metricknn.data.readers.stored import Arrays
from metricknn.data.rows import read


def read_file(path: FilePath, options: ReadOptions) -> Dataset:
    """A file's checked rows. Neither they nor their test part are aligned to any references yet."""
    source = Source.of(path, options)
    found = open_file(source)
    if isinstance(found, dict):
        found = read_embedded(source, found) if EMBEDDED in found else read_arrays(source, found)
    elif not isinstance(found, Dataset):
        from metricknn.data.readers.columns import read_columns

        found = read_columns(found)
    if options.asks_for_items and found.training.items is None:
        raise ValueError(f"{found.name} holds numbers, and no texts or images; leave out `encoder` and `text_column`")
    return found


def read_matrix(path: FilePath) -> np.ndarray:
    """The one matrix that a file holds."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # no column of it is an identifier
        return read(read_file(path, ReadOptions(samples="rows")).training.rows)


def text_column_names(path: FilePath, options: ReadOptions) -> Names:
    """The names of the columns that hold categories or other text, if the file is a table."""
    columns = getattr(open_file(Source.of(path, options)), "columns", ())
    return tuple(column.name for column in columns if column.name and column.kind in ("text", "mixed"))


def npz_arrays(path: FilePath) -> Arrays:
    """The unread arrays of an ``.npz`` file, under any suffix. A file of another format gives none."""
    source = Source(path=Path(path))
    return open_npz(source) if file_format(source.path) == "npz" else {}


def files_behind(path: FilePath) -> list[Path]:
    """The files on disk that reading this path would read."""
    return awa2_files(Path(path)) or list(parquet_parts(Path(path)).values())
