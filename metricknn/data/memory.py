"""Memory budgets, and the refusal of requests that cannot fit."""

import re
import sys

import psutil

from metricknn.data.limits import left_to_process, memory_left

_UNITS = ["", "k", "m", "g", "t"]
_LEAST_WORKING_BYTES = 16 << 20


def parse_size(size: int | str) -> int:
    """Bytes, from a number of them or from text such as ``"1GB"`` (10**9) or ``"512MiB"`` (2**29)."""
    match = re.fullmatch(r"(\d+\.?\d*) ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"`memory` must be a positive size such as 500MB or 2GB, but is {size!r}")
    number, unit, binary = match.groups("")
    return int(float(number) * (1024 if binary else 1000) ** _UNITS.index(unit))


def format_size(size: float) -> str:
    """A number of bytes as people read it."""
    power = min((len(str(int(size))) - 1) // 3, 4)
    return f"{size / 1000**power:,.{min(power, 1)}f} {_UNITS[power].upper()}B"


def budget(memory: int | str | None) -> int:
    """The bytes that work may use: the caller's bound, or else what is free; and no more than any limit leaves."""
    size, cause = _tightest_bound(memory)
    if size < _LEAST_WORKING_BYTES and "limit" in cause:
        raise ValueError(f"too little memory to work in: {cause} {format_size(size)} beside the libraries; raise it")
    return size


def require_memory(size: float, what: str, remedy: str, memory: int | str | None = None) -> None:
    """Refuse, before it is allocated, something of ``size`` bytes that cannot fit."""
    if memory is None and size < 1e6:  # not worth asking the system, which takes as long as a small search
        return
    allowed, cause = _tightest_bound(memory)
    if size > allowed:
        limit = f"the {format_size(allowed)} that {cause}"
        raise ValueError(f"{what} needs {format_size(size)}, more than {limit}; {remedy}")


def require_room_for_jax() -> None:
    """JAX reserves far more addresses than it uses, and crashes if a process's own limit denies them."""
    for left, limit in left_to_process():
        needed = 1.1e9 if "-v" in limit else 4e8
        if left < needed and "jax" not in sys.modules:
            raise ValueError(
                f"this learner needs {format_size(needed)} to load JAX, more than {limit} leaves; raise it"
            )


def _tightest_bound(memory: int | str | None) -> tuple[int, str]:
    bounds = [(max(left, 0), f"{limit} leaves") for left, limit in memory_left()]
    if memory is None:
        return min([*bounds, (psutil.virtual_memory().available, "this machine has free")])
    return min([*bounds, (parse_size(memory), "`memory` allows")])
