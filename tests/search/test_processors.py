"""The choice of instructions follows the processor that Numba compiles for."""

import json
import os
import platform
import re
import subprocess
import sys
from collections import Counter

import naive
import numpy as np
import pytest

from metricknn.search.cpu import processor
from metricknn.search.slabs import Neighbors

AVX2 = "+sse4.2,+avx,+avx2,+fma"
AVX512 = AVX2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl"
NARROW = {"FLOATS": "12 vfmadd ymm", "WORDS": "8 vpmaddwd ymm", "LEVELS": "8 vpsadbw ymm"}
WIDE = {"FLOATS": "24 vfmadd zmm", "WORDS": "24 vpmaddwd zmm", "LEVELS": "24 vpsadbw zmm"}
SMALL = {"SMALL_BYTES": "8 vpmaddubsw ymm"}
WIDE_SMALL = {"SMALL_BYTES": "24 vpmaddubsw zmm"}
WIDE_VNNI = WIDE | {"BYTES": "24 vpdpbusd zmm", "WORDS": "24 vpdpwssd zmm"}
ASSEMBLE = """
import json, numba, numpy as np
from metricknn.search import Engine
from metricknn.search.cpu import device, panels, tiles
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.precision.formats import Format
used = {}
for format in device.cpu(Engine()).fast_formats - {Format.BLAS, Format.LARGEST_LEVEL} | {Format.FLOATS}:
    packed = np.zeros((1, 1, 1), panels.word_of(format))
    kernel = tiles.tile_kernel(format, DISTANCES["euclidean"])
    kernel.compile(tuple(map(numba.typeof, (packed, 1, packed, np.zeros((1, 1), np.float32)))))
    [text] = kernel.inspect_asm().values()
    used[format.name] = text
print(json.dumps(used))
"""
SEARCH = """
import numpy as np, metricknn as mk
rows = np.random.default_rng(0).normal(size=(900, 300))
for metric, precision in ("euclidean", "auto"), ("euclidean", "integer"), ("manhattan", "integer"):
    index = mk.Index(rows, metric, mk.search.Engine(precision=precision))
    print(index.nearest(k=2).distances.tobytes().hex(), index.path.replace(" ", "_"))
"""
TILES = """
import json, numpy as np, metricknn as mk
from metricknn.search.cpu import panels, processor
from metricknn.search.precision.formats import Format
processor.REGISTER_BYTES = {register_bytes}
processor.REGISTERS = 32
rows = np.random.default_rng(0).normal(size=(450, 1030))
for metric, k in {searches}:
    found = mk.nearest(rows[:397], rows[397:], k=k, metric=metric, precision="integer")
    print(json.dumps([found.distances.tolist(), found.indices.tolist()]))
assert panels.panel_rows(Format.WORDS) == 3 * {register_bytes} // 4
"""

IS_X86 = platform.machine() in ("x86_64", "AMD64")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not IS_X86, reason="it compiles for x86")]


def run(script, name, features, cache):
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def steps_in_registers(assembly):
    """The step of a kernel's hottest loop, and how many sums it advances there. Nothing may be stored in that loop."""
    step = r"(vpdp\w+|vpmaddwd|vpmaddubsw|vpsadbw|vfmadd)\w*\s.*%(.mm)"
    loops = [block for block in re.split(r"\n\.LBB\w+:", assembly) if "prefetch" in block]
    loop = max((re.split(r"\n\tj\w+\t", block)[0] for block in loops), key=lambda text: len(re.findall(step, text)))
    assert not re.findall(r"vmov\w+\s%.mm\d+, .*\(", loop)
    steps, words = Counter(re.findall(step, loop)), loop.count("prefetch")  # one pass may take several words
    return ", ".join(f"{count / words:g} {name} {width}" for (name, width), count in steps.items())


@pytest.mark.parametrize(
    ("name", "features", "expected"),
    [
        ("haswell", AVX2, NARROW | SMALL),
        ("alderlake", AVX2 + ",+avxvnni", NARROW | {"BYTES": "8 vpdpbusd ymm", "WORDS": "8 vpdpwssd ymm"}),
        ("skylake-avx512", AVX512, WIDE | WIDE_SMALL),
        ("icelake-server", AVX512 + ",+avx512vnni", WIDE_VNNI),
        ("sapphirerapids", AVX512 + ",+avx512vnni", WIDE_VNNI),
        ("znver4", AVX512 + ",+avx512vnni", WIDE_VNNI),
    ],
)
def test_each_processor_gets_its_instructions_with_all_sums_in_registers(name, features, expected, tmp_path):
    kernels = json.loads(run(ASSEMBLE, name, features, tmp_path))
    assert {format: steps_in_registers(text) for format, text in kernels.items()} == expected


@pytest.mark.skipif(not processor.AVX2, reason="this processor takes the baseline path in every test")
def test_a_processor_without_avx_gives_the_same_bits(tmp_path, capsys):
    exec(SEARCH)
    here, there = capsys.readouterr().out.split(), run(SEARCH, "x86-64", "+sse2", tmp_path).split()
    assert here[::2] == there[::2]
    assert ["BLAS" in there[1], "8-bit" in there[3], "8-bit" in there[5]] == [True] * 3


@pytest.mark.parametrize("register_bytes", [64, 16], ids=["AVX-512", "NEON"])
def test_the_register_tiles_of_other_processors(register_bytes, tmp_path):
    """LLVM splits the vectors and emulates the integer instructions. A process keeps its first tile shapes."""
    searches = [("euclidean", 1), ("euclidean", 9), ("manhattan", 1), ("chebyshev", 9)]
    printed = run(TILES.format(register_bytes=register_bytes, searches=searches), "x86-64", "+sse2", tmp_path)
    rows = np.random.default_rng(0).normal(size=(450, 1030))
    for (metric, _), line in zip(searches, printed.splitlines(), strict=True):
        found = Neighbors(*map(np.array, json.loads(line)))
        naive.assert_same_answer(found, naive.distances(rows[:397], rows[397:], metric))
