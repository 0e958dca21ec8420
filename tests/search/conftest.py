import time
from threading import Thread

import numpy as np
import pytest

from metricknn.search.compiling import account
from metricknn.search.cuda import probe
from metricknn.search.precision import formats
from metricknn.search.shards import choice


@pytest.fixture(autouse=True)
def kernels_for_every_job(monkeypatch):
    """These tests are of the kernels, which jobs as small as theirs would otherwise do without."""
    monkeypatch.setattr(account, "lost", np.inf)
    monkeypatch.setattr(formats, "ADMISSION_FEATURES", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gpu(monkeypatch):
    """The simulator or a card, whose kernels these tests check in place of its self-test."""
    if probe.obstacle():
        pytest.skip(probe.obstacle().reason)
    from metricknn.search.cuda.card import current_card

    monkeypatch.setattr(current_card(), "is_trusted", True)
    monkeypatch.setattr(choice, "_FIRST_SECONDS", 0)
    if probe.SIMULATED:
        from numba.cuda.simulator.kernel import BlockThread

        # The simulator polls its threads in a loop that hogs the interpreter. Let them have it.
        monkeypatch.setattr(BlockThread, "is_alive", lambda thread: time.sleep(1e-6) or Thread.is_alive(thread))


@pytest.fixture
def card():
    """A card, real or emulated, that runs compiled kernels."""
    if probe.SIMULATED or probe.obstacle():
        pytest.skip("it needs a card, and NUMBA_ENABLE_CUDASIM=0")
    from metricknn.search.cuda.card import current_card

    return current_card()


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def size(backend):
    """``size(full, small)``: the second where the simulator has to bear it."""
    return lambda full, small: small if backend == "cuda" and probe.SIMULATED else full
