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
            _require_dense(array)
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
    if hasattr(array, "getpixel"):
        raise TypeError("images are given by the paths of their files, and not as PIL images; save them first")
    array = readable(array)
    if _is_torch(array):
        return array.numpy(force=True)
    if hasattr(array, "toarray"):
        _require_dense(array)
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
    """A vector as a table of one row. Anything else, a column whose cells are whole rows too, is returned as it is."""
    cells = _cells(rows)
    if not len(cells) or np.ndim(cells[0]) or isinstance(cells[0], dict):
        return rows
    return rows.to_frame().T.infer_objects() if hasattr(rows, "iloc") else [cells]


def is_texts(given: Any) -> bool:
    """Whether it is a text or a path, or a list or vector of them. Some may be missing, but none is a number."""
    if isinstance(given, str | os.PathLike):
        return True
    cells = _cells(given)[:100]
    others = [cell for cell in cells if not isinstance(cell, str | os.PathLike)]
    return len(others) < len(cells) and all(map(is_missing, others))


def _cells(given: Any) -> Any:
    """The cells of a list or of any library's vector. Anything else has none."""
    if isinstance(given, list | tuple):
        return given
    return to_numpy(given) if len(getattr(given, "shape", ())) == 1 else ()


def is_missing(cell: Any) -> bool:
    """Whether it is None, NaN, NaT or pandas' NA."""
    # NaN and NaT differ from themselves, and NA answers a comparison with NA.
    return cell is None or not isinstance(same := cell == cell, bool | np.bool_) or not same


def is_frame(rows: Any) -> bool:
    """Whether it is a frame of pandas, Polars, Arrow or a like library."""
    return hasattr(type(rows), "columns")


def is_pandas(rows: Any) -> bool:
    return hasattr(rows, "iloc") and hasattr(rows, "to_numpy")


def needs_arrow(rows: Any) -> bool:
    """Whether it is a frame that must be read as typed columns, as all are but pandas' frames of plain numbers."""
    return is_frame(rows) and not (
        is_pandas(rows) and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in rows.dtypes)
    )


def is_anndata(rows: Any) -> bool:
    return hasattr(type(rows), "var_names")


def schema_of(rows: Any) -> Any:
    """The `Schema` of `Data`, and None for rows of any other kind."""
    return rows.schema if hasattr(type(rows), "group_codes") else None


def column_names(rows: Any) -> tuple[str, ...] | None:
    """The names of the columns of `Data`, a frame or an AnnData object; None if they are only numbered in turn."""
    if schema := schema_of(rows):
        return schema.names
    if hasattr(type(rows), "collect_schema"):  # Polars warns at the ``columns`` of a lazy frame
        return tuple(rows.collect_schema())
    found = (getattr(rows, key) for key in ("var_names", "column_names", "columns") if hasattr(type(rows), key))
    names = list(next(found, ()))
    return None if are_places(names) else tuple(map(str, names))


def are_places(names: list[Any]) -> bool:
    """Whether they are numbers that rise one by one, and so name nothing."""
    return all(isinstance(name, Integral) and name == names[0] + place for place, name in enumerate(names))


def _is_torch(array: Any) -> bool:
    return hasattr(type(array), "detach") and hasattr(type(array), "is_sparse")


def _is_narrow_float(dtype: Any) -> bool:
    return str(dtype).removeprefix("torch.").startswith(("bfloat16", "float8_"))


def _require_dense(matrix: Any) -> None:
    require_memory(
        prod(matrix.shape) * matrix.dtype.itemsize,
        f"the sparse matrix of shape {tuple(matrix.shape)}, made dense,",
        "reduce its features first, for example by a truncated SVD",
    )
