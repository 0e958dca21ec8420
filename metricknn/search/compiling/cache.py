"""Compiled kernels on disk. The cache lies outside the package, and is never a reason to fail."""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from functools import cache
from pathlib import Path
from typing import Any


def cache_folder() -> Path:
    """``metricknn`` in ``NUMBA_CACHE_DIR``, or else in the user's cache folder."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(chosen or os.path.expanduser("~/.cache"), "metricknn")


def read_note(key: str) -> str | None:
    """The text that `write_note` stored under ``key``, if it is still there."""
    content = _read_entry(_kernel_folder(key) / "note")
    return None if content is None else content.decode()


def write_note(key: str, text: str) -> None:
    _write_entry(_kernel_folder(key) / "note", text.encode())


def _read_entry(path: Path) -> bytes | None:
    """What was stored there, or None if that is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:32], stored[32:]
    return content if hashlib.sha256(content).digest() == checksum else None


def _write_entry(path: Path, content: bytes) -> None:
    """Store ``content`` there, if the disk allows it."""
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    with contextlib.suppress(OSError):
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(content).digest() + content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _kernel_folder(name: str) -> Path:
    return cache_folder() / _digest(f"{_numba_version()} {sys.implementation.cache_tag} {name}")


@cache
def _numba_version() -> str:
    from importlib.metadata import version

    return version("numba")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class _KernelFiles:
    """Stands where Numba keeps an index and its data files. With a file for each signature, writers cannot clash."""

    def __init__(self, kernel_name: str, compiler_version: str) -> None:
        self._kernel_name = kernel_name
        self._compiler_version = compiler_version

    def _path(self, key: Any) -> Path:
        return _kernel_folder(self._kernel_name) / _digest(f"{self._compiler_version} {key}")

    def load(self, key: Any) -> Any:
        content = _read_entry(self._path(key))
        return None if content is None else pickle.loads(content)

    def save(self, key: Any, kernel: Any) -> None:
        from numba.core.serialize import dumps

        _write_entry(self._path(key), dumps(kernel))

    def flush(self) -> None:
        """Nothing goes stale: a kernel's name stands for its source."""


class _Locator:
    """Answers Numba's questions about where a function's cache lies, without touching the disk."""

    @classmethod
    def from_function(cls, function: Any, source_file: str) -> "_Locator":
        return cls()

    def get_cache_path(self) -> str:
        return str(cache_folder())

    def ensure_cache_path(self) -> None:
        """`_write_entry` makes the folder."""

    def get_source_stamp(self) -> str:
        return ""

    def get_disambiguator(self) -> str:
        return ""


def keep_on_disk(kernel: Any, numba_cache: Any, compiler_version: str = "") -> None:
    """Cache a dispatcher's compiled code. ``numba_cache`` is the class that Numba would use for its device."""
    located = type("Located", (numba_cache._impl_class,), {"_locator_classes": [_Locator]})
    cache = type("KernelCache", (numba_cache,), {"_impl_class": located})(kernel.py_func)
    cache._cache_file = _KernelFiles(kernel.py_func.__qualname__, compiler_version)
    kernel._cache = cache
