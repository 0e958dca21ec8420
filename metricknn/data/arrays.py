"""Arrays and frames of other libraries as NumPy arrays. None of those libraries is imported here."""

import os
import sys
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from metricknn.data.memory import require_memory


def on_gpu(array: Any) -> bool:
    """Whether a CUDA kernel can read the array where it lies."""
    if type(array) is np.ndarray:
        return False
    try:
        return np.dtype(array.__cuda_array_interface__["typestr"]).kind in "biuf"
    except (AttributeError, KeyError, RuntimeError, TypeError):  # each library's way to refuse a type or a device
        return False


def readable(array: Any) -> Any:
    """A tensor without its gradient, finished, and in a type that NumPy has. It stays on its device.

    bfloat16 and the 8-bit floats become float32, which holds each of their values exactly.
    """
    if _is_torch(array):
        array = array.detach()
        if array.is_sparse or array.is_sparse_csr:
            _require_dense(array.shape, array.element_size())
            array = array.to_dense()
        if _is_narrow_float(array.dtype):
            array = array.float()
        if array.is_cuda:  # its array interface names no stream, so no reader of it could wait
            sys.modules["torch"].cuda.current_stream(array.device).synchronize()
        return array
    if _is_narrow_float(getattr(array, "dtype", None)):
        array = array.astype(np.float32)
    return array.block_until_ready() if hasattr(array, "block_until_ready") else array


def to_numpy(array: Any) -> np.ndarray:
    """The values of an array from any library, on the host; a copy only where one is needed.

    A value that is masked becomes NaN or None.
    """
    if type(array) is np.ndarray and array.dtype.kind != "V" and array.dtype.isbuiltin != 2:
        return array
    if is_frame(array):  # it would answer below for any column's name
        return np.asarray(array)
    array = readable(array)
    if _is_torch(array):
        return array.numpy(force=True)
    if hasattr(array, "toarray"):
        _require_dense(array.shape, array.dtype.itemsize)
        array = array.toarray()
    if hasattr(array, "copy_to_host"):
        return array.copy_to_host()
    if type(array).__module__.startswith("cupy"):
        return array.get()
    if np.ma.is_masked(array):
        return np.where(array.mask, np.nan if array.dtype.kind in "biuf" else np.array(None), array.data)
    return np.asarray(array)


def vector_as_row(rows: Any) -> Any:
    """One row that is given as a vector, as a table of one row. Anything else is returned as it is.

    So are `is_texts`, since only a schema can tell whether each is an item or a cell.
    """
    return rows if is_texts(rows) else as_row(rows)


def as_row(rows: Any) -> Any:
    """A vector as a table of one row. Anything else is returned as it is."""
    if isinstance(rows, list | tuple):
        return [rows] if len(rows) and np.ndim(rows[0]) == 0 else rows
    if len(getattr(rows, "shape", ())) != 1 or not rows.shape[0]:
        return rows
    vector = to_numpy(rows)
    if np.ndim(vector[0]):  # a column whose cells are whole rows
        return rows
    return rows.to_frame().T.infer_objects() if hasattr(rows, "iloc") else vector[None]


def is_texts(given: Any) -> bool:
    """Whether it is a text or a path, or a list or vector of them. Some may be missing, but none is a number."""
    if isinstance(given, str | os.PathLike):
        return True
    if not (isinstance(given, list | tuple) or (len(getattr(given, "shape", ())) == 1 and not on_gpu(given))):
        return False
    cells = given if isinstance(given, list | tuple) else to_numpy(given)
    kinds = {isinstance(cell, str | os.PathLike) for cell in cells[:100] if not _is_missing(cell)}
    return kinds == {True}


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, float) and cell != cell)


def is_frame(rows: Any) -> bool:
    """Whether it is a frame of pandas, Polars, Arrow or a like library."""
    return hasattr(type(rows), "columns")


def is_anndata(rows: Any) -> bool:
    return hasattr(type(rows), "var_names")


def schema_of(rows: Any) -> Any:
    """The `Schema` of `Data`, and None for rows of any other kind."""
    return rows.schema if hasattr(type(rows), "group_codes") else None


def column_names(rows: Any) -> tuple[str, ...] | None:
    """The names of the columns of `Data`, a frame or an AnnData object; None if they are only numbered in turn."""
    if type(rows) is np.ndarray:
        return None
    if schema := schema_of(rows):
        return schema.names
    key = next((key for key in ("var_names", "column_names", "columns") if hasattr(type(rows), key)), None)
    names = list(getattr(rows, key)) if key else []
    are_places = all(isinstance(name, Integral) and name == names[0] + place for place, name in enumerate(names))
    return None if are_places else tuple(map(str, names))


def _is_torch(array: Any) -> bool:
    return hasattr(type(array), "detach") and hasattr(type(array), "is_sparse")


def _is_narrow_float(dtype: Any) -> bool:
    return str(dtype).removeprefix("torch.").startswith(("bfloat16", "float8_"))


def _require_dense(shape: tuple[int, ...], itemsize: int) -> None:
    what = f"the sparse matrix of shape {tuple(shape)}, made dense,"
    require_memory(prod(shape) * itemsize, what, "reduce its features first, for example by a truncated SVD")
