"""Whether CUDA kernels can be compiled and run here."""

import os
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0")

_OLDEST_FOR_CUDA_13 = (7, 5)
_OLDEST_NUMBA_CUDA = [0, 30]


class Obstacle(NamedTuple):
    reason: str
    has_card: bool = False
    """Whether there is a card that its owner would expect to be used."""


def is_installed() -> bool:
    """Whether numba-cuda is installed. Finding out does not import it."""
    return find_spec("numba_cuda") is not None


@cache
def obstacle() -> Obstacle | None:
    """Why no GPU can be used, or None if one can."""
    if not is_installed():
        return Obstacle('numba-cuda is not installed (pip install "numba-cuda[cu13]" "numpy<2.5"; cu12 before the T4)')
    if SIMULATED:
        return Obstacle("Numba simulates CUDA (unset NUMBA_ENABLE_CUDASIM)")
    try:
        from importlib.metadata import version

        installed = version("numba-cuda")
        if [int(part) for part in installed.split(".")[:2]] < _OLDEST_NUMBA_CUDA:
            return Obstacle(f"numba-cuda {installed} is too old (pip install -U numba-cuda)", has_card=True)
        from numba import cuda

        if not cuda.is_available():
            return Obstacle("no NVIDIA driver with a GPU was found")
        capability = tuple(cuda.get_current_device().compute_capability)
        driver = cuda.driver.get_version()
    except Exception as error:  # a driver can fail in any way, and none of them should stop a search on the CPU
        return Obstacle(f"CUDA failed to start ({' '.join(str(error).split())})", has_card=True)
    if reason := _compiler_obstacle(capability, driver):
        extra = "cu13" if capability >= _OLDEST_FOR_CUDA_13 and driver >= (13, 0) else "cu12"
        advice = f'pip install "numba-cuda[{extra}]" in an environment that has no other version of CUDA'
        return Obstacle(f"{reason} ({advice})", has_card=True)
    return None


def _compiler_obstacle(capability: tuple[int, ...], driver: tuple[int, int]) -> str | None:
    from numba.cuda.cudadrv import nvrtc, nvvm

    if not nvvm.is_available():
        return "the CUDA compiler library NVVM was not found"
    try:
        oldest = min(nvrtc.get_supported_ccs())
        compiler = compiler_version()
    except Exception:  # each loader of libraries has its own error
        return "the CUDA compiler library NVRTC was not found"
    if capability < oldest:
        return f"CUDA {compiler[0]} cannot compile for a card of compute capability {capability[0]}.{capability[1]}"
    if compiler[0] > driver[0]:
        return f"the driver is for CUDA {driver[0]}, and cannot run what CUDA {compiler[0]} compiles"
    return None


def compiler_version() -> tuple[int, int]:
    from numba import cuda

    return cuda.runtime.get_version()


if hasattr(os, "register_at_fork"):  # CUDA cannot be used after a fork, so the child must ask again
    os.register_at_fork(after_in_child=obstacle.cache_clear)
