"""Turns at changing a file. The lock is an empty file beside it, and no lock outlives its process."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HOLDING_THREADS: dict[Path, int] = {}


def lock_path(path: Path) -> Path:
    """The lock's own file, which is the same under any link to ``path``."""
    target = path.resolve()
    return target.with_name(f".{target.name[:60]}.lock")


@contextmanager
def locked(path: Path, on_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold the file's lock, as from reading it until replacing it. A thread that has the lock may take it again."""
    lock = lock_path(path)
    if _HOLDING_THREADS.get(lock) == threading.get_ident():
        yield
        return
    while (handle := _taken(lock)) is None:
        on_waiting()
        time.sleep(0.05)
    _HOLDING_THREADS[lock] = threading.get_ident()
    try:
        yield
    finally:
        del _HOLDING_THREADS[lock]
        with suppress(OSError):
            lock.unlink()
        os.close(handle)


def _taken(lock: Path) -> int | None:
    """A handle that holds the lock until it is closed; None if another has it."""
    if sys.platform == "win32":
        with suppress(FileExistsError):
            return os.open(lock, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        return None
    import fcntl

    handle = os.open(lock, os.O_CREAT | os.O_RDWR, 0o666)
    with suppress(BlockingIOError):
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(handle).st_nlink:  # or else its last holder has just removed it
            return handle
    os.close(handle)
    return None
