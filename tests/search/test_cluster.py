"""A real Dask cluster on the loopback address gives one machine's answer."""

import os
import signal
import socket
import time
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse

import metricknn as mk
from metricknn.data.sparse import SparseRows, ZerosKept
from metricknn.search import Engine
from metricknn.search.row_maps import UnitNorm
from metricknn.search.shards import cluster, session

distributed = pytest.importorskip("distributed")
import dask.array  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


@contextmanager
def local_client(workers):
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=workers, threads_per_worker=1, silence_logs=50, **settings) as local,
        distributed.Client(local, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def client():
    with local_client(2) as connected:
        yield connected


@pytest.fixture
def tied(rng):
    return rng.integers(0, 3, (900, 6)).astype(float)


def identical(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("memory", [None, "150KB"], ids=["whole references", "sharded references"])
def test_ties_and_leave_one_out(memory, client, tied):
    index = mk.Index(tied, engine=Engine(scheduler=client.scheduler.address, memory=memory))
    assert identical(index.nearest(tied[:50], k=64), mk.nearest(tied, tied[:50], k=64))
    assert identical(index.nearest(k=9), mk.nearest(tied, k=9))
    assert index.device.startswith("Dask cluster of 2 workers: CPU")


def test_evaluate_gives_the_same_curve(client, tied, rng):
    labels = rng.integers(4, size=900)
    arguments = (tied[:700], labels[:700], tied[700:], labels[700:])
    spread, alone = (
        mk.evaluate(*arguments, k_max=30, norm="zscore", cv=3, copies=False, scheduler=where)
        for where in (client, None)
    )
    assert np.array_equal(spread.accuracy, alone.accuracy)
    assert (spread.k, spread.test_accuracy) == (alone.k, alone.test_accuracy)


def test_dask_arrays_are_made_on_the_workers_alone(client, tied):
    here = os.getpid()

    def only_on_a_worker(block):
        assert not block.size or os.getpid() != here
        return block

    lazy = dask.array.from_array(tied, chunks=(130, 4)).map_blocks(only_on_a_worker, dtype=float)
    assert identical(mk.nearest(lazy, lazy[:70], k=9, scheduler=client), mk.nearest(tied, tied[:70], k=9))


def test_a_workers_complaint_reaches_the_caller(client, tied):
    tied[640, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 640, column 2"):
        mk.nearest(dask.array.from_array(tied, chunks=200), scheduler=client)
    tied[640, 2] = -1
    with pytest.raises(ValueError, match="queries holds -1 at row 640, column 2"):
        mk.nearest(tied[:100], tied, metric="hellinger", scheduler=client)


def test_sparse_rows_stay_sparse_when_the_workers_normalise_them(client, rng):
    rows = ZerosKept(SparseRows.of(sparse.random_array((90, 200), density=0.03, random_state=rng)), UnitNorm(2.0), 200)
    index = mk.Index(rows, scheduler=client)
    assert identical(index.nearest(k=5), mk.nearest(rows, k=5))
    assert "shared features" in index.path


def test_spread_runs_each_task_once(client):
    assert dict(cluster.spread(pow, [1, 2, 3], client, shared=(2,))) == {1: 1, 2: 4, 3: 9}


def test_a_worker_killed_mid_run_changes_nothing(client, tied, monkeypatch):
    monkeypatch.setattr(cluster, "_PIECE_BYTES", 10_000)
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(stage, done, total):
        if 0 < done < total and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    found = mk.nearest(tied, k=9, scheduler=client, memory="150KB", progress=kill_one)
    assert not victims
    assert identical(found, mk.nearest(tied, k=9))


def test_an_unreachable_scheduler_is_a_clear_error(tied, monkeypatch):
    monkeypatch.setattr(session, "_WAIT_SECONDS", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ValueError, match=r"cannot reach a Dask scheduler at 127\.0\.0\.1"):
            mk.nearest(tied, scheduler=f"127.0.0.1:{unheard.getsockname()[1]}")


@pytest.mark.parametrize("work", ["search", "spread"])
def test_workers_that_have_all_gone_are_not_waited_for_forever(work, tied, monkeypatch):
    monkeypatch.setattr(session, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(cluster, "_PIECE_BYTES", 10_000)
    with local_client(1) as client:

        def lose_the_worker(stage="", done=1, total=2):
            if done and client.nthreads():
                client.cluster.scale(0)
                while client.nthreads():
                    time.sleep(0.05)

        with pytest.raises(ValueError, match=r"lost all its workers, and none came in 0\.5 s"):
            if work == "search":
                mk.nearest(tied, k=9, scheduler=client, progress=lose_the_worker)
            else:
                [lose_the_worker() for _ in cluster.spread(time.sleep, [0.3] * 40, client)]
