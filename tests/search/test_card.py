"""What the simulator cannot run: the integer kernels, warps, and arrays that lie on a card."""

import pickle
import re
import threading
from functools import partial

import hostile
import naive
import numpy as np
import pytest

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.search import Vote
from metricknn.search.cuda import probe
from metricknn.search.precision.formats import Format

if probe.obstacle():
    pytest.skip("these need a card, and NUMBA_ENABLE_CUDASIM=0", allow_module_level=True)

from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda

from metricknn.search.cuda import multipliers, shard, staging, tiles

pytestmark = pytest.mark.usefixtures("gpu")


def check(index, references, queries, k, metric="euclidean"):
    found = index.nearest(queries, k=k)
    table = naive.distances(references, queries, metric)
    naive.assert_same_answer(found, table, atol=1e-13)
    return found


@pytest.mark.parametrize(
    ("metric", "k", "path"),
    [("euclidean", 5, "8-bit products"), ("euclidean", 300, "16-bit products"), ("manhattan", 5, "8-bit gaps")],
)
def test_integer_kernels_are_the_default(metric, k, path, card, rng):
    if card.capability < (7, 5):
        pytest.skip("the card has no integer tensor cores")
    references, queries = rng.normal(size=(1900, 131)), rng.normal(size=(133, 131))
    index = mk.Index(references, metric, backend="cuda")
    check(index, references, queries, k, metric)
    assert index.path == f"{path}; float64 decides"


def test_cards_without_tensor_cores_multiply_bytes_by_dp4a(monkeypatch, card, rng):
    monkeypatch.setattr(card, "capability", (6, 1))
    references, queries = rng.normal(size=(1900, 70)), rng.normal(size=(70, 70))
    index = mk.Index(references, backend="cuda")
    check(index, references, queries, 5)
    check(index, references, queries, 200)
    assert index.path == "8-bit products, then float32 products; float64 decides"


def test_float32_precision_keeps_to_the_plain_kernel(rng):
    references = rng.normal(size=(1900, 40))
    index = mk.Index(references, backend="cuda", precision="float32")
    check(index, references, references[:9], 5)
    assert index.path.startswith("float32 products")


def test_rows_wider_than_shared_memory_are_packed_in_place(rng):
    references, queries = rng.normal(size=(200, 1100)), rng.normal(size=(3, 1100))
    check(mk.Index(references, backend="cuda"), references, queries, 150)


@pytest.mark.parametrize("kind", hostile.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_hostile_rows_keep_every_bound(kind, metric, rng, recwarn):
    rows = kind(rng, 1720, 40)
    index = mk.Index(rows[:1700], metric, backend="cuda")
    for k in (4, 140):
        found = index.nearest(rows[1700:], k=k)
        on_cpu = mk.nearest(rows[:1700], rows[1700:], k=k, metric=metric, backend="cpu")
        naive.assert_same_answer(found, naive.distances(rows[:1700], rows[1700:], metric))
        assert np.array_equal(found.indices[:, :64], on_cpu.indices[:, :64])
        assert np.array_equal(found.distances[:, :64], on_cpu.distances[:, :64])
    assert not [warning for warning in recwarn if "bound" in str(warning.message)]


def test_float32_values_of_every_size_are_widened_exactly(rng):
    sizes = np.float32([0, -0.0, 1e-45, -1e-45, 1e-39, -1.2e-38, 1, -3.4e38, 3.4e38])
    rows = np.repeat(sizes, 40).reshape(-1, 40) * rng.uniform(0.9, 1, (9, 40)).astype(np.float32)
    on_card, on_cpu = (mk.nearest(rows, rows, k=9, backend=backend) for backend in ("cuda", "cpu"))
    naive.assert_same_answer(on_card, naive.distances(rows, rows), atol=0)
    assert np.array_equal(on_card.distances, on_cpu.distances)


def test_one_query_among_many_references_takes_a_block_for_each_tile(monkeypatch, card, rng):
    references = rng.standard_normal((20_000, 32), np.float32)
    index = mk.Index(references, backend="cuda")
    grids = []
    launch = card.launch

    def record(kernel, blocks, *rest):
        grids.append(blocks) if kernel.py_func.__name__ == "propose" else None
        launch(kernel, blocks, *rest)

    monkeypatch.setattr(card, "launch", record)
    check(index, references, references[:1], 5)
    assert sum(map(np.prod, grids)) == np.ceil(20_000 / 128)


def test_every_k_with_votes_equals_the_cpu(rng):
    references, queries = rng.normal(size=(1300, 20)), rng.normal(size=(21, 20))
    labels = Labels.encode(np.where(references[:, 0] > 0, 0, rng.integers(40, size=1300)))
    truth = rng.integers(5, size=21)
    for vote in (Vote(), Vote("distance")):
        options = {"k_max": 1000, "k": 77, "vote": vote, "per_class": True, "exact_ranks": 1000}
        tallies = [mk.Index(references, backend=b).tally(labels, queries, truth, **options) for b in ("cpu", "cuda")]
        for name, expected in vars(tallies[0]).items():
            assert np.array_equal(getattr(tallies[1], name), expected), name


def test_a_warm_search_allocates_nothing_and_waits_twice(monkeypatch, card, rng):
    references, queries = rng.normal(size=(1900, 40)), rng.normal(size=(50, 40))
    index = mk.Index(references, "cosine", backend="cuda")
    first = index.nearest(queries, k=5)
    waits = []
    download = card.download
    monkeypatch.setattr(card._pool, "_allocate", None)
    monkeypatch.setattr(card, "download", lambda *arrays: waits.append(1) or download(*arrays))
    assert np.array_equal(index.nearest(queries, k=5).indices, first.indices)
    assert len(waits) == 2


def test_a_kernel_that_breaks_its_bound_gives_way_to_the_plain_one(monkeypatch, card, rng):
    def gaps_for_products(format, distance, capability):
        return multipliers.multiplier_for(Format.LEVELS if format is Format.BYTES else format, distance, capability)

    monkeypatch.setattr(tiles, "multiplier_for", gaps_for_products)
    references, queries = rng.normal(size=(900, 40)), rng.normal(size=(9, 40))
    index = mk.Index(references, backend="cuda")
    with pytest.warns(UserWarning, match="8-bit products broke its error bound") as caught:
        check(index, references, queries, 5)
        check(index, references, queries, 5)
    assert len(caught) == 1
    assert index.path.startswith("float32 products")


def test_a_format_that_rules_out_too_little_is_dropped(rng):
    rows = hostile.tight_clusters(rng, 1920, 40)
    index = mk.Index(rows[:1900], backend="cuda")
    check(index, rows[:1900], rows[1900:], 5)
    assert index.path.startswith("float32 gaps")


@pytest.mark.parametrize(
    ("metric", "dtype", "order"), [("euclidean", "f4", "C"), ("cosine", "f2", "C"), ("euclidean", "u1", "F")]
)
def test_arrays_on_the_card_are_read_there(metric, dtype, order, monkeypatch, card, rng):
    references, queries = (np.array(rng.uniform(0, 255, (n, 5)), dtype, order=order) for n in (30, 3))
    monkeypatch.setattr(card, "upload_into", None)
    index = mk.Index(cuda.to_device(references), metric)
    naive.assert_same_answer(index.nearest(cuda.to_device(queries), k=5), naive.distances(references, queries, metric))
    assert index.device.startswith("GPU")


@pytest.mark.parametrize(("value", "message"), [(np.inf, "infinity at row 2, column 1"), (-1, "-1 at row 2, column 1")])
@pytest.mark.parametrize("side", ["references", "queries"])
def test_bad_values_on_the_card_are_named(value, message, side):
    bad = np.ones((4, 3))
    bad[2, 1] = bad[3, 0] = value
    rows = {"references": np.ones((4, 3)), "queries": np.ones((4, 3))} | {side: cuda.to_device(bad)}
    with pytest.raises(ValueError, match=f"{side} holds {message}"):
        mk.nearest(rows["references"], rows["queries"], k=1, metric="hellinger", backend="cuda")


def test_an_array_that_names_no_stream_is_read_after_all_streams_have_finished(monkeypatch, rng):
    rows = rng.normal(size=(30, 5))
    unfinished = cuda.to_device(np.zeros_like(rows))
    interface = unfinished.__cuda_array_interface__ | {"version": 2}
    interface.pop("stream")
    tensor = type("Tensor", (), {"__cuda_array_interface__": interface, "shape": rows.shape, "dtype": "its own"})()
    synchronize = cuda.synchronize
    monkeypatch.setattr(cuda, "synchronize", lambda: (unfinished.copy_to_device(rows), synchronize()))
    naive.assert_same_answer(mk.nearest(tensor, rows[:3]), naive.distances(rows, rows[:3]))


def test_an_index_over_an_array_on_the_card_can_be_pickled(rng):
    rows = rng.normal(size=(30, 5))
    index = pickle.loads(pickle.dumps(mk.Index(cuda.to_device(rows), backend="cuda")))
    check(index, rows, rows[:3], 5)


def test_learning_and_tuning_take_an_array_on_the_card(rng):
    labels = np.arange(90) % 3
    rows = rng.normal(size=(90, 5)) + labels[:, None]
    on_card = cuda.to_device(rows)
    assert np.allclose(mk.learn(on_card, labels, "lda").matrix, mk.learn(rows, labels, "lda").matrix)
    tune = partial(mk.tune, labels=labels, metrics=["euclidean"], norms=["none", "zscore"], methods=["lda"])
    assert np.array_equal(tune(on_card).model.predict(rows), tune(rows).model.predict(rows))


def test_training_without_jaxs_gpu_warns_and_validates_on_the_card(monkeypatch, card, rng):
    import jax

    on_cpu = jax.devices("cpu")
    monkeypatch.setattr(jax, "devices", lambda platform=None: on_cpu)
    launches = []
    launch = card.launch
    monkeypatch.setattr(card, "launch", lambda *arguments: launches.append(1) or launch(*arguments))
    labels = np.arange(200) % 4
    learn = partial(mk.learn, rng.normal(size=(200, 5)) + labels[:, None], labels, "semihard", epochs=2)
    with pytest.warns(UserWarning, match="training runs on the CPU"):
        learned = learn(backend="cuda")
    assert launches
    assert np.array_equal(learned.matrix, learn(backend="cpu").matrix)


def test_any_thread_searches_on_the_card_of_the_index(monkeypatch, card, rng):
    rows = rng.normal(size=(300, 5))
    index = mk.Index(rows, backend="cuda")
    monkeypatch.setattr(cuda, "get_current_device", None, raising=False)
    monkeypatch.setattr(shard, "_FIRST_SLAB", 64)
    active = card.active
    entered = set()
    monkeypatch.setattr(card, "active", lambda: entered.add(threading.get_ident()) or active())
    found = []
    threads = [threading.Thread(target=lambda: found.append(index.nearest(rows, k=5))) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert entered == {thread.ident for thread in threads}
    assert len(found) == 3
    for one in found:
        naive.assert_same_answer(one, naive.distances(rows, rows))


def test_memory_that_was_freed_counts_as_free(card):
    before = card.free_memory()
    array = cuda.device_array(1 << 25, np.uint8)
    assert card.free_memory() <= before - array.nbytes
    del array
    assert card.free_memory() >= before


class LaggingStream:
    """Does a copy only when the host waits for it, which is as late as a card may."""

    def __init__(self):
        self.queued, self.done = [], 0

    def finish(self, count):
        for copy in self.queued[self.done : count]:
            copy()
        self.done = max(self.done, count)


class LaggingEvent:
    stream = None

    def __init__(self, timing):
        pass

    def record(self, stream):
        self.stream, self.count = stream, len(stream.queued)

    def synchronize(self):
        if self.stream:
            assert self.count < len(self.stream.queued), "the host waits for all copies, so none runs beside it"
            self.stream.finish(self.count)


def test_staging_never_overwrites_what_a_lagging_copy_has_yet_to_read(monkeypatch, rng):
    copy = cuda.cudadrv.driver.host_to_device
    stream = LaggingStream()
    arrays = [rng.normal(size=shape).T for shape in [(3,), (0,), (40, 9), (5,), (7,), (30,), (1,), (32,), (200,)]]
    targets = [cuda.device_array(array.shape) for array in arrays]
    monkeypatch.setattr(cuda, "event", LaggingEvent)
    monkeypatch.setattr(
        cuda.cudadrv.driver, "host_to_device", lambda *given: stream.queued.append(partial(copy, *given[:3]))
    )
    buffers = staging.Staging(stream, 256)
    for target, array in zip(targets, arrays, strict=True):
        buffers.send(target, array)
    assert 0 < stream.done < len(stream.queued)
    stream.finish(len(stream.queued))
    assert all(np.array_equal(target.copy_to_host(), array) for target, array in zip(targets, arrays, strict=True))


def test_every_upload_of_a_search_is_from_pinned_memory(monkeypatch, card, rng):
    pinned = [buffer for stage in (card._rows, card._settings) for buffer, _ in stage._buffers]
    copy = cuda.cudadrv.driver.host_to_device
    sizes = []

    def checked_copy(target, source, size, stream):
        assert any(np.shares_memory(source, buffer) for buffer in pinned)
        sizes.append(size)
        copy(target, source, size, stream)

    monkeypatch.setattr(cuda.cudadrv.driver, "host_to_device", checked_copy)
    references, queries = rng.normal(size=(1900, 40)), rng.normal(size=(50, 40))
    check(mk.Index(references, backend="cuda"), references, queries, 5)
    assert sum(sizes) > references.nbytes + queries.nbytes


def bytes_spilled(library, capability):
    """By a link of the whole program, as for a card. An emulator's own link of the PTX keeps calls, and spills more."""
    options = LinkerOptions(
        arch="sm_{}{}".format(*capability),
        link_time_optimization=True,
        max_register_count=library._max_registers,
        ptxas_options=["-v"],
        verbose=True,
        no_cache=True,
    )
    linker = Linker(ObjectCode.from_ltoir(library.get_ltoir(capability)), options=options)
    linker.link("cubin")
    [stack] = re.findall(r"(\d+) bytes stack frame", linker.get_info_log())
    return int(stack)


def tile_kernels(card, monkeypatch, rng, metric, k):
    """The libraries of the tile kernel that a search launches."""
    launched = set()
    launch = card.launch
    monkeypatch.setattr(card, "launch", lambda kernel, *rest: launched.add(kernel) or launch(kernel, *rest))
    references = rng.normal(size=(900, 40))
    check(mk.Index(references, metric, backend="cuda"), references, np.ones((1, 40)), k, metric)
    [tile] = [kernel for kernel in launched if kernel.py_func.__name__ == "propose"]
    return [compiled.library for compiled in tile.overloads.values()]


@pytest.mark.parametrize(("metric", "k"), [("euclidean", 5), ("euclidean", 300), ("manhattan", 5), ("chebyshev", 5)])
def test_the_tile_kernel_keeps_its_sums_in_registers(metric, k, monkeypatch, card, rng):
    libraries = tile_kernels(card, monkeypatch, rng, metric, k)
    assert {bytes_spilled(library, card.capability) for library in libraries} == {0}


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_8_bit_tiles_of_sm_120_are_right_and_do_not_spill(metric, monkeypatch, card, rng):
    if card.capability < (8, 0) or probe.compiler_version() < (12, 8):
        pytest.skip("the card cannot run those kernels, or the compiler cannot make them")
    monkeypatch.setattr(card, "capability", (12, 0))
    assert {bytes_spilled(library, (12, 0)) for library in tile_kernels(card, monkeypatch, rng, metric, 5)} == {0}
