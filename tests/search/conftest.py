import sys

import numpy as np
import pytest

from metricknn.search.cuda import probe


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gpu():
    if probe.obstacle():
        pytest.skip(probe.obstacle())
    # The simulator's threads take turns at the interpreter, and each turn waits out this interval.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(5e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def size(backend):
    """``size(full, small)``: the second where the simulator has to bear it."""
    return lambda full, small: small if backend == "cuda" and probe.SIMULATED else full
