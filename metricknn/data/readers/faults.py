"""One error for every way in which a file cannot be read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_NOT_DAMAGE = r"encrypt|unable to lock|plugin|required filter|open directory"


class Refusal(ValueError):
    """An error that names its cause already."""


@contextmanager
def reading(name: object, faults: Any = Exception) -> Iterator[None]:
    """Around a library's call: each library has its own exceptions for a file that is cut short or is junk."""
    try:
        yield
    except (MemoryError, Refusal):
        raise
    except PermissionError as error:
        raise Refusal(f"cannot read {name}: permission denied") from error
    except faults as error:
        reason = " ".join(str(error).split())[:120] or type(error).__name__
        if isinstance(error, NotImplementedError) or re.search(_NOT_DAMAGE, str(error)):
            remedy = "close any program that has it open, or save it without encryption or an unusual compression"
            raise Refusal(f"cannot read {name} ({reason}); {remedy}") from error
        raise Refusal(
            f"cannot read {name}: it is truncated, damaged or of another format ({reason}); copy or export it again"
        ) from error


def check_input(path: Path) -> None:
    """Refuse a path at which there is nothing to read."""
    if not path.exists():
        raise ValueError(f"there is no file {path}; check its name and folder")
    if path.is_file() and not path.stat().st_size:
        raise ValueError(f"{path} is empty; copy or export it again")
