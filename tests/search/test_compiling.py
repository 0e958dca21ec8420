"""A small job compiles nothing and gives the kernels' bits; and no state of the cache folder fails a run."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import hostile
import numba
import numpy as np
import pytest

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.search import Vote
from metricknn.search.compiling import cache, interpreting
from metricknn.search.compiling.jit import cpu_kernel
from metricknn.search.cpu import scoring, uncompiled, voting
from metricknn.search.row_maps import UnitNorm


@pytest.fixture
def without_kernels(monkeypatch):
    """``without_kernels(job)`` runs a job as a process with an empty cache would."""

    def run(job):
        with monkeypatch.context() as patch:
            patch.setattr(interpreting, "LONGEST_JOB", 1e12)
            for module in (interpreting, scoring):
                patch.setattr(module, "skips_compiling", lambda kernel, nanoseconds: True)
            return job()

    return run


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation"])
def test_numpy_gives_the_bits_of_the_kernels(metric, without_kernels, rng):
    def search():
        index = mk.Index(rows, metric, backend="cpu")
        return index.nearest(k=20, groups=np.arange(50) % 7), index.path

    for kind in hostile.KINDS:
        rows = kind(rng, 50, 37)
        rows[:20] *= rng.random((20, 37)) < 0.1  # some pairs have no feature in common
        expected, _ = search()
        found, path = without_kernels(search)
        assert path.startswith(uncompiled.LABEL) == (
            kind not in (hostile.outliers, hostile.huge, hostile.tiny) or metric in ("cosine", "correlation")
        )
        assert np.array_equal(found.indices, expected.indices)
        assert np.array_equal(found.distances, expected.distances)


@pytest.mark.parametrize("name", ["uniform", "distance", "softmax"])
def test_python_gives_the_votes_and_unit_rows_of_the_kernels(name, without_kernels, rng):
    rows = rng.normal(size=(60, 19))
    rows[1] = rows[0]
    labels = Labels.encode(rng.integers(4, size=60))

    def vote():
        index = mk.Index(UnitNorm(2)(rows), backend="cpu")
        tally = index.tally(labels, k_max=9, k=4, vote=Vote(name), per_class=True)
        return Vote(name).weigh(index.nearest(k=9)).shares(labels), tally.predicted_by_class, tally.truth_rank

    assert all(map(np.array_equal, vote(), without_kernels(vote)))


def test_a_compiled_vote_is_not_counted_in_python(monkeypatch, rng):
    index = mk.Index(rng.normal(size=(60, 19)), backend="cpu")
    labels = Labels.encode(rng.integers(4, size=60))
    index.tally(labels, k_max=9)
    asked = []
    monkeypatch.setattr(voting, "quicker_form", lambda kernel, cost: asked.append(cost) or kernel)
    index.tally(labels, k_max=9)
    assert asked[-1] == np.inf


def test_the_first_command_compiles_nothing(tmp_path):
    command = [sys.executable, "-m", "metricknn", "eval", "--metric", "cosine", "--norm", "l2", "--backend", "cpu"]
    done = subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True)
    assert "test accuracy 98.75%" in done.stdout, done.stderr
    assert not list(tmp_path.iterdir())


def doubled(x):
    return 2 * x


def new_kernel():
    """What a new process would have."""
    return cpu_kernel(doubled)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return cache.cache_folder()


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_small_jobs_do_without_a_kernel_until_they_add_up_or_it_is_at_hand(folder, monkeypatch):
    monkeypatch.setattr(interpreting, "LONGEST_JOB", 1e9)
    monkeypatch.setattr(interpreting, "_spent", 0.0)
    kernel = new_kernel()
    assert not interpreting.skips_compiling(kernel, 2e9)
    assert [interpreting.skips_compiling(kernel, 1e9) for _ in range(7)] == [True] * 6 + [False]
    assert interpreting.skips_compiling(kernel, 1e3)
    kernel(1)
    assert not interpreting.skips_compiling(new_kernel(), 1e3)


@pytest.mark.parametrize(
    "damage", [lambda stored: b"", lambda stored: stored[:-9], lambda stored: stored[:999] + b"?" + stored[999:]]
)
def test_a_damaged_entry_is_compiled_again_and_mended(damage, folder):
    new_kernel()(1)
    [entry] = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    for hits in (0, 1):
        kernel = new_kernel()
        assert kernel(4) == 8
        assert kernel.stats.cache_hits.total() == hits


def test_a_full_disk_only_costs_the_cache(folder, monkeypatch):
    def write_part(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_part)
    assert new_kernel()(4) == 8
    assert not entries(folder)


def test_a_folder_that_cannot_be_made_only_costs_the_cache(folder):
    folder.touch()  # permissions would not stop root, but a file in the way does
    assert new_kernel()(4) == 8
    assert not cache.has_entries(doubled.__qualname__)


def test_kernels_are_stored_outside_the_package(monkeypatch, tmp_path, rng):
    mk.nearest(rng.normal(size=(9, 9)), backend="cpu")
    package = Path(mk.__file__).parent
    assert not [path for path in package.rglob("*") if path.suffix in (".nbi", ".nbc", ".partial")]
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    assert not cache.cache_folder().is_relative_to(package)
