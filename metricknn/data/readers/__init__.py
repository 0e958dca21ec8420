"""Files of every format, as tables of features and labels. A file's suffix names its format; any other is text.

Formats with columns (text, Parquet) share `columns.assign_roles`, and formats with named arrays share
`containers.choose_table`, so that each question about a file is answered in one place.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.identifiers import suspects
from metricknn.data.readers.awa2 import FEATURES, read_awa2
from metricknn.data.readers.containers import choose_table, choose_vector
from metricknn.data.readers.faults import check_input, pickle_refusal
from metricknn.data.readers.hdf5 import open_hdf5
from metricknn.data.readers.matlab import open_matlab
from metricknn.data.readers.numpy_files import open_npy, open_npz
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.parquet import open_parquet_vectors, read_parquet
from metricknn.data.readers.tensors import open_safetensors
from metricknn.data.readers.text import COMPRESSIONS, read_text
from metricknn.data.readers.vectors import Vector, read_text_vector
from metricknn.data.rows import View, block_rows, read
from metricknn.data.validation import Checked, check_rows

_CONTAINERS = {
    ".npy": open_npy,
    ".npz": open_npz,
    ".mat": open_matlab,
    ".safetensors": open_safetensors,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), open_hdf5),
}
_PARQUET = (".parquet", ".pq")
_TORCH = (
    "import numpy as np, torch; d = torch.load({!r}, map_location='cpu', weights_only=True); np.savez('plain.npz', "
    "**{{k: v.tolist() if torch.is_tensor(v) else v for k, v in (d if isinstance(d, dict) else {{'X': d}}).items()}})"
)
_PICKLE = (
    "import numpy as np, pandas as pd; d = pd.read_pickle({!r}); d.to_csv('plain.csv') if hasattr(d, 'to_csv') "
    "else np.savez('plain.npz', **(d if isinstance(d, dict) else {{'X': d}}))"
)
_PICKLED = {".pt": _TORCH, ".pth": _TORCH, ".pkl": _PICKLE, ".pickle": _PICKLE}
_UNREAD = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".arrow", ".feather", ".joblib", ".rds", ".tar")


def read_table(path: FilePath, options: ReadOptions) -> FileRows:
    """The checked rows of a file, as wide as ``options.width`` if that is given."""
    path = Path(path)
    suffix = _format(path)
    if suffix in _CONTAINERS:
        table = choose_table(path.name, _CONTAINERS[suffix](path), options)
    elif suffix in _PARQUET:
        table = read_parquet(path, options)
    elif suffix == ".zip" or path.is_dir() or path.name == FEATURES:
        table = read_awa2(path, options)
    else:
        table = read_text(path, options)
    if table.test is None:
        return _checked(table, path.name, options)
    train = _checked(table, f"the training part of {path.name}", options)
    test = _checked(table.test, f"the test part of {path.name}", replace(options, width=train.features.shape[1]))
    return replace(train, test=test)


def read_vector(path: FilePath, name: str | None, options: ReadOptions) -> Vector:
    """A file of labels or groups. ``name`` picks the column or array where there are several."""
    path = Path(path)
    suffix = _format(path)
    if suffix not in (*_CONTAINERS, *_PARQUET):
        return read_text_vector(path, name, options)
    arrays = _CONTAINERS.get(suffix, open_parquet_vectors)(path)
    ids = arrays.pop(options.id_column).whole(options) if options.id_column in arrays else None
    return Vector(path.name, choose_vector(path.name, arrays, name, options), ids)


def read_matrix(path: FilePath) -> np.ndarray:
    """The one matrix that a file holds."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # no column of it is an identifier
        return read(read_table(path, ReadOptions(samples="rows")).features)


def _format(path: Path) -> str:
    """The suffix that names the file's format, if it is one that can be read."""
    check_input(path)
    suffix = path.suffix.lower()
    inner = Path(path.stem).suffix.lower()
    if suffix in _PICKLED:
        raise pickle_refusal(path, _PICKLED[suffix].format(str(path)))
    if suffix in _UNREAD or (suffix in COMPRESSIONS and inner in (*_CONTAINERS, *_PARQUET, *_PICKLED, *_UNREAD)):
        raise ValueError(
            f"cannot read {path}: the formats are CSV, TSV and other text (compressed too), .npz, .npy, Parquet, "
            "HDF5, MATLAB and safetensors; unpack it, or save it as one of those"
        )
    return suffix


def _checked(table: FileRows, title: str, options: ReadOptions) -> FileRows:
    if options.width is not None and table.features.shape[1:] == (options.width + 1,):
        raise ValueError(
            f"{title} has {options.width + 1} features, but the references have {options.width}; "
            "if one column holds labels or identifiers, give its number with `label_column` or `id_column`"
        )
    features = check_rows(table.features, title, width=options.width)
    if isinstance(table.features, View):
        features = Checked(features, title)
    if table.ids is not None and table.ids.shape != features.shape[:1]:
        raise ValueError(
            f"{title} has {table.ids.size:,} identifiers for {features.shape[0]:,} rows; check `id_column`"
        )
    table = replace(table, features=features)
    if options.width is None:
        _warn_of_identifiers(table, title)
    return table


def _warn_of_identifiers(table: FileRows, title: str) -> None:
    names = table.feature_names
    sample = read(table.features, slice(0, max(block_rows(table.features.shape[1]), 100)))
    for place in sorted(set(suspects(sample)) - set(table.kept)):
        column = f"the column {names[place]!r}" if names else f"feature {place + 1}"
        warnings.warn(
            f"{column} of {title} holds whole numbers that never repeat, as an identifier would, but is used as a "
            "feature; leave it out with `id_column` or `drop`, or confirm it with `keep`",
            stacklevel=2,
        )
