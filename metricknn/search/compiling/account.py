"""Whether kernels pay. Work is done by NumPy, with the same bits, until that has lost as much time as they cost.

Loading kernels is paid for by each process. Compiling them is paid for once, so what processes lose beyond the time of
loading adds up in a note beside the cache.
"""

import math
from functools import cache

import numpy as np

from metricknn.search.compiling.cache import read_note, write_note
from metricknn.search.compiling.jit import Function, cpu_kernel

LOADING = 7e8
"""Nanoseconds to import Numba and load a search's kernels from the cache."""
COMPILING = 1e10
_LEAST_NOTED = 1e8
_NOTE = "nanoseconds lost without kernels"

lost = 0.0
"""What this process has lost and not noted; infinite once it uses kernels."""


def kernels_pay(nanoseconds: float) -> bool:
    """Whether to use kernels for a job that takes so much longer without them. If not, that time counts as lost."""
    global lost
    lost += nanoseconds
    if LOADING + _LEAST_NOTED < lost < math.inf:
        note_loss(lost - LOADING)
    return lost == math.inf


def use_kernels() -> None:
    """Use kernels for every job from now on, and have later processes expect to find them cached."""
    note_loss(COMPILING)


def note_loss(nanoseconds: float) -> None:
    """Add to the note. From `COMPILING` on, this process uses kernels, and later ones expect to find them cached."""
    global lost
    total = float(read_note(_NOTE) or 0) + nanoseconds
    write_note(_NOTE, str(total))
    # Without a note on disk, the process keeps the whole account.
    lost = math.inf if total >= COMPILING else LOADING if read_note(_NOTE) else lost


def quicker_form(function: Function, nanoseconds: float) -> Function:
    """The function as a kernel; or as it is, which takes that long, and like a kernel gives NaN without a warning."""
    return compiled(function) if kernels_pay(nanoseconds) else np.errstate(all="ignore")(function)


compiled = cache(cpu_kernel)
"""A function's one kernel, for a module that must load without Numba."""
