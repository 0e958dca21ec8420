"""A pool of a card's memory. Allocating and freeing wait for the card, so a warm search does neither."""

import threading
from collections.abc import Callable
from typing import Any


class BufferPool:
    """Hands out blocks by size class, and keeps up to ``most_idle`` bytes of those that come back.

    A block may come back while kernels that use it are still queued. That is safe, since its next user is queued later.
    """

    def __init__(self, allocate: Callable[[int], Any], most_idle: int) -> None:
        self._allocate = allocate
        self._most_idle = most_idle
        self._idle: dict[int, Any] = {}  # by identity, the longest idle first
        self._lock = threading.RLock()  # the garbage collector may give a block back at any time

    @property
    def idle_bytes(self) -> int:
        return sum(block.size for block in list(self._idle.values()))

    def take(self, size: int) -> Any:
        """A block of at least ``size`` bytes."""
        step = max(1 << max(size.bit_length() - 4, 0), 512)
        size = max(size + -size % step, step)
        with self._lock:
            for key, block in list(self._idle.items()):
                if block.size == size and self._idle.pop(key, None) is not None:
                    return block
        return self._allocate(size)

    def give_back(self, block: Any) -> None:
        with self._lock:
            if block.size <= self._most_idle:
                self._idle[id(block)] = block
            while self.idle_bytes > self._most_idle:
                self._idle.pop(next(iter(self._idle)))

    def clear(self) -> None:
        with self._lock:
            self._idle.clear()
