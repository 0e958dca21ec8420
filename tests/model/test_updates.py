import warnings
from dataclasses import dataclass, replace

import naive
import numpy as np
import pandas as pd
import pytest
from forms import sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random_array

import metricknn as mk
from metricknn.data.sparse import is_sparse
from metricknn.search.compiling import account

X, y = sample(rows=90)
Q = sample(rows=25, seed=1)[0]


def fit(rows=X, labels=y, k=3, **pipeline):
    return mk.Pipeline(k=k, **pipeline).fit(rows, labels)


def with_ids(ids):
    model = fit()
    return replace(model, data=replace(model.data, ids=np.array(ids)))


def reloaded(model, folder, **options):
    model.save(folder / "model.npz")
    return mk.load(folder / "model.npz", **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:the new class")
def test_any_run_of_updates_answers_as_a_model_built_afresh(seed, tmp_path):
    """Whole numbers, so that many distances tie across segments."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(4, size=(70, 3)).astype(np.float32)
    labels = rng.integers(3, size=70)
    ids = np.arange(70)
    queries = rng.integers(4, size=(15, 3))
    vote = mk.Vote(class_weight=[None, "balanced"][seed % 2])
    model = fit(rows, labels, k=5, vote=vote)
    used = 70
    for step in range(25):
        if rng.random() < 0.6 or len(ids) < 30:
            count = rng.integers(1, 9)
            more, their_labels = rng.integers(4, size=(count, 3)), rng.integers(6, size=count)
            model = model.add(more, their_labels)
            rows, labels, ids = np.r_[rows, more], np.r_[labels, their_labels], np.r_[ids, used + np.arange(count)]
            used += count
        else:
            kept = rng.random(len(ids)) < 0.75
            model = model.remove(ids[~kept])
            rows, labels, ids = rows[kept], labels[kept], ids[kept]
        if step == 20:
            model = reloaded(model, tmp_path)
        assert_array_equal(model.reference_ids, ids)
        assert_array_equal(model.references, rows)
        assert_array_equal(model.nearest(queries, k=9).indices, naive.ranking(naive.distances(rows, queries), 9))
        afresh = fit(rows, labels, k=5, vote=vote)
        assert_array_equal(model.classes, afresh.classes)
        assert_array_equal(model.predict_proba(queries), afresh.predict_proba(queries))
    assert_array_equal(
        model.add(queries, [0] * 15).nearest().indices,
        fit(np.r_[rows, queries], [0] * (len(ids) + 15), k=5).nearest().indices,
    )


def test_transforms_and_the_metrics_statistics_stay_frozen(tmp_path):
    far = 5 * Q + [9, 0, 0, 0]
    model = fit(transforms="zscore", metric="mahalanobis").add(far, [7] * 25).remove(range(10))
    rows = np.r_[X[10:], far]
    table = naive.distances(rows, Q, "mahalanobis", matrix=np.linalg.inv(np.cov(X.T)))
    for updated in (model, reloaded(model, tmp_path), model.calibrate()):
        naive.assert_same_answer(updated.nearest(Q, k=8), table, rtol=1e-9)


@pytest.mark.parametrize(("label", "of_a_small_class"), [(1, 0), (7, sum(range(21)))])
@pytest.mark.filterwarnings("ignore:the new class")
@pytest.mark.slow
def test_an_update_projects_only_the_new_rows_and_those_of_small_classes(label, of_a_small_class, monkeypatch):
    monkeypatch.setattr(account, "lost", np.inf)  # changing over to kernels would project every row once more
    projected = []

    @dataclass(frozen=True)
    class Counting(mk.Transform):
        def apply(self, block):
            projected.append(len(block))
            return block

    model = fit(*sample(rows=2000), transforms=Counting()).calibrate()
    model.predict(Q[0])
    projected.clear()
    for row in Q[:20]:
        model = model.add(row, label).remove([model.reference_ids[0]])
        assert model.nearest(row).distances[0, 0] == 0
        model.assess(row)
    assert sum(projected) - of_a_small_class < 300
    assert len(model.segments.parts) <= 5


def test_the_old_model_and_the_callers_array_are_left_alone():
    old = fit()
    before = old.predict_proba(Q)
    more = Q.copy()
    new = old.add(more, [9] * 25).remove([0, 1])
    more[:] = 0
    assert_array_equal(old.predict_proba(Q), before)
    assert_array_equal(new.nearest(Q, k=1).indices[:, 0], 88 + np.arange(25))


def test_ids_never_shift_and_are_never_used_again(tmp_path):
    model = reloaded(fit().add(Q[:2], [1, 1]).remove([91, 90, 89, 4]), tmp_path).add(Q[2], 1)
    assert model.reference_ids[[3, 4, -2, -1]].tolist() == [3, 5, 88, 92]
    assert model.add(Q[:1], [1], ids=[500]).remove(500).add(Q[:1], [1]).reference_ids[-1] == 501
    assert model.remove({5}).add(Q[:1], [2], ids=["5"]).reference_ids[-3:].tolist() == [88, 92, 5]
    assert_array_equal(model.remove([]).reference_ids, model.reference_ids)


def test_ids_that_are_text():
    named = with_ids([f"{number}.jpg" for number in range(90)])
    assert named.add(Q[:1], [1], ids=["a longer name.jpg"]).remove("0.jpg").reference_ids[[0, -1]].tolist() == [
        "1.jpg",
        "a longer name.jpg",
    ]
    assert with_ids([str(2 * number) for number in range(90)]).remove([178]).add(Q[0], 1).reference_ids[-1] == "179"
    assert len(with_ids(np.arange(90) // 2).remove([3]).reference_ids) == 88


@pytest.mark.parametrize(
    ("known", "given", "classes"),
    [
        (y, ["2", "10"], [1, 2, 3, 10]),
        (y, [2.0, 2.5], [1, 2, 2.5, 3]),
        (y, ["2", "owl"], [1, 2, 3, "owl"]),
        (y.astype(np.uint8), [2, 300], [1, 2, 3, 300]),
        (y.astype(str), [2, 10], ["1", "2", "3", "10"]),
        (y.astype(bytes), ["2", "é"], [b"1", b"2", b"3", "é".encode()]),
    ],
)
def test_new_labels_meet_the_known_ones_whatever_their_type(known, given, classes, tmp_path):
    model = reloaded(fit(labels=known, k=1).add(Q[:2], given), tmp_path)
    assert [(label, type(label)) for label in model.classes.tolist()] == [(label, type(label)) for label in classes]
    assert model.predict(Q[0]).tolist() == [classes[1]]


def test_wider_rows_are_not_rounded_to_the_references_type(tmp_path):
    model = reloaded(fit(X.astype(np.float16)).add(Q, y[:25]), tmp_path)
    assert_array_equal(model.references, np.r_[X.astype(np.float16), Q])


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda model: model.remove([3, 400, 401]), "lacks the ids 400, 401"),
        (lambda model: model.remove("owl"), "lacks the id 'owl'"),
        (lambda model: model.remove(range(88)), "leave 2 references, but the model's K is 3"),
        (lambda model: model.remove(y == 1), "booleans"),
        (lambda model: model.add(abs(Q[:2]), [1, 1], ids=[7, 100]), "already has the id 7"),
        (lambda model: model.add(abs(Q[:2]), [1, 1], ids=[100, 100]), "repeat the id 100"),
        (lambda model: model.add(abs(Q[:2]), [1, 1], ids=[100]), "ids has 1 values"),
        (lambda model: model.add(abs(Q[:2]), [1]), "labels has 1 values"),
        (lambda model: model.add(abs(Q[:2]), [1, None]), "no value at row 1"),
        (lambda model: model.add(Q[:2, :3], [1, 1]), "3 features"),
        (lambda model: model.add(Q[:2] * np.nan, [1, 1]), "NaN"),
        (lambda model: model.add(-abs(Q[:2]), [1, 1]), "negative"),
    ],
)
def test_a_bad_update_is_refused_at_once(update, message):
    with pytest.raises((ValueError, TypeError), match=message):
        update(fit(abs(X), metric="hellinger"))


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_calibration_is_kept_until_a_tenth_has_changed(tmp_path):
    old = fit().calibrate()
    new = old.add(Q[:4] + 20, [7] * 4).remove([0, 1])
    assert new.calibration.softmax == old.calibration.softmax
    seen = new.assess(Q[:1] + 20)
    assert (seen.labels.tolist(), seen.sets.tolist()) == ([7], [[False, False, False, True]])
    stale = reloaded(new.add(Q[4:12] + 20, [7] * 8), tmp_path)
    with pytest.warns(UserWarning, match="14 references have been added or removed"):
        stale.assess(Q)
    stale.calibrate().assess(Q)
    assert old.remove(range(60)).calibrate().assess(Q).probabilities.shape == (25, 3)


def test_references_on_disk_stay_there(tmp_path):
    rows, labels = sample(rows=3000, width=64)
    model = reloaded(fit(rows[:2990], labels[:2990]), tmp_path, memory="1MB")
    model.predict(rows[:5], memory="1MB")
    model = model.add(rows[2990:], labels[2990:]).remove(range(5))
    assert not isinstance(model.references, np.ndarray)
    expected = fit(rows[5:], labels[5:]).nearest(rows[::100] + 0.1).indices
    assert_array_equal(model.nearest(rows[::100] + 0.1, memory="1MB").indices, expected)
    assert_array_equal(reloaded(model, tmp_path).references, rows[5:])


def test_sparse_references_stay_sparse(tmp_path):
    rows = random_array((62, 5000), density=0.01, format="csr", rng=0)
    model = fit(rows[:58], y[:58], metric="cosine").calibrate()
    model = model.add(rows[58:60], y[58:60]).add(rows[60:].toarray(), y[60:62]).remove([0, 59])
    kept = np.delete(rows.toarray(), [0, 59], axis=0)
    for updated in (model, reloaded(model, tmp_path)):
        assert is_sparse(updated.references)
        naive.assert_same_answer(updated.nearest(rows), naive.distances(kept, rows.toarray(), "cosine"), atol=1e-15)


def test_a_table_takes_rows_with_gaps_and_new_categories_under_its_frozen_encoding(tmp_path):
    table = pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "blue"])[y % 2]})
    more = pd.DataFrame({"colour": ["green", "red"], "size": [40.0, np.nan]})
    old = mk.Pipeline("zscore", k=1).fit(table, y, categorical=True, missing="median").calibrate()
    for model in (old.add(more, [8, 9]), reloaded(old.add(more, [8, 9]).remove([0]), tmp_path).calibrate()):
        assert_array_equal(model.transform(more), old.transform(more))
        assert model.predict(more).tolist() == [8, 9]
        assert model.predict(more.iloc[0]).tolist() == model.predict([40.0, "green"]).tolist() == [8]


def test_numbers_and_several_labels_can_be_updated():
    numbers = mk.Pipeline(k=1).fit(X, X[:, 0], task="regression").add(Q[:2], [50.0, 60.0]).remove([90])
    assert_allclose(numbers.predict(np.r_[Q[1:2], X[:2]]), [60, *X[:2, 0]])
    assert numbers.add(Q[2], 70.0).predict(Q[2]).tolist() == [70]
    tags = mk.Pipeline(k=1).fit(X, [["a"], ["a", "b"]] * 45, task="multilabel").add(Q[:1], [["b", "c"]]).remove([0])
    assert tags.classes[tags.predict(Q[0])[0]].tolist() == ["b", "c"]


def test_one_row_may_be_a_vector():
    model = mk.Pipeline(k=3).fit(pd.DataFrame(X, columns=list("abcd")), y)
    expected = model.predict_proba(Q[:1])
    for row in (Q[0], Q[0].tolist(), tuple(Q[0]), pd.Series(Q[0], list("abcd"))[::-1]):
        assert_array_equal(model.predict_proba(row), expected)
    assert model.predict(Q[0]).shape == (1,)
    assert_array_equal(model.predict(pd.Series(list(Q))), model.predict(Q))
    with pytest.raises(ValueError, match="3 features, but the references have 4"):
        model.predict(Q[0, :3])


def test_a_new_class_that_cannot_win_the_vote_gets_a_warning():
    far = X[:3] + 100
    with pytest.warns(UserWarning, match="new class '99' has only 3 of the 40 equal votes"):
        assert 99 not in fit(k=40).add(far, [99] * 3).predict(far)
    with warnings.catch_warnings(action="error"):
        for model in (fit(k=5), fit(k=40, vote="distance"), fit(k=40, vote=mk.Vote(class_weight="balanced"))):
            assert (model.add(far, [99] * 3).predict(far) == 99).all()
