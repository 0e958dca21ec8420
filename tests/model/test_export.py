import json
import sys
from dataclasses import dataclass

import naive
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import projections
import pytest
from forms import sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import eye_array

import metricknn as mk
from metricknn.transforms.network import Network

pytestmark = pytest.mark.slow

X, y = sample(rows=80, width=6)
Q = sample(rows=30, width=6, seed=1)[0]
X = X.astype(np.float32)
Q = Q.astype(np.float32)
Q[0] = 0
Q[1] = 2.5
LEARNED = projections.learned(np.random.default_rng(0).normal(size=(4, 6)), method="nca", mean=np.ones(6))
WEIGHTS = [np.random.default_rng(1).normal(size=shape) for shape in ((4, 6), (9, 6), (7, 9), (4, 7), 9, 7)]
NETWORK = Network(np.ones(6), WEIGHTS[0], tuple(WEIGHTS[1:4]), tuple(WEIGHTS[4:]))


def fit(transforms=(), metric="euclidean", rows=X):
    return mk.Pipeline(transforms, metric, k=5).fit(rows, y)


def run_onnx(model, folder, rows=Q, dtype="float32"):
    model.export(folder / "model.onnx", dtype=dtype)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    (embeddings,) = session.run(["embeddings"], {"rows": rows.astype(dtype)})
    assert embeddings.dtype == dtype
    return embeddings, session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize(
    ("transforms", "metric"),
    [
        *((norm, "euclidean") for norm in ("none", "l1", "l2", "l0.5", "l3", "max", "center", "zscore+l2+center")),
        ("center+sqrt+l2", "euclidean"),
        ("svd3", "euclidean"),
        (["l2", mk.PCA(3)], "cosine"),
        (["zscore", LEARNED, "l2"], "euclidean"),
        ("l2", "mahalanobis"),
        (["zscore", NETWORK, "l2"], "euclidean"),
    ],
)
def test_onnx_maps_rows_as_the_model_does(transforms, metric, tmp_path):
    model = fit(transforms, metric)
    assert_allclose(run_onnx(model, tmp_path)[0], model.transform(Q), rtol=1e-5, atol=1e-5)
    assert_allclose(run_onnx(model, tmp_path, dtype="float64")[0], model.transform(Q), rtol=1e-12, atol=1e-12)


def test_onnx_normalises_rows_whose_squares_would_overflow_or_vanish(tmp_path):
    rows = np.r_[Q * 1e30, Q * 1e-30]
    assert_allclose(run_onnx(fit("l2"), tmp_path, rows)[0], fit("l2").transform(rows), atol=1e-6)


def test_onnx_names_the_distance_and_the_features(tmp_path):
    facts = run_onnx(fit(metric="mahalanobis", rows=pd.DataFrame(X, columns=list("abcdeé"))), tmp_path)[1]
    assert (facts["distance"], json.loads(facts["feature_names"])) == ("euclidean", list("abcdeé"))
    assert "after adding" in run_onnx(fit(metric="kl", rows=abs(X)), tmp_path)[1]["distance"]


@pytest.mark.parametrize("transforms", ["zscore", "categorical-zscore"])
def test_onnx_fills_gaps_that_are_given_as_nan(transforms, tmp_path):
    gappy = np.where(X > 3, np.nan, X)
    model = mk.Pipeline(transforms, k=5).fit(gappy, y, missing="median")
    assert_allclose(run_onnx(model, tmp_path, gappy)[0], model.transform(gappy), atol=1e-5)
    with pytest.raises(ValueError, match="a table's encoding"):
        model.to_faiss()


def test_a_table_with_text_is_refused(tmp_path):
    table = pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "blue"])[y % 2]})
    with pytest.raises(ValueError, match="text columns"):
        mk.Pipeline(k=5).fit(table, y, categorical=True).export(tmp_path / "model.onnx")


def test_numbers_beyond_float32_are_refused_with_a_remedy_that_works(tmp_path):
    for unit in (1e-60, 1e60):
        model = fit("zscore", rows=X.astype(float) * unit)
        with pytest.raises(ValueError, match='dtype="float64"'):
            model.export(tmp_path / "model.onnx")
        rows = Q.astype(float) * unit
        assert_allclose(run_onnx(model, tmp_path, rows, "float64")[0], model.transform(rows), rtol=1e-12)
        with pytest.raises(ValueError, match="range of Faiss's float32"):
            model.to_faiss()


@pytest.mark.parametrize(
    ("transforms", "metric", "undo"),
    [
        ("none", "euclidean", np.sqrt),
        ("zscore+l2", "sqeuclidean", np.positive),
        (["l2", LEARNED, "l2"], "euclidean", np.sqrt),
        (["center", mk.PCA(3)], "manhattan", np.positive),
        ("zscore", "chebyshev", np.positive),
        ("none", mk.Metric("minkowski", p=3), np.cbrt),
        ("none", mk.Metric("minkowski", p=np.inf), np.positive),
        ("l2", "mahalanobis", np.sqrt),
        ("none", "cosine", lambda product: 1 - product),
        ("zscore+l1", "cosine", lambda product: 1 - product),
        ("none", "correlation", lambda product: 1 - product),
        ("center", "inner-product", np.negative),
        ("none", "canberra", np.positive),
        ("none", "bray-curtis", np.positive),
    ],
)
def test_faiss_takes_raw_rows_and_finds_the_models_neighbours(transforms, metric, undo):
    model = fit(transforms, metric, abs(X)).add(abs(X[:5]) + 1, y[:5]).remove([2])
    queries = abs(Q)
    values, indices = model.to_faiss().search(queries, 5)
    found = model.nearest(queries)
    assert_allclose(undo(values), found.distances, atol=2e-5)
    distinct = np.diff(model.nearest(queries, k=6).distances, axis=1).min(axis=1) > 1e-4
    assert distinct.sum() > 20
    assert_array_equal(indices[distinct], found.indices[distinct])


def test_faiss_keeps_close_rows_apart_far_from_the_origin():
    model = fit(rows=X + 3000)
    assert_array_equal(model.to_faiss().search(Q + 3000, 3)[1], model.nearest(Q + 3000, k=3).indices)


def test_packed_bits_give_a_binary_index():
    bits = np.random.default_rng(0).integers(256, size=(80, 4), dtype=np.uint8)
    expected = np.sort(naive.distances(bits, bits[:9], "packed-hamming"), axis=1)[:, :5]
    assert_array_equal(fit(metric="packed-hamming", rows=bits).to_faiss().search(bits[:9], 5)[0], expected)


@pytest.mark.parametrize(
    ("transforms", "metric", "message"),
    [
        ("l1", "euclidean", "cannot apply the step l1"),
        ("sqrt", "euclidean", "cannot apply the step sqrt"),
        (NETWORK, "euclidean", "cannot apply the step network"),
        ("max+center", "cosine", "cannot apply the step max"),
        *(("none", name, f"no {name} distance") for name in ("hellinger", "kl", "itakura-saito", "hamming")),
        ("none", mk.bregman(np.sum, np.ones_like), "no bregman distance"),
        ("none", "canberra", "zeros"),
    ],
)
def test_what_faiss_cannot_do_is_refused(transforms, metric, message):
    with pytest.raises(ValueError, match=message):
        fit(transforms, metric, X.clip(0)).to_faiss()


def test_an_index_that_cannot_fit_is_refused_before_it_is_made():
    with pytest.raises(ValueError, match="Faiss index of 80 rows by 3,000,000 features needs"):
        fit(metric="correlation", rows=eye_array(80, 3_000_000)).to_faiss()


def test_a_transform_of_ones_own_is_refused_and_leaves_no_file(tmp_path):
    @dataclass(frozen=True)
    class Doubled(mk.Transform):
        def apply(self, block):
            return 2 * block

    with pytest.raises(ValueError, match="doubled has no form in ONNX"):
        fit(Doubled()).export(tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="cannot apply the step doubled"):
        fit(Doubled()).to_faiss()
    assert not list(tmp_path.iterdir())


def test_a_missing_library_names_its_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ValueError, match="pip install onnx"):
        fit().export(tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="pip install faiss-cpu"):
        fit().to_faiss()


def test_an_onnx_graph_is_not_written_under_the_name_of_an_index(tmp_path):
    for saved in (fit(), LEARNED):
        with pytest.raises(ValueError, match="to_faiss"):
            saved.export(tmp_path / "model.faiss")
    assert not (tmp_path / "model.faiss").exists()
