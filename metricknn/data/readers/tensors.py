"""Files of tensors: safetensors, and PyTorch's own."""

from pickle import UnpicklingError
from typing import Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.extras import import_extra
from metricknn.data.readers.source import Refusal, Source, reading
from metricknn.data.readers.stored import Arrays, Stored

_IN_MEMORY = {"BOOL": "?", "F16": "f2", "BF16": "f4", "F32": "f4", "I8": "i1", "U8": "u1", "I16": "i2", "I32": "i4"}
_TORCH_REMEDY = "save a tensor, a dictionary of tensors, or a tuple of features and labels"
_FLOAT8 = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def open_safetensors(source: Source) -> Arrays:
    """The file's tensors by name. bfloat16 and the 8-bit floats become float32."""
    library = import_extra("safetensors", "safetensors", f"reading {source.name}")
    import_extra("ml_dtypes", "ml-dtypes", f"reading {source.name}")  # it gives NumPy those types
    with reading(source.path):
        file = library.safe_open(source.path, framework="numpy")

    def stored(name: str) -> Stored:
        title = f"{name!r} in {source.name}"
        kind = file.get_slice(name).get_dtype()
        shape = tuple(file.get_slice(name).get_shape())

        def load() -> np.ndarray:
            if kind.startswith(("F4", "F6_")):
                raise Refusal(f"{title} holds packed floats of type {kind}; save it with 8 bits or more")
            if kind not in _FLOAT8:
                return file.get_tensor(name)
            # get_tensor has no such NumPy type.
            data = dict(library.deserialize(source.path.read_bytes()))[name]["data"]
            return np.frombuffer(data, _FLOAT8[kind]).reshape(shape)

        return Stored(title, shape, load, "f4" if kind in _FLOAT8 else _IN_MEMORY.get(kind, "f8"))

    names = file.keys()
    return {name: stored(name) for name in names}


def open_torch(source: Source) -> Arrays:
    """A tensor, a dictionary of tensors, or a tuple of features and labels. No code in the file is run."""
    torch = import_extra("torch", "torch", f"reading {source.name}")
    if torch.__version__ < "2.6":
        raise ValueError('before 2.6, torch can be made to run code that a file holds; pip install "torch>=2.6"')
    source.require_room(source.path.stat().st_size, source.name)
    with reading(source.path):
        try:
            arrays = _tensors(source, "", torch.load(source.path, map_location="cpu", weights_only=True))
        except UnpicklingError:
            raise Refusal(
                f"{source.name} holds objects other than tensors, and metricknn unpickles nothing else, since that can "
                f"run code; {_TORCH_REMEDY}"
            ) from None
    if not arrays:
        raise ValueError(f"{source.name} holds no tensors that make a table; {_TORCH_REMEDY}")
    return arrays


def _tensors(source: Source, name: str, saved: Any) -> Arrays:
    if isinstance(saved, list | tuple) and len(saved) == 2 and getattr(saved[0], "ndim", 0) == 2:
        if _may_be_batches(source, *saved):
            raise Refusal(
                f"{source.name} holds two matrices of one width, which may be two batches of rows; "
                'join them with torch.cat, or take the first alone with `features="X"`'
            )
        saved = dict(zip("Xy", saved, strict=True))
    if isinstance(saved, dict):
        nested = (_tensors(source, f"{name}/{key}".lstrip("/"), value) for key, value in saved.items())
        return {key: array for arrays in nested for key, array in arrays.items()}
    try:
        array = np.array(list(map(to_numpy, saved))) if isinstance(saved, list | tuple) else to_numpy(saved)
    except ValueError:  # a list of unlike things
        return {}
    if array.dtype == object:  # None, or a list of records
        return {}
    title = f"{name!r} in {source.name}" if name else source.name
    return {name: Stored(title, array.shape, lambda: array, array.dtype)}


def _may_be_batches(source: Source, first: Any, second: Any) -> bool:
    """Whether two tensors are alike in width and type, and nothing says that they are features and labels."""
    are_alike = first.shape[1:] == getattr(second, "shape", ())[1:] != (1,) and first.dtype == second.dtype
    return are_alike and not (source.kind.takes_several_columns or source.features_in(bool))
