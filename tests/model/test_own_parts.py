"""A model and its projection stay true, whatever happens to what they were made from."""

import numpy as np
import pandas as pd
import pytest
from forms import sample
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import metricknn as mk
from metricknn.data.rows import innermost

X, y = sample(rows=90)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, csr_array])
@pytest.mark.parametrize(
    "make", [mk.Pipeline(k=1).fit, lambda *data: mk.evaluate(*data, k=1).model], ids=["fit", "evaluate"]
)
def test_a_later_edit_of_the_rows_leaves_the_model_alone(make, form, tmp_path):
    rows = form(X.copy())
    model = make(rows, y)
    cells = rows.data if form is csr_array else getattr(rows, "iloc", rows)
    cells[:] = 0
    model.save(tmp_path / "model.npz")
    assert_array_equal(mk.load(tmp_path / "model.npz").references, X)


def test_a_result_holds_no_copy_and_makes_no_model_of_rows_that_have_changed():
    rows = X.copy()
    result = mk.evaluate(rows, y, k=1)
    assert np.shares_memory(result.training.rows, rows)
    rows *= 2
    with pytest.raises(ValueError, match="have been changed"):
        result.model.predict(X)


def test_rows_on_disk_and_rows_that_were_read_from_a_file_are_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    for rows in (mapped, np.asarray(mapped)[:]):
        assert np.shares_memory(innermost(mk.Pipeline(k=1).fit(rows, y).references), mapped)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    training = mk.load_dataset(tmp_path / "data.npz", test_size=0).training
    assert mk.evaluate(training, k=1).model.references is training.rows


def test_a_projection_names_the_distance_of_its_pipeline(tmp_path):
    pipeline = mk.Pipeline(mk.Learner("lda"), "cosine", k=3)
    for projection in (pipeline.fit(X, y).projection, mk.evaluate(X, y, X + 1, y, pipeline=pipeline).projection):
        projection.save(tmp_path / "projection.npz")
        assert mk.load(tmp_path / "projection.npz").index_distance == "cosine"
    assert mk.Pipeline(projection, k=3).fit(X, y).projection.index_distance == "euclidean"


def test_a_threshold_does_not_outlast_a_later_step():
    pairs = np.random.default_rng(0).integers(90, size=(400, 2))
    learned = mk.learn(X, method="rca", pairs=pairs, similar=y[pairs[:, 0]] == y[pairs[:, 1]])
    later = mk.Pipeline("l2", k=1).fit(learned.transform(X), y).projection
    assert mk.Pipeline(learned, k=1).fit(X, y).projection.threshold == learned.threshold
    for step in ("l2", later):
        assert mk.Pipeline([learned, step], k=1).fit(X, y).projection.threshold is None


def test_a_class_that_is_removed_has_its_weight_again_when_it_comes_back():
    gone = y == y[0]
    whole = mk.Pipeline(vote=mk.Vote(class_weight={y[0]: 50}), k=30).fit(X, y)
    model = whole.remove(np.flatnonzero(gone))
    assert y[0] not in model.predict(X)
    assert "new" in model.add(X[gone], ["new"] * gone.sum()).predict(X)
    assert model.add(X[gone], y[gone]).predict(X).tolist() == whole.predict(X).tolist()


def test_the_index_metric_keeps_the_smoothing_of_a_divergence_after_an_update():
    rows = np.abs(X)
    model = mk.Pipeline(metric="kl", k=3).fit(rows[:60], y[:60]).add(20 * rows[60:80], y[60:80])
    found = mk.nearest(model.transform(model.references), model.transform(rows[80:]), k=3, metric=model.index_metric)
    np.testing.assert_allclose(found.distances, model.nearest(rows[80:]).distances)


def test_advice_to_calibrate_on_the_references_comes_only_if_they_can():
    model = mk.Pipeline(mk.Learner("lda", holdout=0), k=3).fit(X, y)
    with pytest.raises(ValueError, match="own references") as caught:
        model.calibrate(X, y)
    assert "give none" not in str(caught.value)
