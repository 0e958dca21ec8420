"""safetensors files."""

from pathlib import Path

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.extras import import_extra
from metricknn.data.readers.faults import reading
from metricknn.data.readers.stored import Stored

_IN_MEMORY = {"BOOL": "?", "F16": "f2", "BF16": "f4", "F32": "f4", "I8": "i1", "U8": "u1", "I16": "i2", "I32": "i4"}


def open_safetensors(path: Path) -> dict[str, Stored]:
    """The file's tensors by name."""
    library = import_extra("safetensors", "formats", f"reading {path.name}")
    import_extra("ml_dtypes", "formats", f"reading {path.name}")  # gives NumPy its bfloat16
    with reading(path):
        file = library.safe_open(path, framework="numpy")

    def stored(name: str) -> Stored:
        header = file.get_slice(name)
        dtype = np.dtype(_IN_MEMORY.get(header.get_dtype(), "f8"))
        return Stored(
            f"{name!r} in {path.name}", tuple(header.get_shape()), dtype, lambda: to_numpy(file.get_tensor(name))
        )

    names = file.keys()
    return {name: stored(name) for name in names}
