"""The test that a device takes before it is trusted, with kernels broken on purpose."""

import os
import re
import subprocess
import sys
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import naive
import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main
from metricknn.data.labels import Labels
from metricknn.data.rows import Mapped
from metricknn.search import Neighbors, devices
from metricknn.search.cuda import faults, probe
from metricknn.search.engine import Engine
from metricknn.search.row_maps import UnitNorm
from metricknn.search.selftest import child, verdict
from metricknn.search.selftest.verdict import FAILED, UNTESTED, Check
from metricknn.search.shards import choice
from metricknn.search.shards.shard import Log, ReferenceSet
from metricknn.search.slabs import Request

GAPS, LEVELS = (Check(name, "manhattan") for name in ("float32 gaps", "8-bit gaps"))
VOTES = Check("votes")
WRONG = f"report({FAILED + 'wrong distances'!r})"


def scripted_child(monkeypatch, actions=()):
    """A child that passes each check, or runs the statement given for its name."""
    actions = dict(actions)
    script = f"""
import json, os, sys, time
report = lambda text: print({verdict.REPORT!r} + json.dumps(text), flush=True)
exec({actions.get("start", "")!r})
report("")
for name, *_ in json.loads(sys.argv[1])[1]:
    exec({actions!r}.get(name, "report('')"))
"""
    monkeypatch.setattr(verdict, "CHILD", ("-c", script))


@pytest.fixture
def no_verdicts(monkeypatch):
    notes = {}
    monkeypatch.setattr(verdict, "read_note", notes.get)
    monkeypatch.setattr(verdict, "write_note", notes.__setitem__)
    monkeypatch.setattr(verdict, "version", lambda library: "1")


@pytest.mark.parametrize(
    ("action", "failure", "is_real"),
    [
        (WRONG, "wrong distances", True),
        (f"report({UNTESTED + 'out of memory'!r})", "out of memory", False),
        ("os.kill(os.getpid(), 15)", "ended with code", False),
        pytest.param("time.sleep(99)", "no answer within 3 s", False, marks=pytest.mark.slow),
    ],
)
def test_checks_go_on_after_a_failure_and_only_a_real_one_is_kept(action, failure, is_real, no_verdicts, monkeypatch):
    scripted_child(monkeypatch, {LEVELS.name: action})
    monkeypatch.setattr(verdict, "SECONDS", 3)
    found = verdict.run_checks([GAPS, LEVELS, VOTES], None)
    assert found[GAPS] == found[VOTES] == ""
    assert failure in found[LEVELS]
    verdict.remember("card", {LEVELS: ""})
    verdict.remember("card", found)
    assert verdict.remembered() == {("card", check): text for check, text in found.items() if is_real or not text}


def test_a_child_that_cannot_start_gives_no_verdict(monkeypatch):
    scripted_child(monkeypatch, {"start": "sys.exit('busy')"})
    found = verdict.run_checks([GAPS, LEVELS], None)
    assert found == dict.fromkeys([GAPS, LEVELS], f"{UNTESTED}the test's process ended with code 1 busy")


@pytest.mark.parametrize("upgraded", ["numpy", "numba-cuda"])
def test_a_verdict_does_not_outlast_an_upgrade(upgraded, no_verdicts, monkeypatch):
    verdict.remember("card", {GAPS: FAILED})
    assert verdict.remembered()
    monkeypatch.setattr(verdict, "version", lambda library: "2" if library == upgraded else "1")
    assert not verdict.remembered()


def test_the_comparison_catches_a_wrong_neighbour_and_a_wrong_distance():
    expected = Neighbors(np.arange(1.0, 101)[None], np.arange(100)[None])
    child.compare(expected, expected)
    with pytest.raises(child.WrongAnswer, match="wrong neighbours for 1 of 1"):
        child.compare(expected._replace(indices=np.where(expected.indices == 63, 0, expected.indices)), expected)
    for rank, error in ((0, 1e-8), (99, 2e-3)):
        with pytest.raises(child.WrongAnswer, match="wrong distances"):
            child.compare(expected._replace(distances=expected.distances * (1 + error * np.eye(100)[rank])), expected)


def test_info_check_ends_in_an_error_that_asks_for_its_text(monkeypatch):
    scripted_child(monkeypatch, {"float32 products": WRONG})
    run = CliRunner().invoke(main, ["info", "--check", "--backend", "cpu"])
    assert run.exit_code == 1
    assert re.search("euclidean, float32 products +FAILED: wrong distances", run.output)
    assert "bug report" in run.output


@pytest.mark.slow
def test_the_cpu_passes_its_check(monkeypatch):
    monkeypatch.setattr(devices, "_CHECKED_METRICS", ("manhattan",))
    [check] = mk.check_devices("cpu")
    assert check.passed, check
    assert check.findings["manhattan, float32 gaps"] == "right"
    assert " ms " in check.findings["timing"]


def forget_in_this_process():
    from metricknn.search.cuda import trust

    trust._verdict.cache_clear()
    trust._untestable.clear()
    faults.say_once.cache_clear()


@pytest.fixture
def break_kernel(card, no_verdicts, monkeypatch):
    """On a card with no verdict yet, where ``auto`` would take any job."""
    monkeypatch.setattr(verdict, "CHILD", (str(Path(__file__).with_name("broken_child.py")),))
    monkeypatch.setattr(choice.DeviceChoice, "_gains", lambda *arguments: True)
    forget_in_this_process()
    yield lambda fault: monkeypatch.setenv("BROKEN", fault)
    forget_in_this_process()


def search(rng, backend, **options):
    references, queries = rng.normal(size=(900, 40)).astype(np.float32), rng.normal(size=(9, 40)).astype(np.float32)
    index = mk.Index(references, "manhattan", backend=backend, **options)
    naive.assert_same_answer(index.nearest(queries, k=5), naive.distances(references, queries, "manhattan"))
    return index


def checked():
    return {check: text for (_, check), text in verdict.remembered().items()}


def test_a_sound_card_is_tested_once_and_only_on_what_it_runs(break_kernel, monkeypatch, rng, recwarn):
    break_kernel("none")
    assert search(rng, "cuda").path.startswith("8-bit gaps")
    assert checked() == {LEVELS: ""}
    forget_in_this_process()
    monkeypatch.setattr(verdict, "CHILD", None)
    assert search(rng, "auto").device.startswith("GPU")
    assert not [warning for warning in recwarn if "GPU" in str(warning.message)]


def test_a_sound_card_passes_every_check(break_kernel):
    break_kernel("none")
    [check] = mk.check_devices("cuda")
    assert check.passed, check
    assert {"euclidean, votes", "euclidean, transforms", "manhattan, 8-bit gaps, large k"} < set(check.findings)


def test_info_check_renews_every_verdict_of_the_card(break_kernel, card, monkeypatch):
    unusual = Check("float32 gaps", "minkowski", 3.0, is_deep=True)
    verdict.remember(card.description, {unusual: FAILED, LEVELS: ""})
    verdict.remember("another card", {unusual: FAILED})
    scripted_child(monkeypatch, {LEVELS.name: WRONG})
    [check] = mk.check_devices("cuda")
    assert check.findings["minkowski p=3, float32 gaps, large k"] == "right"
    known = verdict.remembered()
    assert (known[card.description, unusual], known["another card", unusual]) == ("", FAILED)
    assert known[card.description, LEVELS].startswith(FAILED)


@pytest.mark.parametrize("fault", ["wrong", "stray", "crash"])
def test_a_broken_fast_kernel_gives_way_to_the_plain_one(fault, break_kernel, rng):
    break_kernel(f"{fault} LEVELS")
    with pytest.warns(UserWarning, match="did not pass its test.*8-bit gaps.*a plainer kernel") as caught:
        indexes = [search(rng, "cuda"), search(rng, "auto")]
    assert len(caught) == 1
    assert all(index.device.startswith("GPU") and index.path.startswith("float32 gaps") for index in indexes)
    assert set(checked()) == ({GAPS} if fault == "crash" else {GAPS, LEVELS})


def test_a_broken_plain_kernel_gives_way_to_the_cpu(break_kernel, rng):
    break_kernel("wrong GAPS")
    with pytest.warns(UserWarning, match="did not pass its test.*float32 gaps.*runs on the CPU") as caught:
        assert [search(rng, "auto", precision="float32").device[:3] for _ in range(2)] == ["CPU", "CPU"]
    assert len(caught) == 1
    with pytest.raises(ValueError, match=r"did not pass its test.*backend='cpu'"):
        search(rng, "cuda", precision="float32")


def test_broken_votes_and_transforms_are_left_to_the_cpu(break_kernel, monkeypatch, rng):
    from metricknn.search.cuda import slab, voting

    scripted_child(monkeypatch, {"votes": WRONG, "transforms": WRONG})
    monkeypatch.setattr(voting, "launch_votes", None)
    monkeypatch.setattr(slab, "launch_votes", None)
    rows = rng.standard_normal((300, 40), np.float32)
    labels = Labels.encode(np.arange(300) % 3)
    with pytest.warns(UserWarning, match="did not pass its test.*votes"):
        on_card, on_cpu = (mk.Index(rows, backend=b).tally(labels, k_max=140) for b in ("cuda", "cpu"))
    assert np.array_equal(on_card.right, on_cpu.right)
    index = mk.Index(Mapped(rows, UnitNorm(2.0), 40))
    with pytest.warns(UserWarning, match="did not pass its test.*transforms.*runs on the CPU"):
        index.nearest(k=1)
    assert index.device.startswith("CPU")


@pytest.mark.parametrize("is_broken", [False, True])
def test_the_ridge_kernel_is_tested_before_its_first_use(is_broken, break_kernel, monkeypatch, rng, recwarn):
    break_kernel("wrong ridge" if is_broken else "none")
    rows = rng.standard_normal((300, 40), np.float32)
    labels = Labels.encode(np.arange(300) % 3)
    on_card, on_cpu = (mk.Index(rows, backend=b).tally(labels, k_max=9, vote=mk.Vote("ridge")) for b in ("cuda", "cpu"))
    assert np.array_equal(on_card.right, on_cpu.right)
    assert ("wrong weights" in checked()[Check("ridge")]) == is_broken
    assert any("ridge" in str(warning.message) for warning in recwarn) == is_broken


def test_a_card_that_cannot_be_tested_runs_the_plain_kernels(break_kernel, monkeypatch, rng):
    scripted_child(monkeypatch, {"start": "sys.exit('the device is busy')"})
    with pytest.warns(UserWarning, match="no child process could test it.*the device is busy") as caught:
        assert search(rng, "cuda").path.startswith("float32 gaps")
    assert (len(caught), checked()) == (1, {})


def test_auto_falls_back_on_a_step_that_only_the_cpu_compiles(break_kernel, monkeypatch, rng):
    scripted_child(monkeypatch)
    rows = rng.normal(size=(30, 4))
    metric = mk.distance(lambda total, a, b: total + np.abs(a - b))
    with pytest.warns(UserWarning, match="could not compile.*absolute.*runs on the CPU"):
        naive.assert_same_answer(mk.nearest(rows, rows, metric=metric), naive.distances(rows, rows, "manhattan"))
    with pytest.raises(ValueError, match=r"could not compile.*in place of NumPy.*backend='cpu'"):
        mk.nearest(rows, metric=metric, backend="cuda")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_auto_falls_back_in_a_forked_child(card):
    script = """
import os, sys, numpy as np, metricknn as mk
from metricknn.search.cuda.card import current_card
from metricknn.search.shards import choice
current_card().is_trusted = True
choice.DeviceChoice._gains = lambda *arguments: True
rows = np.random.default_rng(0).standard_normal((900, 40), np.float32)
inherited = mk.Index(rows)
expected = inherited.nearest(rows[:9], k=3).distances
if os.fork():
    os.wait()
for index in inherited, mk.Index(rows):
    print(np.array_equal(index.nearest(rows[:9], k=3).distances, expected), index.device[:3], flush=True)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == ["True CPU", "True CPU", "True GPU", "True GPU"]
    assert "before this process was forked, so the search runs on the CPU" in run.stderr
    assert "Traceback" not in run.stderr


def test_auto_falls_back_from_an_old_numba_cuda(break_kernel, monkeypatch, rng):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0.4.0" if name == "numba-cuda" else version(name))
    monkeypatch.setattr(probe, "obstacle", probe.obstacle.__wrapped__)
    with pytest.warns(UserWarning, match=r"numba-cuda 0\.4\.0 is too old.*runs on the CPU"):
        assert search(rng, "auto").device.startswith("CPU")
    with pytest.raises(ValueError, match=r"too old.*pip install"):
        search(rng, "cuda")


def test_a_full_card_gives_way_to_the_cpu(break_kernel, card, monkeypatch, rng):
    monkeypatch.setattr(card, "free_memory", lambda: 1e6)
    with pytest.warns(UserWarning, match="too little memory is free on the GPU.*runs on the CPU"):
        assert search(rng, "auto").device.startswith("CPU")


def test_a_card_that_fills_during_a_search_gives_way_to_the_cpu(break_kernel, card, monkeypatch, rng):
    scripted_child(monkeypatch)
    allocate = card._pool._allocate
    card._pool.clear()
    monkeypatch.setattr(card._pool, "_allocate", lambda size: allocate(1 << 46))
    with pytest.warns(UserWarning, match="too little memory is free on the GPU.*runs on the CPU"):
        assert search(rng, "auto").device.startswith("CPU")


@pytest.mark.parametrize(
    ("capability", "driver", "oldest", "message"),
    [
        ((7, 0), (13, 0), (7, 5), r"CUDA 13 cannot compile for a card of compute capability 7\.0.*\[cu12\]"),
        ((8, 6), (12, 4), (7, 5), r"the driver is for CUDA 12.*\[cu12\]"),
        ((9, 0), (13, 0), None, r"NVRTC was not found.*\[cu13\]"),
    ],
)
def test_a_card_that_nothing_compiles_for_is_passed_over(capability, driver, oldest, message, break_kernel, rng):
    from numba import cuda
    from numba.cuda.cudadrv import nvrtc

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda, "get_current_device", lambda: type("Card", (), {"compute_capability": capability}))
        patch.setattr(cuda.driver, "get_version", lambda: driver)
        patch.setattr(nvrtc, "get_supported_ccs", oldest and (lambda: [oldest]))
        patch.setattr(probe, "compiler_version", lambda: (13, 0))
        patch.setattr(probe, "obstacle", probe.obstacle.__wrapped__)
        with pytest.warns(UserWarning, match=message):
            assert search(rng, "auto").device.startswith("CPU")
        with pytest.raises(ValueError, match=message):
            search(rng, "cuda")


@pytest.fixture
def searches_before_the_card(no_verdicts, monkeypatch):
    """How many equal searches `auto` leaves to one CPU thread, up to 99. None of them is run."""
    monkeypatch.setattr(probe, "obstacle", lambda: probe.Obstacle("not to be asked"))
    monkeypatch.setattr(probe, "is_installed", lambda: True)

    def count(queries, references, features, metric="euclidean"):
        monkeypatch.setattr(choice, "_seconds_so_far", defaultdict(float))
        rows = np.broadcast_to(np.float32(1), (references, features))
        place = choice.DeviceChoice(ReferenceSet(rows, mk.Metric(metric).fit(rows), Engine(threads=1), Log()))
        request = Request.exact(10, np.ones(queries), np.zeros(references))
        return next((done for done in range(99) if place._gains(None, request)), 99)

    return count


def test_auto_counts_the_cost_of_the_first_search_on_a_card(searches_before_the_card):
    awa2 = (14_932, 22_390, 2048)  # about 7 s
    assert searches_before_the_card(*awa2) == 3
    assert searches_before_the_card(*awa2, "canberra") == 0
    verdict.remember("card", {Check("8-bit products"): "", LEVELS: FAILED})
    assert searches_before_the_card(*awa2) == 0
    assert searches_before_the_card(*awa2, "manhattan") == 3
    assert searches_before_the_card(3080, 10_003, 384) == 21
    assert searches_before_the_card(1, 10_003, 384) == 99


def test_auto_knows_that_a_tree_is_quick(searches_before_the_card):
    assert searches_before_the_card(10**5, 10**6, 3) > 10


@pytest.mark.slow
def test_auto_imports_no_cuda_for_a_job_that_would_not_repay_compiling(tmp_path):
    script = """
import sys, numpy as np, metricknn as mk
from metricknn.search.shards import choice
choice._LEAST_SECONDS = choice._STARTING_SECONDS = 0
mk.nearest(np.eye(9), k=2)
assert not [name for name in sys.modules if name.startswith(("numba.cuda", "numba_cuda"))]
"""
    settings = {"NUMBA_ENABLE_CUDASIM": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | settings)
