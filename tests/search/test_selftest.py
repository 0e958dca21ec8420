"""The test that a device takes before it is trusted, with kernels broken on purpose."""

from pathlib import Path

import naive
import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main
from metricknn.search import Neighbors, devices
from metricknn.search.compiling import cache
from metricknn.search.cuda import probe
from metricknn.search.precision.formats import Format
from metricknn.search.selftest import cases, verdict
from metricknn.search.shards import choice

MANHATTAN = mk.Metric("manhattan")
PLAIN = verdict.Check("search", Format.GAPS)
BYTES = verdict.Check("search", Format.BYTES, is_fast=True)
WORDS = verdict.Check("search", Format.WORDS, is_fast=True)


def scripted_child(monkeypatch, **actions):
    """A child that passes each check, or runs the statement given for its format."""
    script = f"""
import json, os, sys, time
report = lambda text: print({verdict.REPORT!r} + json.dumps(text), flush=True)
exec({actions.get("START", "")!r})
report("")
for _, format in json.loads(sys.argv[1])["checks"]:
    exec({actions!r}.get(format, "report('')"))
"""
    monkeypatch.setattr(verdict, "CHILD", ("-c", script))


@pytest.mark.parametrize(
    ("action", "failure"),
    [
        ("report('wrong neighbours')", "wrong neighbours"),
        ("sys.exit('illegal address')", "ended with code 1 illegal address"),
        ("time.sleep(99)", "no answer within 3 s"),
    ],
)
def test_the_checks_go_on_in_a_new_child_after_a_fast_kernel_fails(action, failure, monkeypatch):
    scripted_child(monkeypatch, BYTES=action)
    monkeypatch.setattr(verdict, "SECONDS", 3)
    found = verdict.run_checks(MANHATTAN, [PLAIN, BYTES, WORDS], None)
    assert found.fast_formats == {Format.WORDS}
    assert failure in found.failures(fast=True)
    assert not found.failures(fast=False)


def test_no_kernel_is_trusted_after_a_plain_one_fails(monkeypatch):
    scripted_child(monkeypatch, GAPS="report('wrong distances')")
    found = verdict.run_checks(MANHATTAN, [PLAIN, BYTES], None)
    assert (found.fast_formats, found.failures(fast=False)) == (set(), "float32 gaps: wrong distances")


@pytest.mark.parametrize("actions", [{"START": "sys.exit('busy')"}, {"BYTES": f"report({verdict.FULL!r})"}])
def test_a_child_that_cannot_start_or_finds_no_room_gives_no_verdict(actions, monkeypatch):
    scripted_child(monkeypatch, **actions)
    with pytest.raises(verdict.NoVerdict):
        verdict.run_checks(MANHATTAN, [PLAIN, BYTES], None)


def test_the_comparison_catches_a_wrong_neighbour_and_a_wrong_distance():
    expected = Neighbors(np.arange(1.0, 101)[None], np.arange(100)[None])
    cases.compare(expected, expected)
    with pytest.raises(cases.WrongAnswer, match="wrong neighbours for 1 of 1"):
        cases.compare(expected._replace(indices=np.where(expected.indices == 63, 0, expected.indices)), expected)
    for rank, error in ((0, 1e-8), (99, 2e-3)):
        with pytest.raises(cases.WrongAnswer, match="wrong distances"):
            cases.compare(expected._replace(distances=expected.distances * (1 + error * np.eye(100)[rank])), expected)


def test_info_check_ends_in_an_error_that_asks_for_its_text(monkeypatch):
    scripted_child(monkeypatch, FLOATS="report('wrong distances')")
    run = CliRunner().invoke(main, ["info", "--check", "--backend", "cpu"])
    assert run.exit_code == 1
    assert "float32 products  FAILED: wrong distances" in run.output
    assert "bug report" in run.output


@pytest.mark.slow
def test_the_cpu_passes_its_check(monkeypatch):
    monkeypatch.setattr(devices, "_CHECKED_METRICS", ("manhattan",))
    [check] = mk.check_devices("cpu")
    assert check.passed, check
    assert check.findings["manhattan, float32 gaps"] == "right"
    assert " ms " in check.findings["timing"]


@pytest.fixture
def break_kernel(card, monkeypatch, tmp_path):
    """On a card with no verdict yet, where ``auto`` would take any job."""
    from metricknn.search.cuda import trust

    monkeypatch.setattr(verdict, "CHILD", (str(Path(__file__).with_name("broken_child.py")),))
    monkeypatch.setattr(trust, "read_note", lambda key: cache.read_note(f"{tmp_path} {key}"))
    monkeypatch.setattr(trust, "write_note", lambda key, text: cache.write_note(f"{tmp_path} {key}", text))
    monkeypatch.setattr(choice.DeviceChoice, "_gains", lambda *arguments: True)
    trust.trusted_formats.cache_clear()
    choice._say_once.cache_clear()
    yield lambda fault: monkeypatch.setenv("BROKEN", fault)
    trust.trusted_formats.cache_clear()


def search(rng, backend):
    references, queries = rng.normal(size=(900, 40)).astype(np.float32), rng.normal(size=(9, 40)).astype(np.float32)
    index = mk.Index(references, "manhattan", backend=backend)
    naive.assert_same_answer(index.nearest(queries, k=5), naive.distances(references, queries, "manhattan"))
    return index


def test_a_sound_card_is_tested_once(break_kernel, monkeypatch, rng, recwarn):
    from metricknn.search.cuda import trust

    break_kernel("none")
    assert search(rng, "cuda").path.startswith("8-bit gaps")
    trust.trusted_formats.cache_clear()
    monkeypatch.setattr(trust, "run_checks", None)
    assert search(rng, "auto").device.startswith("GPU")
    assert not [warning for warning in recwarn if "GPU" in str(warning.message)]


@pytest.mark.parametrize("fault", ["wrong", "stray", "crash"])
def test_a_broken_fast_kernel_gives_way_to_the_plain_one(fault, break_kernel, rng):
    break_kernel(f"{fault} LEVELS")
    with pytest.warns(UserWarning, match="fast kernel failed its test.*8-bit gaps") as caught:
        indexes = [search(rng, "cuda"), search(rng, "auto")]
    assert len(caught) == 1
    assert all(index.device.startswith("GPU") and index.path.startswith("float32 gaps") for index in indexes)


def test_a_broken_plain_kernel_gives_way_to_the_cpu(break_kernel, rng):
    break_kernel("wrong GAPS")
    with pytest.warns(UserWarning, match="failed its test.*float32 gaps.*runs on the CPU") as caught:
        assert [search(rng, "auto").device[:3] for _ in range(2)] == ["CPU", "CPU"]
    assert len(caught) == 1
    with pytest.raises(ValueError, match=r"failed its test.*backend='cpu'"):
        search(rng, "cuda")


def test_a_card_that_cannot_be_tested_runs_the_plain_kernels(break_kernel, monkeypatch, rng):
    scripted_child(monkeypatch, START="sys.exit('the device is busy')")
    with pytest.warns(UserWarning, match="could not be tested.*the device is busy"):
        assert search(rng, "cuda").path.startswith("float32 gaps")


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


def test_auto_asks_for_a_card_only_once_the_work_would_pay_for_starting_it(monkeypatch, rng):
    asked = []
    monkeypatch.setattr(probe, "SIMULATED", False)
    monkeypatch.setattr(probe, "obstacle", lambda: probe.Obstacle("no driver"))
    monkeypatch.setattr(choice.DeviceChoice, "_start_on_card", lambda self: asked.append(True))
    monkeypatch.setattr(choice, "_work_so_far", 0)
    monkeypatch.setattr(choice, "_LEAST_WORK", 1e5)
    monkeypatch.setattr(choice, "_STARTING_WORK", 1e6)
    rows = rng.normal(size=(100, 6))
    index = mk.Index(rows, threads=1)
    for queries in [rows[:10]] * 20 + [rows]:
        index.nearest(queries, k=1)
    assert not asked
    index.nearest(rows, k=1)
    assert asked
