"""Memory budgets, and the refusal of requests that cannot fit."""

import re

import psutil

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_size(size: int | str) -> int:
    """Bytes, from a number of them or from text such as ``"1GB"`` (10**9) or ``"512MiB"`` (2**29)."""
    match = re.fullmatch(r"(\d+\.?\d*) ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"memory must be a positive size such as 500MB or 2GB, but is {size!r}")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2] or ""])


def format_size(size: float) -> str:
    """A number of bytes as people read it."""
    power = min(max(len(str(int(size))) - 1, 0) // 3, 4)
    return f"{size / 1000**power:,.{min(power, 1)}f} {list(_UNITS)[power].upper()}B"


def budget(memory: int | str | None) -> int:
    """The bytes that work may use: the caller's bound, or else what the machine has free."""
    return psutil.virtual_memory().available if memory is None else parse_size(memory)


def require_memory(size: float, what: str, remedy: str, memory: int | str | None = None) -> None:
    """Refuse, before it is allocated, something of ``size`` bytes that cannot fit."""
    if memory is None and size < 1e6:  # not worth asking the system, which takes as long as a small search
        return
    allowed = budget(memory)
    if size > allowed:
        limit = "that this machine has free" if memory is None else "that --memory allows"
        raise ValueError(f"{what} needs {format_size(size)}, more than the {format_size(allowed)} {limit}; {remedy}")
