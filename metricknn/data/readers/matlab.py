"""MATLAB files: version 5 through SciPy, and version 7.3 as HDF5. Arrays have the shapes that MATLAB shows."""

from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy.io import matlab

from metricknn.data.labels import as_text
from metricknn.data.readers.hdf5 import open_hdf5, stored_dataset
from metricknn.data.readers.source import Refusal, Source, reading
from metricknn.data.readers.stored import Arrays, Stored, StoredSparse

_BYTES = {"double": 8, "single": 4, "sparse": 0}
_OBJECT = "a MATLAB table, string, categorical or other object; save it through cellstr or table2array, or leave it out"


def open_matlab(source: Source) -> Arrays:
    """The file's variables by name. A character matrix or a cell array of text is a vector of text."""
    path = source.path
    listed: list[Any] = []
    with reading(path):
        is_hdf5 = matlab.matfile_version(path, appendmat=False)[0] == 2
        with suppress(TypeError):  # SciPy cannot list a file that holds an object
            listed = [] if is_hdf5 else matlab.whosmat(path, appendmat=False)
    if is_hdf5:
        arrays = open_hdf5(source, _stored_73)
        if set(map(type, arrays.values())) == {_StoredObject}:
            raise ValueError(f"each variable in {source.name} is {_OBJECT}")
        return arrays
    source.require_room(sum(prod(shape) * _BYTES.get(kind, 1) for _, shape, kind in listed), source.name)
    with reading(path):
        variables = {name: value for name, value in matlab.loadmat(path, appendmat=False).items() if name[:2] != "__"}
    structs = {name: value for name, value in variables.items() if value.dtype.names}
    arrays = _fields(source, {name: value for name, value in variables.items() if name not in structs})
    # Beside a matrix and a vector, a struct or an object is likely to hold settings.
    if {array.is_vector for array in arrays.values() if max(array.shape) > 1} == {True, False}:
        return arrays
    if any(isinstance(value, matlab.MatlabOpaque) for value in structs.values()):
        raise ValueError(f"a variable in {source.name} is {_OBJECT}")
    return arrays | _fields(source, structs)


def _fields(source: Source, variables: dict[str, Any]) -> Arrays:
    """The variables' arrays. A struct's get names such as ``data/X``, and an array of structs has a sample in each."""
    arrays: Arrays = {}
    for name, value in variables.items():
        if not value.dtype.names:
            arrays[name] = _stored_5(f"{name!r} in {source.name}", value)
        elif not isinstance(value, matlab.MatlabOpaque):
            for field in value.dtype.names:
                items = value[field].ravel(order="F")
                if len(items) == 1:
                    arrays |= _fields(source, {f"{name}/{field}": items[0]})
                elif len({item.shape for item in items}) == 1 and items[0].dtype.kind in "biufU":
                    arrays |= _fields(source, {f"{name}/{field}": _stacked(items)})
    return arrays


def _stored_5(title: str, value: Any) -> Stored:
    def load() -> np.ndarray:
        if value.dtype != object:
            return np.char.rstrip(value) if value.dtype.kind == "U" else value
        rows = _stacked([cell if cell.size else "" for cell in value.flat])
        if rows.shape[1] == 1:
            return rows.reshape(value.shape)
        return rows.T if len(value) == 1 else rows

    if hasattr(value, "tocsr"):
        return StoredSparse(title, value.shape, lambda: value)
    return Stored(title, value.shape, load, value.dtype)


def _stacked(cells: Any) -> np.ndarray:
    """The contents of a cell array, a row for each cell."""
    if len(set(map(np.size, cells))) > 1:
        raise Refusal("the cells of a MATLAB cell array differ in length; save one matrix, as cell2mat gives")
    return np.array([np.ravel(cell, order="F") for cell in cells])


class _StoredObject(Stored):
    """A variable that only MATLAB can read."""

    def whole(self, options: object) -> np.ndarray:
        raise ValueError(f"{self.title} is {_OBJECT}")


def _stored_73(source: Source, title: str, dataset: Any) -> Stored:
    """HDF5 shows MATLAB's arrays with their axes reversed."""
    stored: Any = stored_dataset(source, title, dataset)
    shape = dataset.shape[::-1]
    if "MATLAB_object_decode" in dataset.attrs:
        return _StoredObject(title, shape, stored.load)
    if _is_text(dataset):
        return Stored(title, shape[:1], lambda: np.array([_characters(row).rstrip() for row in dataset[()].T]), "u2")
    if dataset.dtype != object:
        return replace(stored, shape=shape, load=lambda: dataset[()].T, stream=lambda: stored.stream().T)

    # A cell array, or a field of an array of structs.
    def cell(reference: Any) -> Any:
        item = dataset.file[reference]
        if "MATLAB_empty" in item.attrs:  # it then holds only its dimensions
            return ""
        return _characters(item[()]) if _is_text(item) else item[()].T

    references = dataset[()].T.ravel()
    if stored.is_vector and dataset.size:
        shape = (dataset.size, np.size(cell(references[0])))
    return Stored(title, shape, lambda: _stacked(list(map(cell, references))), object)


def _is_text(dataset: Any) -> bool:
    return as_text(dataset.attrs.get("MATLAB_class")) == "char"


def _characters(units: np.ndarray) -> str:
    return units.astype("<u2").tobytes().decode("utf-16-le")
