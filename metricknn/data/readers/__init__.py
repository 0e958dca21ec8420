"""Files of every format, as `Data`. `signatures.FORMATS` has a line for each format.

A format with columns becomes a typed `table.Table`, whose columns `roles` and `features` choose among. A format with
named arrays becomes `stored.Stored` arrays, which `containers` chooses among. Both end in `contents.dataset_of`.
PyArrow is imported only once there is a table.
"""

import warnings
from pathlib import Path

import numpy as np

from metricknn.data.encoders.images import image_files
from metricknn.data.files import FilePath
from metricknn.data.readers.awa2 import awa2_files
from metricknn.data.readers.constraints import constraint_members, read_constraints
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.contents import Dataset
from metricknn.data.readers.items import EMBEDDED, read_embedded
from metricknn.data.readers.numpy_files import open_npz
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.signatures import file_format, open_file, parquet_parts
from metricknn.data.readers.vectors import read_ids, read_vector
from metricknn.data.rows import read

__all__ = [
    "EMBEDDED",
    "ReadOptions",
    "constraint_members",
    "file_format",
    "files_behind",
    "open_npz",
    "read_constraints",
    "read_file",
    "read_ids",
    "read_matrix",
    "read_vector",
]


def read_file(path: FilePath, options: ReadOptions) -> Dataset:
    """A file's checked rows. Neither they nor their test part are aligned to any references yet."""
    found = _read(Path(path), options)
    if options.asks_for_items and found.training.items is None:
        raise ValueError(f"{found.name} holds numbers, and no texts or images; leave out `encoder` and `text_column`")
    return found


def _read(path: Path, options: ReadOptions) -> Dataset:
    is_awa2 = path.exists() and awa2_files(path)
    takes_images = options.expects_items and path.is_dir() and image_files(path)
    opened = open_file(path, options, "images" if takes_images else "awa2" if is_awa2 else None)
    if isinstance(opened, Dataset):
        return opened
    if isinstance(opened, dict):
        return (read_embedded if EMBEDDED in opened else read_arrays)(path.name, opened, options)
    from metricknn.data.readers.roles import read_columns

    return read_columns(opened, options, path)


def read_matrix(path: FilePath) -> np.ndarray:
    """The one matrix that a file holds."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # no column of it is an identifier
        return read(read_file(path, ReadOptions(samples="rows")).training.rows)


def files_behind(path: FilePath) -> list[Path]:
    """The files on disk that reading this path would read."""
    return awa2_files(Path(path)) or list(parquet_parts(Path(path)))
