"""Whether CUDA kernels can run here."""

import os
from functools import cache
from importlib.util import find_spec

from numba import config

SIMULATED = bool(config.ENABLE_CUDASIM)  # type: ignore[attr-defined, unused-ignore]


@cache
def obstacle() -> str | None:
    """Why no GPU can be used, or None if one can, or the simulator."""
    if find_spec("numba_cuda") is None:
        return "numba-cuda is not installed (pip install 'metricknn[cuda13]', or cuda12)"
    if SIMULATED:
        return None
    try:
        from numba import cuda
        from numba.cuda.cudadrv import nvvm

        if not cuda.is_available():
            return "no NVIDIA driver with a GPU was found"
        if not nvvm.is_available():
            return "the CUDA compiler library, NVVM, was not found"
        cuda.current_context()
    except Exception as error:  # a driver can fail in any way, and none of them should stop a search on the CPU
        return f"CUDA failed to start ({' '.join(str(error).split())})"
    return None


if hasattr(os, "register_at_fork"):  # CUDA cannot be used after a fork, so the child must ask again
    os.register_at_fork(after_in_child=obstacle.cache_clear)
