import numpy as np
import pytest
import simulator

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
    if simulator.IS_USED:
        simulator.plug_in(monkeypatch)
        monkeypatch.setattr(choice.DeviceChoice, "_gains", lambda *arguments: False)
    elif probe.obstacle():
        pytest.skip(probe.obstacle().reason)
    else:
        monkeypatch.setattr(choice, "_FIRST_SECONDS", 0)
    from metricknn.search.cuda.card import current_card

    monkeypatch.setattr(current_card(), "is_trusted", True)
    return current_card()


@pytest.fixture
def card():
    """A card, real or emulated, that runs compiled kernels."""
    if probe.obstacle():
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
    return lambda full, small: small if backend == "cuda" and simulator.IS_USED else full
