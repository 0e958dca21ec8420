"""Kernels are used once they pay, and no state of the cache folder fails a run."""

import errno
from pathlib import Path

import pytest

import metricknn as mk
from metricknn.search.compiling import account, cache
from metricknn.search.compiling.account import COMPILING, LOADING, kernels_pay
from metricknn.search.compiling.jit import cpu_kernel


def doubled(x):
    return 2 * x


def new_kernel():
    """What a new process would have."""
    return cpu_kernel(doubled)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return cache.cache_folder()


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_losses_add_up_in_a_process_and_beyond_the_time_of_loading_among_processes(folder):
    def new_process(*losses):
        account.lost = 0.0
        return [kernels_pay(loss) for loss in losses]

    assert not any(new_process(LOADING)[0] for _ in range(100))
    assert not entries(folder)
    assert [new_process(LOADING + 0.4 * COMPILING) for _ in range(3)] == [[False], [False], [True]]
    assert new_process(LOADING / 2, LOADING / 2, LOADING / 2, 0) == [False, False, True, True]


def test_without_a_cache_folder_one_process_keeps_its_own_account(folder):
    folder.touch()
    account.lost = 0.0
    assert [kernels_pay(0.3 * COMPILING) for _ in range(4)] == [False, False, False, True]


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


def test_kernels_are_stored_outside_the_package(monkeypatch, tmp_path, rng):
    mk.nearest(rng.normal(size=(9, 9)), backend="cpu")
    package = Path(mk.__file__).parent
    assert not [path for path in package.rglob("*") if path.suffix in (".nbi", ".nbc", ".partial")]
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    assert not cache.cache_folder().is_relative_to(package)
