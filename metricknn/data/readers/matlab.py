"""MATLAB files: version 5 through SciPy, and version 7.3 as HDF5. Arrays have the shapes that MATLAB shows."""

import os
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.readers.faults import reading
from metricknn.data.readers.hdf5 import datasets, stored_dataset
from metricknn.data.readers.stored import Stored

_HEADER_BYTES = 128
_TYPES = {"double": "f8", "single": "f4", "sparse": "f8", "logical": "u1", "char": "O", "cell": "O"}


def open_matlab(path: Path) -> dict[str, Stored]:
    """The file's variables by name. A character matrix or a cell array of text is a vector of text."""
    from scipy.io import matlab

    with reading(path), path.open("rb") as file:
        version = matlab.matfile_version(file)[0]
        variables = matlab.whosmat(file) if version < 2 else None
        if version == 1:
            _check_complete(file, path.stat().st_size)
    if variables is None:
        return {name: _stored_73(path, name, item) for name, item in datasets(path).items() if name[0] != "#"}
    return {
        name: Stored(f"{name!r} in {path.name}", shape, np.dtype(_TYPES.get(kind, kind)), partial(_load_5, path, name))
        for name, shape, kind in variables
        if kind in _TYPES or "int" in kind
    }


def _check_complete(file: IO[bytes], size: int) -> None:
    """SciPy lists the variables of a file that is cut short without complaint, so add up their lengths."""
    file.seek(_HEADER_BYTES - 2)
    tag = struct.Struct("<4xI" if file.read(2) == b"IM" else ">4xI")
    while file.tell() < size:
        file.seek(tag.unpack(file.read(tag.size))[0], os.SEEK_CUR)
    if file.tell() > size:
        raise EOFError(f"{file.tell() - size:,} bytes are missing")


def _load_5(path: Path, name: str) -> np.ndarray:
    from scipy.io import loadmat

    with reading(path), path.open("rb") as file:
        array = loadmat(file, variable_names=[name])[name]
        if array.dtype == object:
            return np.array([cell.item() if cell.size else "" for cell in array.flat]).reshape(array.shape)
    return np.char.rstrip(array) if array.dtype.kind == "U" else to_numpy(array)


def _stored_73(path: Path, name: str, dataset: Any) -> Stored:
    stored = stored_dataset(path, name, dataset, transposed=True)
    kind = dataset.attrs.get("MATLAB_class", b"")
    kind = kind.decode() if isinstance(kind, bytes) else kind

    def load_text() -> np.ndarray:
        items = stored.load()
        with reading(path):
            if kind == "char":
                return np.array([_characters(row).rstrip() for row in items])
            return np.array([_cell(dataset.file[reference]) for reference in items.flat]).reshape(items.shape)

    if kind not in ("char", "cell"):
        return stored
    shape = stored.shape[:1] if kind == "char" else stored.shape
    return replace(stored, shape=shape, dtype=np.dtype(object), load=load_text, stream=None)


def _cell(dataset: Any) -> Any:
    is_text = dataset.attrs.get("MATLAB_class") in (b"char", "char")
    return _characters(dataset[()]) if is_text else dataset[()].item()


def _characters(units: np.ndarray) -> str:
    return units.astype("<u2").tobytes().decode("utf-16-le")
