"""Doing a small job in Python and NumPy, where that is over sooner than compiling its kernel would be."""

from functools import cache
from typing import Any

import numpy as np

from metricknn.search.compiling.cache import has_entries
from metricknn.search.compiling.jit import Function

LONGEST_JOB = 7e8
"""Nanoseconds. A job that would take longer without its kernel compiles it."""
_SHORT_JOB = 2e6  # so short that it is never worth a wait of seconds
_ALLOWANCE = 6e9  # for all other jobs of one process together: about half of what compiling takes

_spent = 0.0


def skips_compiling(kernel: Any, nanoseconds: float) -> bool:
    """Whether to do without ``kernel`` in a job that then takes so long. If so, the time counts as spent."""
    global _spent
    if kernel.overloads or nanoseconds > LONGEST_JOB or _was_on_disk(kernel):
        return False
    if nanoseconds > _SHORT_JOB:
        _spent += nanoseconds
        return _spent <= _ALLOWANCE
    return True


@cache
def _was_on_disk(kernel: Any) -> bool:
    """Whether the kernel had been compiled when this was first asked. Looking takes as long as a short job."""
    return has_entries(kernel.py_func.__qualname__)


def interpreted(function: Function) -> Function:
    """A kernel's Python source, which like the kernel gives infinity and NaN without a warning."""
    return np.errstate(all="ignore")(function)


def quicker_form(kernel: Any, nanoseconds: float) -> Function:
    """The kernel; or its source, which would take that long, if that spares compiling it."""
    return interpreted(kernel.py_func) if skips_compiling(kernel, nanoseconds) else kernel
