"""MATLAB files: version 5 through SciPy, and version 7.3 as HDF5. Arrays have the shapes that MATLAB shows."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.labels import as_text
from metricknn.data.readers.faults import Refusal, reading
from metricknn.data.readers.hdf5 import datasets, stored_dataset
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.stored import Stored

_BYTES = {"double": 8, "single": 4, "sparse": 0}


def open_matlab(path: Path, options: ReadOptions) -> dict[str, Stored]:
    """The file's variables by name. A character matrix or a cell array of text is a vector of text."""
    from scipy.io import matlab

    listed: list[Any] = []
    with reading(path):
        is_hdf5 = matlab.matfile_version(path, appendmat=False)[0] == 2
        with suppress(TypeError):  # SciPy cannot list a file that holds an object
            listed = [] if is_hdf5 else matlab.whosmat(path, appendmat=False)
    if is_hdf5:
        return _open_73(path)
    options.require_room(sum(prod(shape) * _BYTES.get(kind, 1) for _, shape, kind in listed), path.name)
    with reading(path):
        variables = {name: value for name, value in matlab.loadmat(path, appendmat=False).items() if name[:2] != "__"}
    structs = {name: value for name, value in variables.items() if getattr(value.dtype, "names", None)}
    arrays: dict[str, Stored] = {}
    for name, value in variables.items():
        arrays |= {} if name in structs else _fields(path, name, value)
    # Beside a matrix and a vector, a struct or an object is likely to hold settings.
    if {array.is_vector for array in arrays.values() if max(array.shape) > 1} != {True, False}:
        for name, value in structs.items():
            if isinstance(value, matlab.MatlabOpaque):
                raise _object_refusal(f"a variable in {path.name}", "table, string, categorical or other object")
            arrays |= _fields(path, name, value)
    return arrays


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
        return {name: Stored(title, value.shape, value.dtype, partial(_plain_5, value))}
    found: dict[str, Stored] = {}
    for field in value.dtype.names:
        items = list(value[field].ravel(order="F"))
        if len(items) == 1:
            found |= _fields(path, f"{name}/{field}", items[0])
        elif len({item.shape for item in items}) == 1 and items[0].dtype.kind in "biufU":
            found |= _fields(path, f"{name}/{field}", np.array([item.ravel(order="F") for item in items]))
    return found


def _plain_5(array: np.ndarray) -> np.ndarray:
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
