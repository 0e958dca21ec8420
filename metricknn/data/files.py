"""Output files: checked before long work starts, and written whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

FilePath = str | os.PathLike[str]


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
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def _draft_beside(path: FilePath, target: Path) -> Iterator[Path]:
    draft = target.with_name(f".metricknn-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        draft.touch(exist_ok=False)
        yield draft
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise ValueError(f"cannot write {path}: {reason}; free some space or choose another place") from error
    finally:
        if draft.exists():
            draft.unlink()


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
