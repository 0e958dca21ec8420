"""On an Arm processor, or on one that `.ci/arm` emulates, the integer tiles use NEON's instructions."""

import numba
import numpy as np
import pytest

import metricknn as mk
from metricknn.search.cpu import panels, processor, tiles
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.precision.formats import Format

pytestmark = pytest.mark.skipif(not processor.NEON, reason="this processor is no Arm")


@pytest.mark.parametrize(
    ("format", "metric", "instruction"),
    [
        (Format.BYTES, "euclidean", "sdot"),
        (Format.LEVELS, "manhattan", "uabd"),
        (Format.LARGEST_LEVEL, "chebyshev", "uabd"),
    ],
)
def test_a_tile_has_its_instruction_and_a_search_takes_it(format, metric, instruction, rng):
    if instruction == "sdot" and not processor.DOT:
        pytest.skip("this processor has no dot product")
    # A kernel from the cache has no assembly to show.
    kernel = numba.njit(tiles.tile_kernel(format, DISTANCES[metric]).py_func, forceinline=True, _nrt=False)
    packed = np.zeros((1, 1, 1), panels.word_of(format))
    kernel.compile(tuple(map(numba.typeof, (packed, 1, packed, np.zeros((1, 1), np.float32)))))
    [assembly] = kernel.inspect_asm().values()
    assert assembly.count(instruction) >= 18

    rows = rng.normal(size=(540, 70))
    index = mk.Index(rows[:500], metric, backend="cpu")
    found = index.nearest(rows[500:], k=2)
    assert index.path.startswith(format.label)
    gaps = np.linalg.norm(rows[500:, None] - rows[:500], {"euclidean": 2, "manhattan": 1}.get(metric, np.inf), axis=2)
    assert np.array_equal(found.indices, gaps.argsort(axis=1)[:, :2])
