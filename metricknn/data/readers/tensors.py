"""safetensors files."""

from pathlib import Path

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.extras import import_extra
from metricknn.data.readers.faults import Refusal, reading
from metricknn.data.readers.stored import Stored

_IN_MEMORY = {"BOOL": "?", "F16": "f2", "BF16": "f4", "F32": "f4", "I8": "i1", "U8": "u1", "I16": "i2", "I32": "i4"}
_FLOAT8 = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def open_safetensors(path: Path) -> dict[str, Stored]:
    """The file's tensors by name. bfloat16 and the 8-bit floats become float32."""
    library = import_extra("safetensors", "formats", f"reading {path.name}")
    narrow_types = import_extra("ml_dtypes", "formats", f"reading {path.name}")  # also gives NumPy its bfloat16
    with reading(path):
        file = library.safe_open(path, framework="numpy")

    def stored(name: str) -> Stored:
        title = f"{name!r} in {path.name}"
        kind = file.get_slice(name).get_dtype()
        shape = tuple(file.get_slice(name).get_shape())

        def load() -> np.ndarray:
            if kind.startswith(("F4", "F6_")):
                raise Refusal(f"{title} holds packed floats of type {kind}; save it with 8 bits or more")
            if kind not in _FLOAT8:
                return to_numpy(file.get_tensor(name))
            data = dict(library.deserialize(path.read_bytes()))[name]["data"]  # get_tensor has no such NumPy type
            return to_numpy(np.frombuffer(data, getattr(narrow_types, _FLOAT8[kind])).reshape(shape))

        return Stored(title, shape, np.dtype("f4" if kind in _FLOAT8 else _IN_MEMORY.get(kind, "f8")), load)

    names = file.keys()
    return {name: stored(name) for name in names}
