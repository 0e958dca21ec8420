"""Output files: checked before long work starts, and written whole or not at all."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from metricknn.data.locks import lock_path, locked

FilePath = str | os.PathLike[str]

OPEN_MAPS: WeakSet[Any] = WeakSet()
"""Rows that map a file. Each has a method ``release(path)``, which lets go of the file if it is that one."""

_DRAFTS: set[Path] = set()
_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def check_outputs(outputs: Iterable[FilePath], inputs: Iterable[FilePath] = ()) -> None:
    """Refuse an output that cannot be written, that is one of the inputs, or that is named twice."""
    inputs = [path for path in inputs if os.path.exists(path)]
    targets: set[Path] = set()
    for path in outputs:
        if _is_stream(path):
            continue
        target = _writable_target(path)
        if target.exists() and any(target.samefile(other) for other in inputs):
            raise ValueError(f"cannot write {path}: it is also an input; choose another name")
        if target in targets:
            raise ValueError(f"cannot write two outputs to {path}; give each its own name")
        targets.add(target)
        with _draft_beside(path, target):
            pass


@contextmanager
def atomic_output(path: FilePath) -> Iterator[Path]:
    """A path to write, with the same suffix, that replaces ``path`` once the block has ended without an error."""
    if _is_stream(path):
        yield Path(path)
        return
    target = _writable_target(path)
    with _draft_beside(path, target) as draft:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            _copy_access(target, draft)
        with locked(target) if lock_path(target).exists() else nullcontext():
            try:
                draft.replace(target)
            except PermissionError:  # Windows replaces no file that is mapped
                for rows in list(OPEN_MAPS):
                    rows.release(target)
                draft.replace(target)


def _copy_access(target: Path, draft: Path) -> None:
    """Give the draft the target's owners, mode and access list. If it cannot have that group, no group may read it."""
    old = target.stat()
    with suppress(OSError, AttributeError):  # Windows has no owners of this kind
        os.chown(draft, -1, old.st_gid)
        os.chown(draft, old.st_uid, -1)
    if draft.stat().st_gid == old.st_gid:
        shutil.copystat(target, draft)
        draft.touch()
    else:
        draft.chmod(old.st_mode & 0o707)


@contextmanager
def _draft_beside(path: FilePath, target: Path) -> Iterator[Path]:
    """An empty file that outlives neither the block nor a SIGTERM. If it is to replace one, only we can read it."""
    draft = target.with_name(f".metricknn-{secrets.token_hex(6)}{Path(path).suffix}")
    can_handle = threading.current_thread() is threading.main_thread()
    endings = [number for number in _ENDINGS if can_handle and signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in endings:
            signal.signal(number, _end_without_drafts)
        _DRAFTS.add(draft)
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield draft
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        remedy = "close what has it open" if isinstance(error, PermissionError) else "free some space"
        raise ValueError(f"cannot write {path}: {reason}; {remedy}, or choose another place") from error
    finally:
        if draft.exists():
            draft.unlink()
        _DRAFTS.discard(draft)
        for number in endings:
            signal.signal(number, signal.SIG_DFL)


def _end_without_drafts(number: int, _: object) -> None:
    for draft in list(_DRAFTS):
        draft.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _is_stream(path: FilePath) -> bool:
    """Whether it is a pipe or a device, such as /dev/null, which must be written to and not replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _writable_target(path: FilePath) -> Path:
    target = Path(path).resolve()
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise ValueError(f"cannot write {path}: it is a folder; give the name of a file")
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {Path(path).parent}; create it first")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"cannot write {path}: it is read-only; choose another name")
    return target
