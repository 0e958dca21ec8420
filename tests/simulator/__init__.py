"""A card that runs the plain kernels as Python, so that a test run without a GPU still covers them.

Its arrays are NumPy's. A team is one thread, and so is a block, except in the tile kernel.
"""

import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from metricknn.search.cuda import probe

from . import instructions, kernels

IS_USED = probe.SIMULATED and probe.is_installed()
"""Whether it takes a card's place. Set NUMBA_ENABLE_CUDASIM=0 to test a real or emulated one."""

if IS_USED:
    sys.modules["metricknn.search.cuda.instructions"] = instructions
    sys.modules["metricknn.search.cuda.kernels"] = kernels


class _Cuda(threading.local):
    """What a kernel's thread sees of `numba.cuda`."""

    atomic_lock = threading.Lock()
    local = SimpleNamespace(array=lambda shape, dtype, alignment=None: np.zeros(shape, dtype))

    def __init__(self):
        self.shared = self.atomic = self

    def array(self, shape, dtype, alignment=None):
        """The block's shared array, one for each place in the code that asks."""
        caller = sys._getframe(1)
        return self.arrays.setdefault((caller.f_code, caller.f_lasti), np.empty(shape, dtype))

    def add(self, array, index, amount):
        with self.atomic_lock:
            before = array[index]
            array[index] = before + amount
        return before

    def min(self, array, index, value):
        array[index] = min(array[index], value)


_cuda = _Cuda()


def _run_block(kernel, arguments, place, grid, threads):
    barrier = threading.Barrier(threads)
    block = {
        "gridDim": SimpleNamespace(x=grid[0], y=grid[1]),
        "blockIdx": SimpleNamespace(x=place[0], y=place[1]),
        "blockDim": SimpleNamespace(x=threads),
        "syncthreads": barrier.wait,
        "arrays": {},
    }

    def run(thread):
        vars(_cuda).update(block, threadIdx=SimpleNamespace(x=thread))
        try:
            with np.errstate(all="ignore"):
                kernel(*arguments)
        except threading.BrokenBarrierError:
            pass  # another thread has the error
        except BaseException:
            barrier.abort()
            raise

    if threads == 1:
        return run(0)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


class SimulatedCard:
    """Stands for a `Card`."""

    number = 0
    label = description = "GPU (simulated)"
    capability = (0, 0)
    most_blocks = 1
    is_trusted = True
    active = staticmethod(nullcontext)
    empty = staticmethod(np.empty)
    zeros = staticmethod(np.zeros)
    upload = staticmethod(np.copy)
    upload_into = staticmethod(np.copyto)

    def free_memory(self):
        return math.inf

    def launch(self, kernel, blocks, threads, *arguments):
        grid = blocks if isinstance(blocks, tuple) else (blocks, 1)
        try:
            for place in np.ndindex(grid):
                _run_block(kernel, arguments, place, grid, threads if kernel.__name__ == "propose" else 1)
        except ValueError:
            # Python refuses the root of a negative value, where a card gives NaN. The row has been noted as unfit.
            if kernel.__name__ != "prepare_rows":
                raise

    def launch_teams(self, kernel, count, *arguments):
        self.launch(kernel, 1, 1, *arguments)

    def hold_uploads(self):
        """Nothing is ever queued."""

    def download(self, *arrays):
        return [array.copy() for array in arrays]

    def borrow(self, array):
        return None


_CARD = SimulatedCard()


def plug_in(monkeypatch):
    """Make this the machine's card for one test."""
    from metricknn.search.cuda import card, shard, slab

    for name, module in list(sys.modules.items()):
        if name.startswith(shard.__package__) and hasattr(module, "cuda"):
            monkeypatch.setattr(module, "cuda", _cuda)
    monkeypatch.setattr(probe, "obstacle", lambda: None)
    monkeypatch.setattr(card, "current_card", lambda: _CARD)
    monkeypatch.setattr(slab, "_block_threads", lambda k: 1)
