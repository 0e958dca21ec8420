"""NumPy's .npy and .npz files. Headers are read first, so that nothing is unpickled and no false size is allocated."""

import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from metricknn.data.memory import format_size
from metricknn.data.readers.faults import pickle_refusal, reading
from metricknn.data.readers.stored import Stored, map_file
from metricknn.data.rows import Rows

_Opener = Callable[[], AbstractContextManager[IO[bytes]]]
_ZIP_HEADER = struct.Struct("<26xHH")  # a member's local header ends with the lengths of its name and its extras


def open_npy(path: Path) -> dict[str, Stored]:
    """The file's one array."""
    conversion = (
        f"import numpy as np; a = np.load({str(path)!r}, allow_pickle=True).tolist(); "
        "np.savez('plain.npz', **a) if isinstance(a, dict) else np.save('plain.npy', a)"
    )
    return {"": _stored(path.name, path, lambda: path.open("rb"), path.stat().st_size, lambda: 0, conversion)}


def open_npz(path: Path) -> dict[str, Stored]:
    """The archive's arrays by name. Those that are not compressed can stay on disk."""
    with reading(path), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    conversion = (
        "import numpy as np; np.savez('plain.npz', **{name: a.tolist() if a.dtype == object else a "
        f"for name, a in np.load({str(path)!r}, allow_pickle=True).items()}})"
    )
    arrays = {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        locate = partial(_verified_offset, path, member) if member.compress_type == zipfile.ZIP_STORED else None
        opener = partial(_open_member, path, member)
        arrays[name] = _stored(f"{name!r} in {path.name}", path, opener, member.file_size, locate, conversion)
    return arrays


def _stored(
    title: str, path: Path, opener: _Opener, length: int, locate: Callable[[], int] | None, conversion: str
) -> Stored:
    """The array in ``length`` bytes that ``opener`` opens, and whose offset in the file ``locate`` gives."""
    with reading(path), opener() as file:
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
            raise pickle_refusal(f"the object array {title}", conversion)
        with reading(path), opener() as file:
            return npy.read_array(file, allow_pickle=False)

    def stream(locate: Callable[[], int]) -> Rows:
        with reading(path):
            return map_file(path, locate() + start, shape, dtype, fortran=fortran)

    return Stored(title, shape, dtype, load, partial(stream, locate) if locate and not dtype.hasobject else None)


@contextmanager
def _open_member(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        yield file


def _verified_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """Where a member's bytes start. Reading them once checks their checksum, which a memory map would not."""
    with _open_member(path, member) as file:
        while file.read(1 << 22):
            pass
    with path.open("rb") as file:
        file.seek(member.header_offset)
        return member.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size)))
