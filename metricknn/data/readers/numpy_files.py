"""NumPy's .npy and .npz files, SciPy's sparse .npz, and .fvecs.

Headers are read first, so that nothing is unpickled and no false size is allocated.
"""

import struct
import zipfile
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib import format as npy

from metricknn.data.memory import format_size
from metricknn.data.readers.source import Refusal, Source, reading
from metricknn.data.readers.stored import Arrays, Stored, StoredSparse, map_file
from metricknn.data.rows import Rows

_SPARSE_PARTS = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array")
_VECS = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}
_NPY = (
    "import numpy as np; a = np.load({!r}, allow_pickle=True).tolist(); "
    "np.savez('plain.npz', **a) if isinstance(a, dict) else np.save('plain.npy', a)"
)
_NPZ = (
    "import numpy as np; np.savez('plain.npz', **{{name: a.tolist() if a.dtype == object else a "
    "for name, a in np.load({!r}, allow_pickle=True).items()}})"
)
_ZIP_HEADER = struct.Struct("<26xHH")  # a member's local header ends with the lengths of its name and its extras


def open_npy(source: Source) -> Arrays:
    """The file's one array."""
    return {"": _stored(source, source.name, None, None)}


def open_npz(source: Source) -> Arrays:
    """The archive's arrays by name. Those that are not compressed can stay on disk.

    All come from the file that is opened now, even if another takes its name before they are read.
    """
    with reading(source.path):
        archive = zipfile.ZipFile(source.path)  # it closes its file once no array refers to it
    members = {member.filename[:-4]: member for member in archive.infolist() if member.filename.endswith(".npy")}
    arrays = {name: _stored(source, f"{name!r} in {source.name}", archive, member) for name, member in members.items()}
    if not {"format", "shape", "data"} <= set(arrays) or set(arrays).isdisjoint(("indptr", "row", "coords", "offsets")):
        return arrays
    from scipy.sparse import load_npz

    matrix = StoredSparse(source.name, tuple(arrays["shape"].whole(source).tolist()), partial(load_npz, source.path))
    others = {name: array for name, array in arrays.items() if name not in _SPARSE_PARTS}
    return {"X" if others else "": matrix} | others


def open_vecs(source: Source) -> Arrays:
    """The one array of a .fvecs, .bvecs or .ivecs file, in which each row follows its length."""
    path = source.path
    dtype = _VECS[path.suffix.lower()]
    with reading(path):
        width = np.fromfile(path, "<i4", 1).item()
        records = np.memmap(path, [("width", "<i4"), ("values", dtype, (width,))], "r")
    if (records["width"] != width).any():
        raise ValueError(f"the rows of {path.name} differ in length; check that its suffix names the right type")
    rows = records["values"]
    return {"": Stored(path.name, rows.shape, lambda: np.array(rows), dtype, lambda: rows)}


def _stored(source: Source, title: str, archive: Any, member: zipfile.ZipInfo | None) -> Stored:
    """The array in a file, or in one member of its archive."""
    path = source.path
    open_bytes: Any = partial(archive.open, member) if member else partial(path.open, "rb")
    length = member.file_size if member else path.stat().st_size
    with reading(path), open_bytes() as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        start = file.tell()
    size = prod(shape) * dtype.itemsize
    if not dtype.hasobject and not 0 <= size <= length - start:
        raise ValueError(
            f"{title} is truncated or damaged: its header claims shape {shape}, or {format_size(abs(size))} of memory, "
            f"but only {format_size(length - start)} follow; copy or export it again"
        )

    def load() -> np.ndarray:
        if dtype.hasobject:
            raise Refusal(
                f"the object array {title} is pickled, and metricknn unpickles nothing, since that can run code. "
                f"If you trust the file, convert it in Python:\n{(_NPZ if member else _NPY).format(str(path))}"
            )
        with open_bytes() as file:
            return npy.read_array(file, allow_pickle=False)

    def stream() -> Rows:
        if not member:
            return map_file(path, start, shape, dtype, fortran)
        with open_bytes() as file:  # reading a member checks its checksum, as a memory map would not
            while file.read(1 << 22):
                pass
        archive.fp.seek(member.header_offset)
        lengths = _ZIP_HEADER.unpack(archive.fp.read(_ZIP_HEADER.size))
        return map_file(archive.fp, archive.fp.tell() + sum(lengths) + start, shape, dtype, fortran)

    packed = dtype.hasobject or (member and member.compress_type)
    return Stored(title, shape, load, dtype, None if packed else stream)
