"""MATLAB files: version 5 through SciPy, and version 7.3 as HDF5. Arrays have the shapes that MATLAB shows."""

import os
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.labels import as_text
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

    array = loadmat(path, variable_names=[name])[name]
    if array.dtype == object:
        return np.array([cell.item() if cell.size else "" for cell in array.flat]).reshape(array.shape)
    return np.char.rstrip(array) if array.dtype.kind == "U" else to_numpy(array)


def _stored_73(path: Path, name: str, dataset: Any) -> Stored:
    """HDF5 shows MATLAB's arrays with their axes reversed."""
    stored: Any = stored_dataset(path, name, dataset)
    shape = stored.shape[::-1]

    def load() -> np.ndarray:
        items = stored.load().T
        if _class(dataset) == "char":
            return np.array([_characters(row).rstrip() for row in items])
        if _class(dataset) == "cell":
            return np.array([_cell(dataset.file[reference]) for reference in items.flat]).reshape(shape)
        return items

    shown = shape[:1] if _class(dataset) == "char" else shape
    return replace(stored, shape=shown, load=load, stream=lambda: stored.stream().T)


def _class(dataset: Any) -> str:
    return as_text(dataset.attrs.get("MATLAB_class"))


def _cell(dataset: Any) -> Any:
    return _characters(dataset[()]) if _class(dataset) == "char" else dataset[()].item()


def _characters(units: np.ndarray) -> str:
    return units.astype("<u2").tobytes().decode("utf-16-le")
