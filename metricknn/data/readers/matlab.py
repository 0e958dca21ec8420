"""MATLAB files: version 5 through SciPy, and version 7.3 as HDF5. Arrays have the shapes that MATLAB shows."""

import os
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from metricknn.data.labels import as_text
from metricknn.data.readers.faults import Refusal, reading
from metricknn.data.readers.hdf5 import datasets, stored_dataset
from metricknn.data.readers.stored import Stored

_HEADER_BYTES = 128
_TYPES = {"double": "f8", "single": "f4", "logical": "u1", "char": "O", "cell": "O"}


def open_matlab(path: Path) -> dict[str, Stored]:
    """The file's variables by name. A character matrix or a cell array of text is a vector of text."""
    from scipy.io import matlab

    with reading(path), path.open("rb") as file:
        version = matlab.matfile_version(file)[0]
        variables = _variables_5(path, file) if version < 2 else None
        if version == 1:
            _check_complete(file, path.stat().st_size)
    if variables is None:
        return _open_73(path)
    arrays = {}
    for name, shape, kind in variables:
        title = f"{name!r} in {path.name}"
        load = partial(_load_5, path, name)
        if kind == "sparse":
            arrays[name] = Stored.of_sparse(title, shape, load)
        elif kind in _TYPES or "int" in kind:
            arrays[name] = Stored(title, shape, np.dtype(_TYPES.get(kind, kind)), partial(_plain_5, load))
    # Beside a matrix and a vector, a struct is likely to hold settings.
    if {array.is_vector for array in arrays.values() if max(array.shape) > 1} != {True, False}:
        for name in (name for name, _, kind in variables if kind == "struct"):
            with reading(path):
                arrays |= _fields(path, name, _load_5(path, name))
    return arrays


def _variables_5(path: Path, file: IO[bytes]) -> list[tuple[str, tuple[int, ...], str]]:
    """Each variable's name, shape and class. SciPy cannot list a file in which one is an object."""
    from scipy.io import matlab

    try:
        return [variable for variable in matlab.whosmat(file) if variable[0] != "__function_workspace__"]
    except TypeError:
        if any(isinstance(value, matlab.MatlabOpaque) for value in matlab.loadmat(file).values()):
            raise _object_refusal(f"a variable in {path.name}", "table, string, categorical or other object") from None
        raise


def _object_refusal(title: str, kind: str) -> Refusal:
    return Refusal(f"{title} is a MATLAB {kind}; save it through cellstr or table2array, or leave it out")


def _fields(path: Path, name: str, value: Any) -> dict[str, Stored]:
    """A struct's arrays, with names such as ``data/X``. An array of structs has a sample in each element."""
    from scipy.io.matlab import MatlabOpaque

    title = f"{name!r} in {path.name}"
    if isinstance(value, MatlabOpaque):
        return {}
    if hasattr(value, "tocsr"):
        return {name: Stored.of_sparse(title, value.shape, lambda: value)}
    if value.dtype.names is None:
        return {name: Stored(title, value.shape, value.dtype, partial(_plain_5, lambda: value))}
    found: dict[str, Stored] = {}
    for field in value.dtype.names:
        items = list(value[field].ravel(order="F"))
        if len(items) == 1:
            found |= _fields(path, f"{name}/{field}", items[0])
        elif len({item.shape for item in items}) == 1 and items[0].dtype.kind in "biufU":
            found |= _fields(path, f"{name}/{field}", np.array([item.ravel(order="F") for item in items]))
    return found


def _check_complete(file: IO[bytes], size: int) -> None:
    """SciPy lists the variables of a file that is cut short without complaint, so add up their lengths."""
    file.seek(_HEADER_BYTES - 2)
    tag = struct.Struct("<4xI" if file.read(2) == b"IM" else ">4xI")
    while file.tell() < size:
        file.seek(tag.unpack(file.read(tag.size))[0], os.SEEK_CUR)
    if file.tell() > size:
        raise EOFError(f"{file.tell() - size:,} bytes are missing")


def _load_5(path: Path, name: str) -> Any:
    from scipy.io import loadmat

    return loadmat(path, variable_names=[name])[name]


def _plain_5(load: Callable[[], np.ndarray]) -> np.ndarray:
    array = load()
    if array.dtype == object:
        rows = _stacked([cell.ravel(order="F") if cell.size else "" for cell in array.flat])
        if rows.shape[1] == 1:
            return rows.reshape(array.shape)
        return rows.T if len(array) == 1 else rows
    return np.char.rstrip(array) if array.dtype.kind == "U" else array


def _stacked(cells: list[Any]) -> np.ndarray:
    """The contents of a cell array, a row for each cell."""
    if len(set(map(np.size, cells))) > 1:
        raise Refusal("the cells of a MATLAB cell array differ in length; save one matrix, as cell2mat gives")
    return np.array(list(map(np.ravel, cells)))


def _open_73(path: Path) -> dict[str, Stored]:
    arrays = {}
    objects = []
    for name, dataset in datasets(path).items():
        group = dataset.parent
        if "MATLAB_sparse" in group.attrs:
            name = name.rpartition("/")[0]
            shape = (int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1)
            arrays[name] = Stored.of_sparse(f"{name!r} in {path.name}", shape, partial(_sparse_73, group, shape))
        elif not name.startswith("#"):
            arrays[name] = _stored_73(path, name, dataset)
            if "MATLAB_object_decode" in dataset.attrs:
                objects.append(_object_refusal(arrays[name].title, _class(dataset)))
    if objects and len(objects) == len(arrays):
        raise objects[0]
    return arrays


def _sparse_73(group: Any, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csc_array

    return csc_array((group["data"][()], group["ir"][()].astype(int), group["jc"][()].astype(int)), shape=shape)


def _stored_73(path: Path, name: str, dataset: Any) -> Stored:
    """HDF5 shows MATLAB's arrays with their axes reversed."""
    stored: Any = stored_dataset(path, name, dataset)
    shape = stored.shape[::-1]

    def load() -> np.ndarray:
        if "MATLAB_object_decode" in dataset.attrs:
            raise _object_refusal(stored.title, _class(dataset))
        items = stored.load().T
        if _class(dataset) == "char":
            return np.array([_characters(row).rstrip() for row in items])
        if items.dtype == object:  # a cell array, or a field of an array of structs
            return _stacked([_cell(dataset.file[reference]) for reference in items.flat])
        return items

    shown = shape[:1] if _class(dataset) == "char" else shape
    if dataset.dtype == object and stored.is_vector and dataset.size:
        first = _cell(dataset.file[dataset[()].flat[0]])
        return replace(stored, shape=(dataset.size, np.size(first)), load=load, stream=None)
    return replace(stored, shape=shown, load=load, stream=lambda: stored.stream().T)


def _class(dataset: Any) -> str:
    return as_text(dataset.attrs.get("MATLAB_class"))


def _cell(dataset: Any) -> Any:
    return _characters(dataset[()]) if _class(dataset) == "char" else dataset[()].ravel()


def _characters(units: np.ndarray) -> str:
    return units.astype("<u2").tobytes().decode("utf-16-le")
