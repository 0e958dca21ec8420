import sys
from types import SimpleNamespace

import numpy as np
import pytest

from metricknn.data import rows
from metricknn.data.arrays import readable

VALUES = np.arange(600.0).reshape(200, 3)


class SlicedOnly:
    """Indexed as Numba's device arrays are."""

    def __init__(self, values, copies):
        self.values = values
        self.copies = copies
        self.shape = values.shape
        self.dtype = values.dtype

    def __getitem__(self, index):
        assert isinstance(index, slice)
        return SlicedOnly(self.values[index], self.copies)

    def copy_to_host(self):
        self.copies.append(len(self.values))
        return self.values.copy()


@pytest.mark.parametrize(
    "index", [np.array([199, 3, 3, 90, 0]), np.arange(200)[::-1], np.arange(0), slice(0, 0), slice(5, 999, 7)]
)
def test_a_device_array_is_read_in_a_few_stretches(index, monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_VALUES", 24)
    copies = []
    assert np.array_equal(rows.read(SlicedOnly(VALUES, copies), index), VALUES[index])
    assert len(copies) <= 4
    assert max(copies, default=0) <= 64


def test_a_cuda_tensor_is_waited_for_after_its_conversion(monkeypatch):
    events = []

    class Tensor:
        is_sparse = is_sparse_csr = False
        is_cuda = True
        device = "cuda:1"
        dtype = "torch.bfloat16"

        def detach(self):
            return self

        def float(self):
            events.append("converted")
            return self

    def current_stream(device):
        return SimpleNamespace(synchronize=lambda: events.append(f"waited for {device}"))

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(current_stream=current_stream)))
    readable(Tensor())
    assert events == ["converted", "waited for cuda:1"]
