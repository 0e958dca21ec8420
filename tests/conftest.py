import os

import pytest

# Before Numba loads. It hides any GPU, so the CUDA tests use `simulator`. Set it to 0 to run them on a GPU.
os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")
# Tests compile many small programs, and run each only a few times.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


@pytest.fixture
def embedding_cache(tmp_path, monkeypatch):
    """An empty cache of embeddings, in the place of the user's own."""
    monkeypatch.setenv("METRICKNN_EMBEDDING_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Run the test in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def quick_maps():
    """t-SNE takes seconds, so a map shows each row's distances to the first two instead."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sklearn.manifold.TSNE.fit_transform", lambda self, distances: distances[:, :2])
        yield
