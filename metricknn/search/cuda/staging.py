"""Uploads through pinned memory. A copy from any other memory may make the host wait for the card."""

import threading
from typing import Any

import numpy as np
from numba import cuda

from metricknn.data.rows import spans


class Staging:
    """Two pinned buffers of ``size`` bytes for one stream. The host fills one while the other is being copied."""

    def __init__(self, stream: Any, size: int) -> None:
        self._stream = stream
        self._size = size
        self._buffers = [(cuda.pinned_array(size, np.uint8), cuda.event(timing=False)) for _ in range(2)]
        self._used = 0
        self._lock = threading.Lock()

    def send(self, target: Any, values: np.ndarray) -> None:
        """Queue a copy to a contiguous array on the card. The values may change as soon as this returns."""
        as_bytes = values.ravel().view(np.uint8)
        with self._lock:
            for part in spans(0, len(as_bytes), self._size):
                pinned = self._take(part.stop - part.start)
                pinned[:] = as_bytes[part]
                cuda.cudadrv.driver.host_to_device(target.gpu_data.view(part.start), pinned, len(pinned), self._stream)

    def _take(self, size: int) -> np.ndarray:
        """So many bytes of a buffer, which no queued copy still has to read."""
        if self._used + size > self._size:
            (_, filled), (_, emptied) = self._buffers
            filled.record(self._stream)
            emptied.synchronize()
            self._buffers.reverse()
            self._used = 0
        self._used += size
        return self._buffers[0][0][self._used - size : self._used]
