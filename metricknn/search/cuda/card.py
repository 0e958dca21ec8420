"""One GPU: its memory, its two streams, launches and copies. All contact with the driver goes through here."""

import math
import os
import weakref
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from metricknn.data.arrays import on_gpu
from metricknn.search.compiling.jit import Function
from metricknn.search.cuda.block import MOST_TEAMS, MOST_THREADS
from metricknn.search.cuda.buffers import BufferPool
from metricknn.search.cuda.faults import CardFault, CardFull, first_line
from metricknn.search.cuda.probe import compiler_version
from metricknn.search.cuda.staging import Staging
from metricknn.search.shards.shard import Device

_IDLE_SHARE = 1 / 8  # of the card's memory
_BLOCKS_PER_MULTIPROCESSOR = 6
_OUT_OF_MEMORY = 2  # the driver's code
_SETTINGS_BYTES = 1 << 20
_ROWS_BYTES = 1 << 23
_HELD = ExitStack()  # never closed


class _Lease:
    """Lives as long as any array over a block of the pool."""


class Card:
    """Kernels run in order on one stream, and rows are uploaded on another. Use it within `active`."""

    is_trusted = False
    """Whether its kernels run without a self-test, as they do in the self-test itself."""
    _is_inherited = False

    def __init__(self, number: int) -> None:
        self.number = number
        with self.active():
            device = cuda.get_current_device()
            self.label = f"GPU ({device.name})"
            self.capability: tuple[int, int] = tuple(device.compute_capability)
            versions = "compute capability {}.{}, driver for CUDA {}.{}, compiler of CUDA {}.{}"
            versions = versions.format(*self.capability, *cuda.driver.get_version(), *compiler_version())
            self.description: str = f"{self.label}, {versions}"
            self.most_blocks: int = _BLOCKS_PER_MULTIPROCESSOR * device.MULTIPROCESSOR_COUNT
            self._kernels = cuda.stream()
            self._uploads = cuda.stream()
            self._settings = Staging(self._kernels, _SETTINGS_BYTES)
            self._rows = Staging(self._uploads, _ROWS_BYTES)
            self._context = cuda.current_context()
            self._pool = BufferPool(self._allocate, int(_IDLE_SHARE * self._context.get_memory_info().total))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._disown)

    def _disown(self) -> None:
        """CUDA does not survive a fork. The child may neither use the card, nor free what its parent holds there."""
        self._is_inherited = True
        _HELD.enter_context(self._context.defer_cleanup())

    def active(self) -> AbstractContextManager:
        """Make this the calling thread's card for a while."""
        if self._is_inherited:
            raise CardFault("CUDA was started before this process was forked", "spawn it, or use `backend='cpu'`")
        return cuda.gpus[self.number]

    def free_memory(self) -> float:
        with self.active():
            # Numba frees late. A plug-in's manager of memory may have no such queue.
            getattr(self._context.memory_manager, "deallocations", []).clear()
            return float(self._context.get_memory_info().free + self._pool.idle_bytes)

    def launch(self, kernel: Function, blocks: Any, threads: int, *arguments: Any) -> None:
        try:
            kernel[blocks, threads, self._kernels](*arguments)  # type: ignore[index]
        except Exception as error:  # a compiler can fail in any way, above all on a user's step
            if getattr(error, "code", None) == _OUT_OF_MEMORY:
                raise CardFull(self.label) from error
            remedy = "write a step of your own with abs and math in place of NumPy, or use `backend='cpu'`"
            raise CardFault(f"CUDA could not compile or run a kernel ({first_line(error)})", remedy) from error

    def launch_teams(self, kernel: Function, count: int, *arguments: Any) -> None:
        """Launch a kernel whose teams take their `team_share` of ``count`` rows."""
        blocks = min(math.ceil(count / MOST_TEAMS), self.most_blocks)
        self.launch(kernel, blocks, MOST_THREADS, *arguments)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        """An array whose memory returns to the pool when nothing refers to it."""
        shape = (shape,) if isinstance(shape, int) else shape
        block = self._pool.take(math.prod(shape) * np.dtype(dtype).itemsize)
        lease = _Lease()
        weakref.finalize(lease, self._pool.give_back, block).atexit = False
        address = block.gpu_data.device_pointer_value
        interface = {"version": 3, "shape": shape, "typestr": np.dtype(dtype).str, "data": (address, False)}
        return cuda.from_cuda_array_interface(interface, owner=lease)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        array = self.empty(shape, dtype)
        cuda.cudadrv.driver.device_memset(array, 0, array.nbytes, self._kernels)
        return array

    def upload(self, values: np.ndarray) -> Any:
        """A copy of a small array, made in order with the kernels."""
        array = self.empty(values.shape, values.dtype)
        self._settings.send(array, values)
        return array

    def hold_uploads(self) -> None:
        """Later uploads wait for the kernels launched so far, which may still use memory that has been reassigned."""
        _order(self._kernels, self._uploads)

    def upload_into(self, target: Any, values: np.ndarray) -> None:
        """Copy contiguous values beside the kernels launched since `hold_uploads`. Later kernels wait for the copy."""
        self._rows.send(target, values)
        _order(self._uploads, self._kernels)

    def download(self, *arrays: Any) -> list[np.ndarray]:
        """Copies on the host, after one wait for all kernels launched so far."""
        with self.active():
            copies = [array.copy_to_host(stream=self._kernels) for array in arrays]
            self._kernels.synchronize()
        return copies

    def borrow(self, array: Any) -> Any:
        """Another library's array without a copy, once all streams have finished; or None unless it is on this card."""
        if not on_gpu(array) or _card_of(array) not in (self.number, None):
            return None
        cuda.synchronize()
        return cuda.as_cuda_array(array, sync=False)

    def _allocate(self, size: int) -> Any:
        try:
            return cuda.device_array(size, np.uint8)
        except cuda.cudadrv.driver.CudaAPIError as error:
            if error.code != _OUT_OF_MEMORY:
                raise
        if not self._pool.idle_bytes:
            raise CardFull(self.label)
        self._pool.clear()
        return self._allocate(size)


def _card_of(array: Any) -> int | None:
    """The number of the card on which an array lies, if it tells."""
    if hasattr(array, "gpu_data"):
        return array.gpu_data.context.device.id
    return array.__dlpack_device__()[1] if hasattr(array, "__dlpack_device__") else None


def _order(earlier: Any, later: Any) -> None:
    """Make what is queued next on one stream wait for what is now queued on another. The host does not wait."""
    event = cuda.event(timing=False)
    event.record(earlier)
    event.wait(later)


@dataclass(frozen=True)
class Gpu(Device):
    """A card as a device."""

    card: Card

    def free_memory(self, least: float = 0) -> float:
        free = self.card.free_memory()
        if free < least:
            raise CardFull(self.card.label)
        return free


def current_card() -> Card:
    """The calling thread's card."""
    return card_numbered(cuda.get_current_device().id)


card_numbered = cache(Card)
"""The one `Card` that has a number."""
