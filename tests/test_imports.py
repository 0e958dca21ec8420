"""A short job imports no heavy library that it does not use, and compiles nothing."""

import os
import subprocess
import sys

import numpy as np
import pytest

import metricknn as mk

HEAVY = {"numba", "llvmlite", "scipy", "sklearn", "pyarrow", "pandas", "matplotlib", "jax"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("short")
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=3000)
    rows = (rng.normal(size=(5, 96))[labels] / 4 + rng.normal(size=(3000, 96))).astype(np.float16)
    np.savez(folder / "data.npz", X=rows, y=labels)
    np.save(folder / "three.npy", rows[:3])
    mk.Pipeline(["l2", mk.PCA(64)], "cosine", "softmax", k=30).fit(rows, labels).calibrate().save(folder / "model.npz")
    return folder


def heavy_imports(folder, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "NUMBA_ENABLE_CUDASIM": "0"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    imported = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    return HEAVY & imported


def test_a_script_that_searches(files):
    script = "import numpy, metricknn; metricknn.nearest(numpy.load('data.npz')['X'], k=10, metric='cosine')"
    assert heavy_imports(files, "-c", script) == set()


@pytest.mark.parametrize(
    "command",
    ["eval data.npz --metric cosine --norm l2", "predict model.npz three.npy --coverage 0.9"],
)
def test_a_command(command, files):
    assert heavy_imports(files, "-m", "metricknn", *command.split()) == set()
