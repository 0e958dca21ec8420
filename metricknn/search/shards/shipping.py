"""Getting rows to a cluster's workers without gathering those that are there already."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.rows import Mapped, Rows, Selected, View, read
from metricknn.data.sparse import is_sparse, read_as_stored
from metricknn.data.validation import Checked, check_finite


class Shipper:
    """Turns values and spans of rows into futures of a Dask client."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._sent: dict[int, Any] = {}

    def send(self, value: Any) -> Any:
        """A future of ``value``. The scheduler keeps it, since scattered data would be lost with its worker."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(_Parcel(value).open, pure=False)

    def _send_once(self, value: Any) -> Any:
        if id(value) not in self._sent:
            self._sent[id(value)] = self.send(value)
        return self._sent[id(value)]

    def rows(self, rows: Rows, index: slice | np.ndarray) -> Any:
        """A future of ``read(rows, index)``. Normalising and projecting are left to the workers."""
        if is_sparse(rows):
            return self.send(read_as_stored(rows, index))
        if isinstance(rows, Mapped):
            block = self.rows(rows.source, index)
            return self.client.submit(_apply, self._send_once(rows.function), block, pure=False)
        if isinstance(rows, Selected):
            return self.rows(rows.source, rows.indices[index])
        if isinstance(rows, Checked):
            numbers = range(len(rows))[index] if isinstance(index, slice) else index
            return self.client.submit(_checked, self.rows(rows.source, index), rows.name, numbers, pure=False)
        if not isinstance(rows, View) and hasattr(rows, "dask"):
            return self.client.compute(rows[index])
        return self.send(np.ascontiguousarray(read(rows, index)))


class _Parcel:
    """Hides a value from Dask, which would look for tasks and keys inside it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value


def _apply(function: Callable[[np.ndarray], np.ndarray], block: np.ndarray) -> np.ndarray:
    return function(block)


def _checked(block: np.ndarray, name: str, numbers: range | np.ndarray) -> np.ndarray:
    block = to_numpy(block)
    check_finite(block, name, numbers)
    return block
