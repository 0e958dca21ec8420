"""Numbers and several labels, against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import load_diabetes
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import metricknn as mk
from metricknn import Outcome
from metricknn.scoring import SCORES, paired

RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.normal(size=(150, 4)), RANDOM.normal(size=(90, 4))
NAMES = np.array(["cat", "dog", "owl"])
WEIGHTS = {"uniform": "uniform", "distance": "distance", "softmax": lambda distances: np.exp(-distances / 0.5)}
LABEL_SCORES = {
    "accuracy": metrics.accuracy_score,
    "micro-f1": lambda truth, given: metrics.f1_score(truth, given, average="micro"),
    "macro-f1": lambda truth, given: metrics.f1_score(truth, given, average="macro"),
    "label-accuracy": lambda truth, given: 1 - metrics.hamming_loss(truth, given),
}


def numbers(rows, outputs=None):
    values = np.c_[np.sin(rows[:, 0]) + rows[:, 1], 1000 + 50 * rows[:, 2] ** 2]
    return values if outputs else values[:, 0]


def marks(rows):
    return (rows[:, :3] > [0, 0.3, 0.8]).astype(int)


def lists(rows):
    return [NAMES[row == 1].tolist() for row in marks(rows)]


@pytest.mark.parametrize("outputs", [None, 2])
@pytest.mark.parametrize("vote", WEIGHTS)
def test_regression_matches_scikit_learn_at_every_k(vote, outputs):
    values, truth = numbers(ROWS, outputs), numbers(QUERIES, outputs)
    voting = {"temperature": 0.5} if vote == "softmax" else {"vote": vote}
    result = mk.evaluate(ROWS, values, QUERIES, truth, task="regression", k_max=12, cv="loo", **voting)
    peers = [KNeighborsRegressor(k, weights=WEIGHTS[vote]).fit(ROWS, values) for k in range(1, 13)]
    np.testing.assert_allclose(result.curve, [peer.score(QUERIES, truth) for peer in peers])
    np.testing.assert_allclose(result.validation.curve, [metrics.r2_score(values, p.predict(None)) for p in peers])
    assert result.k == result.validation.curve.argmax() + 1
    expected = peers[result.k - 1].predict(QUERIES)
    np.testing.assert_allclose(result.outcome.predictions, expected)
    np.testing.assert_array_equal(result.model.predict(QUERIES), result.outcome.predictions)
    assert result.scores["mae"].value == pytest.approx(metrics.mean_absolute_error(truth, expected))
    assert result.scores["rmse"].value == pytest.approx(metrics.mean_squared_error(truth, expected) ** 0.5)
    assert (result.test_score, result.test_accuracy) == (pytest.approx(result.curve[result.k - 1]), None)


@pytest.mark.parametrize("unit", [1e-200, 1e100])
def test_r_squared_has_no_units(unit):
    plain = mk.evaluate(ROWS, numbers(ROWS), task="regression")
    np.testing.assert_allclose(mk.evaluate(ROWS, unit * numbers(ROWS), task="regression").curve, plain.curve)


@pytest.mark.parametrize("vote", ["uniform", "distance"])
@pytest.mark.parametrize("score", LABEL_SCORES)
def test_several_labels_match_scikit_learn_at_every_k(score, vote):
    truth = marks(QUERIES)
    result = mk.evaluate(ROWS, marks(ROWS), QUERIES, truth, task="multilabel", score=score, vote=vote, k=4, k_max=8)
    given = [KNeighborsClassifier(k, weights=vote).fit(ROWS, marks(ROWS)).predict(QUERIES) for k in range(1, 9)]
    np.testing.assert_allclose(result.curve, [LABEL_SCORES[score](truth, row) for row in given])
    np.testing.assert_allclose(result.accuracy, [metrics.accuracy_score(truth, row) for row in given])
    np.testing.assert_array_equal(result.model.predict(QUERIES), given[3])
    assert result.scores[score].value == pytest.approx(result.curve[3])
    assert [row["f1"] for row in result.per_class] == pytest.approx(metrics.f1_score(truth, given[3], average=None))


@pytest.mark.parametrize(
    "form",
    [
        lists,
        lambda rows: [set(labels) for labels in lists(rows)],
        lambda rows: np.array(["; ".join(labels) for labels in lists(rows)]),
        lambda rows: pd.Series([str(labels) if labels else None for labels in lists(rows)]),
        lambda rows: pd.DataFrame(marks(rows), columns=NAMES),
        lambda rows: sparse.csr_array(marks(rows)),
        lambda rows: marks(rows).tolist(),
    ],
)
def test_several_labels_in_any_form(form):
    expected = mk.evaluate(ROWS, marks(ROWS), QUERIES, marks(QUERIES), task="multilabel", k=5)
    result = mk.evaluate(ROWS, form(ROWS), QUERIES, form(QUERIES), task="multilabel", k=5)
    np.testing.assert_array_equal(result.outcome.predictions, expected.outcome.predictions)
    np.testing.assert_array_equal(result.curve, expected.curve)
    assert result.model.classes.tolist() in (NAMES.tolist(), [0, 1, 2])


def test_a_label_that_only_test_rows_have_is_an_error_of_theirs():
    truth = [[*labels, "ant"] for labels in lists(QUERIES)]
    with pytest.warns(UserWarning, match=r"90 of 90 test rows .*\('ant'\)"):
        result = mk.evaluate(ROWS, lists(ROWS), QUERIES, truth, task="multilabel", k=5)
    assert result.test_accuracy == 0
    assert result.model.classes.tolist() == NAMES.tolist()


@pytest.mark.parametrize(("task", "form"), [("regression", numbers), ("multilabel", lists)])
def test_a_model_and_its_report(task, form, tmp_path):
    results = [
        mk.evaluate(ROWS, form(ROWS), QUERIES, form(QUERIES), task=task, cv=4, norm=norm) for norm in ("max", "none")
    ]
    model = results[1].model
    model.save(tmp_path / "model.npz")
    loaded = mk.load(tmp_path / "model.npz")
    assert (loaded.task, repr(loaded), loaded.classes.tolist()) == (task, repr(model), model.classes.tolist())
    np.testing.assert_array_equal(loaded.predict(QUERIES), results[1].outcome.predictions)
    summary = mk.Summary(results)
    assert "paired p" in summary.verdict
    assert json.loads(mk.report.to_json(summary))["results"][1]["test_score"] == results[1].test_score
    assert len(summary.charts) == 3


@pytest.mark.parametrize("values", [numbers(ROWS), numbers(ROWS).round(2).astype(str), load_diabetes().target[:150]])
def test_measured_numbers_without_a_task_get_a_warning(values):
    with pytest.warns(UserWarning, match='task="regression"'):
        mk.evaluate(ROWS, values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [np.arange(150) % 10 / 2, np.arange(150.0) // 2])
def test_classes_that_are_floats_get_none(values):
    assert mk.evaluate(ROWS, values).task == "classification"
    assert mk.evaluate(ROWS, numbers(ROWS), task="classification").task == "classification"


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (numbers(ROWS), {"task": "ranking"}, "choose from classification"),
        (["low"] * 150, {"task": "regression"}, "must hold numbers"),
        (np.r_[numbers(ROWS)[1:], np.nan], {"task": "regression"}, "no finite number at row 149"),
        (numbers(ROWS)[1:], {"task": "regression"}, "has 149 values"),
        (numbers(ROWS), {"task": "regression", "score": "macro-f1"}, "r2"),
        (numbers(ROWS), {"task": "regression", "retrieval": True}, "one class a row"),
        (2 * marks(ROWS), {"task": "multilabel"}, "only 0 and 1"),
        (0 * marks(ROWS), {"task": "multilabel"}, "no row of labels has a label"),
        (marks(ROWS), {}, 'task="multilabel"'),
    ],
)
def test_bad_targets(labels, options, message):
    with pytest.raises(ValueError, match=message):
        mk.evaluate(ROWS, labels, **options)


def noisy_numbers(random, rows):
    truth = random.normal(size=rows)
    return Outcome(truth, truth + 0.5 * random.laplace(size=rows)), Outcome(truth, 0.3 * truth)


def noisy_labels(random, rows):
    truth = random.random((rows, 30)) < 0.5 / np.arange(1, 31)
    return [Outcome(truth, truth ^ (random.random(truth.shape) < np.where(truth, miss, 0.01))) for miss in (0.3, 0.4)]


@pytest.mark.parametrize(
    ("draw", "score"),
    [*((noisy_numbers, s) for s in SCORES["regression"]), *((noisy_labels, s) for s in SCORES["multilabel"][:4])],
    ids=lambda value: getattr(value, "name", None),
)
@pytest.mark.slow
def test_intervals_cover(draw, score):
    random = np.random.default_rng(0)
    first, second = (score.value(outcome) for outcome in draw(random, 100_000))
    covered = []
    for _ in range(200):
        outcomes = draw(random, 150)
        alone, gain = score.estimate(outcomes[0]), paired(score, *outcomes).gain
        covered.append([alone.low <= first <= alone.high, gain.low <= score.sign * (second - first) <= gain.high])
    assert np.mean(covered, axis=0).min() >= 0.9


def test_targets_that_do_not_vary_have_no_r2():
    with pytest.warns(UserWarning, match="do not vary"):
        result = mk.evaluate([[0.0], [5.0]], [1.0, 9.0], [[1.0]], [3.0], task="regression", k=1)
    assert result.scores["mae"].value == 2
    with pytest.warns(UserWarning, match="do not vary"):
        mk.tune(np.arange(40.0)[:, None], np.ones(40), task="regression", metrics=["euclidean"], methods=[])
