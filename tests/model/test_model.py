import json
import pickle
import subprocess
import sys
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import projections
import pytest
from forms import sample
from naive_model import classify
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk
from metricknn.data.data import Data
from metricknn.data.schema import Schema
from metricknn.search import Metric, Vote
from metricknn.transforms.linear import Linear

X, codes = sample()
Q = sample(rows=25, seed=1)[0]
y = np.array(["owl", "elk", "fox"])[codes - 1]
MATRIX = np.random.default_rng(2).normal(size=(3, 4))
STORED = Path(__file__).parent / "stored"


def plain(labels=y, references=X, projection=(), metric="euclidean", vote=None, k=4):
    return mk.Pipeline(projection, metric, vote, k).fit(references, labels)


def learned():
    steps = (*projections.fitted(X, "zscore").steps, Linear(MATRIX, X[0]), *mk.Pipeline("l2").transforms)
    schema = Schema(4, tuple("abcd"))
    projection = mk.Projection(schema, steps, (), "nca", range(1, 3), {"loss": np.arange(3.0)}, ("A note.",))
    return plain(references=Data(X, schema, ids=np.arange(60) * 2), projection=projection, vote="distance")


def project(rows):
    rows = ((rows - X.mean(0)) / X.std(0) - X[0]) @ MATRIX.T
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def reloaded(model, folder, **options):
    model.save(folder / "model.npz")
    return mk.load(folder / "model.npz", **options)


def test_a_pipeline_agrees_with_the_naive_one():
    model = learned()
    labels, shares, neighbors = classify(project(X), y, project(Q), 4, lambda distance: 1 / distance)
    assert_allclose(model.transform(Q), project(Q), rtol=1e-11)
    assert model.predict(Q).tolist() == labels
    assert model.nearest(Q).indices.tolist() == neighbors
    assert model.classes.tolist() == ["elk", "fox", "owl"]
    assert_allclose(model.predict_proba(Q), [[row[label] for label in model.classes] for row in shares], rtol=1e-10)


def test_tied_votes_go_to_the_first_class_and_to_the_largest_share():
    model = plain(k=2)
    shares = model.predict_proba(Q)
    assert (shares.max(axis=1) < 0.6).any()
    assert model.predict(Q).tolist() == classify(X, y, Q, 2)[0] == model.classes[shares.argmax(axis=1)].tolist()


def test_one_query_at_a_time_gives_the_same_and_packs_the_references_once(monkeypatch):
    model, made = learned(), []
    monkeypatch.setattr("metricknn.search.segments.Index", lambda *parts: made.append(1) or mk.Index(*parts))
    assert_array_equal(np.concatenate([model.predict_proba(row[None]) for row in Q]), model.predict_proba(Q))
    assert len(made) == 1
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Q), model.predict(Q))


def test_every_rank_up_to_k_is_exact():
    model = plain(k=50)
    assert_array_equal(model.nearest(Q, exact_ranks=0).distances, mk.nearest(X, Q, k=50, exact_ranks=50).distances)


def test_queries_are_matched_by_name_or_refused():
    model, frame = learned(), pd.DataFrame(Q, columns=list("ABCD"))
    assert_array_equal(model.predict(frame.iloc[:, ::-1].assign(label="elk")), model.predict(Q))
    with pytest.raises(ValueError, match="3 features, but the references have 4"):
        model.predict(Q[:, :3])
    with pytest.raises(ValueError, match="lacks 1 of"):
        model.transform(frame.rename(columns={"A": "E"}))


def test_transformed_rows_need_no_mahalanobis_matrix():
    model = plain(metric=Metric.of("mahalanobis"))
    assert model.index_metric.name == "euclidean"
    assert model.nearest(Q).indices.tolist() == classify(model.transform(X), y, model.transform(Q), 4)[2]


@pytest.mark.parametrize(
    "model",
    [
        learned(),
        plain(references=X.astype(np.float16), vote=Vote("softmax", 0.5, "lowest")),
        plain(metric=Metric.of("mahalanobis", matrix=MATRIX.T @ MATRIX)),
        plain(projection=projections.fitted(X, norm="l2+center", pca=2)),
    ],
)
def test_a_saved_model_predicts_to_the_last_bit(model, tmp_path):
    again = reloaded(model, tmp_path)
    assert_array_equal(again.predict_proba(Q), model.predict_proba(Q))
    assert_array_equal(again.transform(Q), model.transform(Q))
    assert (again.references.dtype, again.feature_names) == (model.references.dtype, model.feature_names)
    again.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model.npz").read_bytes()


@pytest.mark.parametrize("metric", [Metric.of("minkowski", p=np.inf), Metric.of("kl", smoothing=0.3)])
def test_a_metric_keeps_its_setting(metric, tmp_path):
    assert reloaded(plain(metric=metric), tmp_path).metric.label == metric.label


@pytest.mark.parametrize(
    "classes",
    [
        np.array([3, 1, 2], np.uint8),
        np.array([0.5, 1e300, -np.inf]),
        np.array([b"a", b"\xff", b"\x01"]),
        np.array(["007", "é\n", "=1+1"]),
        np.array(["a", "b", "c"], np.dtypes.StringDType()),
        np.array(["2020", "2021", "2022"], "datetime64[ns]"),
        np.array([1, "1", b"1"], object),
        np.array([True, 10**30, 0.1], object),
        np.array([date(2020, 1, 1), datetime(2020, 1, 1, 12), UUID(int=5)], object),
        np.fromiter([(1, "a"), ((2,), b"b"), Decimal("1.10")], object),
    ],
)
def test_labels_of_every_kind_come_back(classes, tmp_path):
    labels = classes[codes - 1]
    predicted = reloaded(plain(labels, k=1), tmp_path).predict(X).tolist()
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in labels.tolist()]
    with np.load(tmp_path / "model.npz", allow_pickle=False) as arrays:
        assert not any(array.dtype.hasobject for array in arrays.values())


def test_what_cannot_be_saved_says_so_and_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="own distance function cannot be saved"):
        plain(metric=mk.bregman(np.sum, np.ones_like)).save(tmp_path / "model.npz")
    with pytest.raises(TypeError, match="frozenset, which cannot be saved"):
        plain([frozenset([code]) for code in codes]).save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_large_references_stay_on_disk(tmp_path):
    features, labels = sample(rows=3000, width=64)
    model = plain(labels, features)
    again = reloaded(model, tmp_path, memory="1MB")
    assert not isinstance(again.references, np.ndarray)
    again.save(tmp_path / "model.npz")
    assert_array_equal(again.predict_proba(features[:50] + 1), model.predict_proba(features[:50] + 1))


def rewritten(folder, settings=(), parts=(), model=None, **changes):
    (model or learned()).save(folder / "model.npz")
    arrays = dict(np.load(folder / "model.npz"))
    settings = json.loads(arrays["settings"].item()) | dict(settings)
    for name, part in dict(parts).items():
        settings["model"][name] = settings["model"].get(name, {}) | part if isinstance(part, dict) else part
    arrays["settings"] = json.dumps(settings).encode()
    np.savez(folder / "model.npz", **{name: array for name, array in (arrays | changes).items() if array is not None})
    return folder / "model.npz"


@pytest.mark.parametrize(
    "changes",
    [
        *(
            {name: None}
            for name in ("references", "targets.codes", "targets.classes", "chain.steps.1.matrix", "chain.steps.1.mean")
        ),
        {"chain.steps.0.scale": None},
        {"chain.steps.0.scale": np.ones(1)},
        {"model": plain(metric=Metric("mahalanobis")), "metric.factor": np.eye(3)},
        {"model": plain(metric=Metric("kl")), "metric.mean": np.ones(1)},
        {"targets.codes": codes},
        {"targets.codes": -codes},
        {"targets.codes": codes[1:] - 1},
        {"references": X[:, :3]},
        {"references": X * np.nan},
        {"chain.steps.1.matrix": MATRIX * np.inf},
        {"ids": codes[1:]},
        {"format_version": 0},
        {"format_version": "one"},
        {"parts": {"vote": {"k": 61}}},
        {"parts": {"vote": {"k": "4"}}},
        {"parts": {"metric": None}},
        {"parts": {"chain": {"columns": {"width": 4, "names": ["a"], "text": []}}}},
    ],
)
def test_parts_that_do_not_fit(changes, tmp_path):
    with pytest.raises(ValueError, match=r"model\.npz is a damaged model"):
        mk.load(rewritten(tmp_path, **changes))


def test_a_newer_format_and_other_files(tmp_path):
    assert mk.load(rewritten(tmp_path, {"added": 1}, added=X)).k == 4
    with pytest.raises(ValueError, match=r"version 4, which is newer .* upgrade"):
        mk.load(rewritten(tmp_path, format_version=4, references=None))
    with pytest.raises(ValueError, match="not a metricknn model"):
        mk.load(rewritten(tmp_path, format_version=None))
    with pytest.raises(ValueError, match="unpickles nothing"):
        mk.load(rewritten(tmp_path, ids=np.array([1, 2, {}])))
    with pytest.raises(ValueError, match="no file"):
        mk.load(tmp_path / "none.npz")


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ({"oracle": 1}, "'oracle' of 'model'"),
        ({"chain": {"steps": [{"$step": "kernel-map"}], "learner": None}}, "'kernel-map'"),
        ({"vote": {"veto": 1}}, "'veto' of 'vote'"),
    ],
)
def test_a_part_from_a_later_release_is_named_and_never_ignored(parts, named, tmp_path):
    with pytest.raises(ValueError, match=f"needs the part {named}, .* upgrade"):
        mk.load(rewritten(tmp_path, parts=parts))


@pytest.mark.parametrize("metric", [Metric("mahalanobis"), Metric("mahalanobis", matrix=np.eye(3)), Metric("kl")])
def test_nothing_is_fitted_again_on_loading(metric, tmp_path, monkeypatch):
    projection = () if metric.name == "kl" else projections.fitted(X, pca=3)
    model = plain(references=abs(X), projection=projection, metric=metric)
    model.save(tmp_path / "model.npz")
    monkeypatch.delattr(Metric, "fit")
    again = replace(mk.load(tmp_path / "model.npz"), vote=Vote("distance"))
    assert_array_equal(again.transform(Q), model.transform(Q))
    assert_array_equal(again.nearest(abs(Q)).distances, model.nearest(abs(Q)).distances)


def test_no_cut_or_flipped_byte_gives_another_model(tmp_path):
    model, path = learned(), tmp_path / "model.npz"
    model.save(path)
    intact = path.read_bytes()
    for place in range(1, len(intact), 71):
        for damaged in (intact[:place], intact[:place] + bytes([intact[place] ^ 4]) + intact[place + 1 :]):
            path.write_bytes(damaged)
            try:
                again = mk.load(path)
            except ValueError as error:
                assert "model.npz" in str(error)
            else:
                again.save(tmp_path / "again.npz")
                assert (tmp_path / "again.npz").read_bytes() == intact, place


def test_the_stored_version_1_model_predicts_as_it_did_and_without_jax(tmp_path):
    """Never make these files again: they stand for the models that users keep."""
    code = (
        "import sys; from metricknn.cli import main; model, rows, output = sys.argv[1:]\n"
        "main(['predict', model, rows, '--all-shares', '--neighbors', '-o', output], standalone_mode=False)\n"
        "main(['transform', model, rows, '-o', output + '.npy'], standalone_mode=False)\n"
        "assert not {'jax', 'optax', 'sklearn'} & set(sys.modules)"
    )
    paths = STORED / "model-v1.npz", STORED / "queries.csv", tmp_path / "out.csv"
    subprocess.run([sys.executable, "-c", code, *paths], check=True)
    stored = pd.read_csv(STORED / "predictions-v1.csv")
    pd.testing.assert_frame_equal(pd.read_csv(paths[2]).iloc[:, : stored.shape[1]], stored, rtol=1e-11)


def test_the_stored_version_1_model_opens_whole_and_survives_saving(tmp_path):
    stored = np.load(STORED / "model-v1.npz")
    settings = json.loads(stored["settings"].item())
    model = reloaded(mk.load(STORED / "model-v1.npz"), tmp_path)
    projection = model.projection
    assert (model.pipeline.norm, projections.last_steps(projection)) == (settings["before"], [settings["after"]])
    assert (projection.method, list(projection.notes)) == (settings["method"], settings["notes"])
    assert (model.k, list(model.feature_names)) == (settings["k"], settings["feature_names"])
    assert {f"history_{name}" for name in projection.history} == {name for name in stored if "history" in name}
    assert_array_equal(projection.matrix, stored["matrix"])
    assert_array_equal(model.references, stored["references"])


def test_the_stored_version_2_model_answers_as_it_did():
    """Never make these files again. Its Mahalanobis factor is one of many that another processor could find."""
    model = mk.load(STORED / "model-v2.npz")
    expected = np.load(STORED / "answers-v2.npz")
    assert model.pipeline.name == "lda, mahalanobis, norm zscore+l2, softmax vote"
    assert_allclose(model.transform(expected["queries"]), expected["transformed"], rtol=1e-10)
    assert_allclose(model.predict_proba(expected["queries"]), expected["shares"], rtol=1e-10)
    assert_array_equal(model.predict(expected["queries"]), expected["labels"])
    assert_array_equal(np.flatnonzero(model.projection.may_validate(model.data)), model.projection.held_out)
    assert len(model.projection.held_out) == 12
