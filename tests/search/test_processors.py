"""The choice of instructions follows the processor that Numba compiles for."""

import json
import os
import platform
import subprocess
import sys

import pytest

from metricknn.search.cpu import processor

AVX2 = "+sse4.2,+avx,+avx2,+fma"
AVX512 = AVX2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl"
ASSEMBLE = """
import json, re, numba, numpy as np
from metricknn.search import Engine
from metricknn.search.cpu import shard, tiles
from metricknn.search.distances import DISTANCES
from metricknn.search.formats import Format
own = object.__new__(shard.CpuShard)
own.engine, used = Engine(), {}
for format in own._fast_formats() - {Format.BLAS}:
    panels, kernel = np.zeros((1, 1, 1), tiles.layout(format).word), tiles.tile_kernel(format, DISTANCES["euclidean"])
    kernel.compile(tuple(map(numba.typeof, (panels, 1, panels, np.zeros((1, 1), np.float32)))))
    [text] = kernel.inspect_asm().values()
    found = re.findall(r"(vpdp\\w+|vpmaddwd|vpsadbw)\\s.*%(.mm)", text)
    used[format.name] = sorted(set(map(" ".join, found)))
print(json.dumps(used))
"""
SEARCH = """
import numpy as np, metricknn as mk
rows = np.random.default_rng(0).normal(size=(450, 300))
for metric, precision in ("euclidean", "auto"), ("euclidean", "integer"), ("manhattan", "integer"):
    index = mk.Index(rows, metric, mk.search.Engine(precision=precision))
    print(index.nearest(k=2).distances.tobytes().hex(), index.path.replace(" ", "_"))
"""

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it compiles for x86")


def run(script, name, features, cache):
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "features", "expected"),
    [
        ("haswell", AVX2, {"WORDS": ["vpmaddwd ymm"], "LEVELS": ["vpsadbw ymm"]}),
        ("skylake-avx512", AVX512, {"WORDS": ["vpmaddwd zmm"], "LEVELS": ["vpsadbw zmm"]}),
        (
            "alderlake",
            AVX2 + ",+avxvnni",
            {"BYTES": ["vpdpbusd ymm"], "WORDS": ["vpdpwssd ymm"], "LEVELS": ["vpsadbw ymm"]},
        ),
        (
            "icelake-server",
            AVX512 + ",+avx512vnni",
            {"BYTES": ["vpdpbusd zmm"], "WORDS": ["vpdpwssd zmm"], "LEVELS": ["vpsadbw zmm"]},
        ),
    ],
)
def test_each_processor_gets_its_instructions(name, features, expected, tmp_path):
    assert json.loads(run(ASSEMBLE, name, features, tmp_path)) == expected


@pytest.mark.skipif(not processor.AVX2, reason="this processor takes the baseline path in every test")
def test_a_processor_without_avx_gives_the_same_bits(tmp_path, capsys):
    exec(SEARCH)
    here, there = capsys.readouterr().out.split(), run(SEARCH, "x86-64", "+sse2", tmp_path).split()
    assert here[::2] == there[::2]
    assert ["BLAS" in there[1], "8-bit" in there[3], "8-bit" in there[5]] == [True] * 3
