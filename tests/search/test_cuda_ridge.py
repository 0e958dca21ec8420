"""The ridge vote where the references lie on a card. These run in the simulator too, on fewer rows."""

import naive
import naive_ridge
import numpy as np
import pytest
import simulator
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.search.compiling import account
from metricknn.search.cpu import ridge as on_cpu
from metricknn.search.cuda import faults, probe

if probe.obstacle() and not simulator.IS_USED:
    pytest.skip(probe.obstacle().reason, allow_module_level=True)

from metricknn.search.cuda import ridge, shard

pytestmark = pytest.mark.usefixtures("gpu")
DEEP = 7 if simulator.IS_USED else 70


@pytest.fixture(autouse=True)
def kernels_for_every_job(monkeypatch):
    """These tests are of the card's kernel, so the CPU may do without its own."""
    monkeypatch.setattr(account, "lost", -np.inf)


def means(references, queries, values, k, metric="euclidean", *, backend):
    """The means at every K of neighbours that the card has found, weighed by that back end."""
    index = mk.Index(references, metric, backend="cuda")
    vote = mk.Vote("ridge").among(index if backend == "cuda" else mk.Index(references, metric), of_numbers=True)
    return np.stack(list(vote.weigh(index.nearest(queries, k=vote.depth(k, len(values))), k).running_means(values)), 1)


@pytest.mark.parametrize(
    ("metric", "power", "dtype", "k"),
    [
        ("euclidean", 1, "f4", DEEP),
        ("euclidean", 1, "f4", 1),
        ("cosine", 0.5, "f8", DEEP),
        ("manhattan", 0.5, "f4", DEEP),
        pytest.param("canberra", 0.5, "f4", DEEP, marks=pytest.mark.slow),
        pytest.param("euclidean", 1, "f4", 9 if simulator.IS_USED else 256, marks=pytest.mark.slow),
    ],
)
def test_every_k_is_a_float64_solve_with_the_cpus_bits(metric, power, dtype, k, monkeypatch, rng):
    references, queries = (rng.normal(size=(count, 19)).astype(dtype) for count in (k + 13, 3))
    references[1:3] = queries[0] = references[0]
    references[5] = 0
    values = rng.random((len(references), 2))
    expected_bits = means(references, queries, values, k, metric, backend="cpu")
    monkeypatch.setattr(on_cpu, "weigh", None)
    found = means(references, queries, values, k, metric, backend="cuda")
    tables = (naive.distances(references, side, metric) for side in (queries, references))
    tables = (np.where(table < 1e-14, 0, table) for table in tables)
    assert_allclose(found, naive_ridge.means(*tables, values, k, power, of_numbers=True), atol=1e-9)
    assert_array_equal(found, expected_bits)


def test_a_query_with_many_copies_gets_their_mean(rng):
    references = np.r_[np.ones((17, 3)), rng.normal(size=(3, 3))].astype(np.float32)
    assert_allclose(means(references, references[:1], np.r_[np.full(17, 7.0), 0, 0, 0], 20, backend="cuda"), 7)


@pytest.mark.parametrize("leaves_one_out", [False, True])
def test_ridge_votes_over_several_slabs_and_launches_equal_the_cpus(leaves_one_out, monkeypatch, rng):
    monkeypatch.setattr(shard, "_FIRST_SLAB", 2)
    monkeypatch.setattr(ridge, "_MOST_BYTES", 3000)
    references, queries = (rng.standard_normal((count, 19), np.float32) for count in (18, 7))
    labels = Labels.encode(rng.integers(3, size=18))
    asked = () if leaves_one_out else (queries, rng.integers(3, size=7))
    options = {"k_max": 5, "k": 3, "vote": mk.Vote("ridge"), "per_class": True}
    expected = mk.Index(references, backend="cpu").tally(labels, *asked, **options)
    monkeypatch.setattr(on_cpu, "weigh", None)
    found = mk.Index(references, backend="cuda").tally(labels, *asked, **options)
    for name, value in vars(expected).items():
        assert_array_equal(getattr(found, name), value, name)


def test_the_cpu_weighs_references_that_pass_through_the_card_in_shards(gpu, monkeypatch, rng):
    references, values = rng.standard_normal((150, 2), np.float32), rng.random(150)
    expected = means(references, references[-2:], values, 5, backend="cpu")
    monkeypatch.setattr(gpu, "free_memory", lambda: 45_000.0)
    monkeypatch.setattr(ridge, "weigh", None)
    assert_array_equal(means(references, references[-2:], values, 5, backend="cuda"), expected)


def test_the_cpu_weighs_if_the_card_is_full(monkeypatch, rng):
    def refuse(*arguments):
        raise faults.CardFull("card")

    references, values = rng.standard_normal((20, 2), np.float32), rng.random(20)
    monkeypatch.setattr(ridge, "weigh", refuse)
    faults.say_once.cache_clear()
    with pytest.warns(UserWarning, match="too little memory.*the CPU works out the ridge vote"):
        found = means(references, references[:2], values, 5, backend="cuda")
    assert_array_equal(found, means(references, references[:2], values, 5, backend="cpu"))
