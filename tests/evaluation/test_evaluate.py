import warnings

import naive_evaluation as naive
import numpy as np
import projections
import pytest
from sklearn import metrics

import metricknn as mk
from metricknn.data.units import Units

ORACLES = {
    "accuracy": metrics.accuracy_score,
    "balanced-accuracy": metrics.balanced_accuracy_score,
    "macro-f1": lambda truth, given: metrics.f1_score(truth, given, average="macro"),
}
ROWS, LABELS, QUERIES, TRUTH = DATA = naive.split()


def curve(lists, labels, truth, k_max):
    return (naive.predictions(lists, labels, k_max) == truth).mean(axis=1)


def test_every_k_comes_from_one_search(monkeypatch):
    calls, reduce = [], mk.Index.reduce
    monkeypatch.setattr(mk.Index, "reduce", lambda *args, **options: calls.append(1) or reduce(*args, **options))
    result = mk.evaluate(*DATA, k_max=120)
    np.testing.assert_array_equal(result.accuracy, curve(naive.ranked(ROWS, QUERIES), LABELS, TRUTH, 120))
    assert (len(calls), result.k, result.test_accuracy) == (1, None, None)


def test_normalisation_and_pca_take_their_statistics_from_the_references():
    mean, deviation = ROWS.mean(axis=0), ROWS.std(axis=0)
    axes = np.linalg.svd((ROWS - mean) / deviation, full_matrices=False)[2][:3]
    moved = QUERIES + 0.5
    lists = naive.ranked(*((rows - mean) / deviation @ axes.T for rows in (ROWS, moved)))
    result = mk.evaluate(ROWS, LABELS, moved, TRUTH, norm="zscore", pca=3, k_max=20)
    np.testing.assert_array_equal(result.accuracy, curve(lists, LABELS, TRUTH, 20))
    assert result.name == "euclidean, norm zscore, PCA 3"


@pytest.mark.parametrize("groups", [None, np.arange(120) // 6])
@pytest.mark.parametrize("cv", ["loo", 4])
def test_k_is_the_best_in_validation_whatever_the_test_labels(cv, groups):
    apart = groups if cv == "loo" else Units(len(LABELS), groups).fold_numbers(LABELS, cv, 3)
    expected = curve(naive.ranked(ROWS, groups=apart), LABELS, LABELS, 30)
    for truth in (TRUTH, TRUTH[::-1]):
        result = mk.evaluate(ROWS, LABELS, QUERIES, truth, cv=cv, groups=groups, seed=3, k_max=30)
        np.testing.assert_array_equal(result.validation.curve, expected)
        assert result.k == expected.argmax() + 1
        assert result.test_accuracy == result.accuracy[result.k - 1]


def test_groups_stop_near_copies_from_validating_each_other():
    random = np.random.default_rng(0)
    rows, labels = np.repeat(random.normal(size=(60, 4)), 3, axis=0), np.repeat(random.integers(0, 2, 60), 3)
    rows += 1e-6 * random.normal(size=rows.shape)
    assert mk.evaluate(rows, labels).accuracy[0] == 1
    assert mk.evaluate(rows, labels, groups=[f"patient {row // 3}" for row in range(180)]).accuracy[0] < 0.7


@pytest.mark.parametrize("groups", [None, np.arange(600) // 2])
def test_copies_never_validate_each_other(groups):
    random = np.random.default_rng(0)
    rows, labels = np.tile(random.normal(size=(200, 6)), (3, 1)), np.tile(random.integers(0, 2, 200), 3)
    assert mk.evaluate(rows, labels, groups=groups).accuracy.max() < 0.65
    for cv in ("loo", 5):
        result = mk.evaluate(rows, labels, QUERIES, TRUTH % 2, cv=cv, groups=groups)
        assert result.validation.curve.max() < 0.65
        assert "copies kept together" in result.validation.name
    assert mk.tune(rows, labels, groups=groups, methods=["lda"], probe=False).leaderboard[0].validation < 0.65


def test_few_distinct_rows_are_scored_with_a_warning_unless_the_table_is_discrete():
    with warnings.catch_warnings(action="error"):
        assert mk.evaluate(np.tile(np.eye(3), (40, 1)), LABELS).accuracy[0] == 1
    with pytest.warns(UserWarning, match="only 3 distinct"):
        mk.evaluate(np.tile(np.random.default_rng(0).normal(size=(3, 8)), (40, 1)), LABELS, cv=5)


def test_held_out_rows_are_known_by_content():
    projection = mk.learn(ROWS, LABELS, "lda")
    expected = mk.evaluate(*DATA, projection=projection, cv="loo", k_max=20).validation
    order = np.random.default_rng(0).permutation(120)
    shuffled = mk.evaluate(ROWS[order], LABELS[order], QUERIES, TRUTH, projection=projection, cv="loo", k_max=20)
    assert shuffled.validation.name == expected.name
    np.testing.assert_array_equal(shuffled.validation.curve, expected.curve)
    far = np.r_[QUERIES + 1000, ROWS], np.r_[TRUTH, LABELS]
    longer = mk.evaluate(*far, QUERIES, TRUTH, projection=projection, cv="loo", k_max=20)
    np.testing.assert_array_equal(longer.validation.curve, expected.curve)
    kept = np.setdiff1d(np.arange(120), projection.held_out)
    without = mk.evaluate(ROWS[kept], LABELS[kept], QUERIES, TRUTH, projection=projection, cv="loo")
    assert "before learning" in without.validation.name


def test_a_pipeline_scores_as_its_keywords_do():
    pipeline = mk.Pipeline(["zscore", mk.PCA(3)], "manhattan", "distance", k=7)
    result = mk.evaluate(*DATA, pipeline=pipeline)
    same = mk.evaluate(*DATA, norm="zscore", pca=3, metric="manhattan", vote="distance", k=7)
    assert result.pipeline == same.pipeline == pipeline
    fitted = pipeline.fit(ROWS, LABELS)
    np.testing.assert_array_equal(result.model.predict_proba(QUERIES), fitted.predict_proba(QUERIES))
    with pytest.raises(ValueError, match="not as keywords too"):
        mk.evaluate(*DATA, pipeline=pipeline, norm="l2")


def test_rows_that_chose_k_give_no_headline():
    result = mk.evaluate(ROWS, LABELS, cv="loo")
    np.testing.assert_array_equal(result.accuracy, curve(naive.ranked(ROWS), LABELS, LABELS, 100))
    assert (result.k, result.test_accuracy) == (result.accuracy.argmax() + 1, None)
    assert mk.evaluate(ROWS, LABELS, k=7).test_accuracy == result.accuracy[6]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("score", ORACLES)
def test_scores_match_scikit_learn_with_uneven_and_absent_classes(score):
    labels, truth = np.where(np.arange(120) % 7 == 0, 3, LABELS), np.where(np.arange(80) % 9 == 0, 8, TRUTH)
    result = mk.evaluate(ROWS, labels, QUERIES, truth, cv="loo", score=score, k_max=12)
    given = naive.predictions(naive.ranked(ROWS, QUERIES), labels, 12)
    inner = [ORACLES[score](labels, row) for row in naive.predictions(naive.ranked(ROWS), labels, 12)]
    np.testing.assert_allclose(result.curve, [ORACLES[score](truth, row) for row in given])
    np.testing.assert_allclose(result.validation.curve, inner)
    assert result.k == np.argmax(inner) + 1
    assert result.scores[score].value == pytest.approx(result.curve[result.k - 1])
    report = metrics.classification_report(truth, given[result.k - 1], output_dict=True, zero_division=0)
    for row in result.per_class:
        expected = [report[row["label"]][name] for name in ("support", "recall", "precision", "f1-score")]
        assert [row[name] for name in ("rows", "recall", "precision", "f1")] == pytest.approx(expected)


def test_top5_matches_scikit_learn():
    from sklearn.neighbors import KNeighborsClassifier

    rows, labels, queries, truth = naive.split(classes=10)
    shares = KNeighborsClassifier(60, weights="distance").fit(rows, labels).predict_proba(queries)
    top5 = mk.evaluate(rows, labels, queries, truth, k=60, vote="distance").top5
    assert top5.value == pytest.approx(metrics.top_k_accuracy_score(truth, shares, k=5))
    assert top5.low < top5.value < top5.high < 1


def test_the_headline_is_exact_beyond_exact_ranks():
    references, queries = (ROWS + 1000).astype(np.float32), (QUERIES + 1000).astype(np.float32)
    result = mk.evaluate(references, LABELS, queries, TRUTH, k=110, exact_ranks=1)
    expected = naive.predictions(naive.ranked(references.astype(float), queries.astype(float)), LABELS, 110)[-1]
    np.testing.assert_array_equal(result.outcome.predictions, expected)
    assert len(result.accuracy) == 110


def test_the_default_k_max_shrinks():
    assert len(mk.evaluate(ROWS[:9], LABELS[:9], QUERIES, TRUTH, cv="loo").accuracy) == 9
    assert len(mk.evaluate(ROWS[:9], LABELS[:9]).accuracy) == 8


def test_class_names_do_not_matter():
    names = np.array(["owl", "elk", "fox"])
    plain, named = mk.evaluate(*DATA, cv=5), mk.evaluate(ROWS, names[LABELS], QUERIES, names[TRUTH], cv=5)
    np.testing.assert_array_equal(plain.validation.curve, named.validation.curve)
    np.testing.assert_array_equal(named.model.predict(QUERIES), names[plain.outcome.predictions])


def test_rows_on_disk_give_the_same_curve(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    result = mk.evaluate(np.load(tmp_path / "rows.npy", mmap_mode="r"), *DATA[1:], norm="l2", cv=3, memory="200MB")
    np.testing.assert_array_equal(result.accuracy, mk.evaluate(*DATA, norm="l2").accuracy)


def test_a_learned_metric_is_validated_only_on_rows_that_it_did_not_see():
    projection = mk.learn(ROWS, LABELS, "lda")
    held, rows = projection.held_out, projection.transform(ROWS)
    kept = np.setdiff1d(np.arange(120), held)
    result = mk.evaluate(*DATA, projection=projection, cv="loo", k_max=20)
    expected = curve(naive.ranked(rows[kept], rows[held]), LABELS[kept], LABELS[held], 20)
    np.testing.assert_array_equal(result.validation.curve, expected)
    seen_all = mk.learn(ROWS, LABELS, "lda", norm="none", holdout=0)
    assert mk.evaluate(*DATA, projection=seen_all, cv="loo").k == mk.evaluate(*DATA, cv="loo").k
    with pytest.warns(UserWarning, match="cannot judge it"):
        alone = mk.evaluate(ROWS, LABELS, projection=projection, k=3, k_max=20)
    np.testing.assert_array_equal(alone.accuracy, expected)
    assert alone.test_accuracy is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k_max": 121}, "k_max is 121, but there are only 120 references; lower `k_max`"),
        ({"k": 121}, "lower `k`"),
        ({"k": 9, "k_max": 5}, "raise `k_max`"),
        ({"k": 0}, "at least 1"),
        ({"cv": "five"}, "cv must be"),
        ({"cv": 1}, "at least 2"),
        ({"score": "auc"}, "choose from accuracy"),
        ({"groups": [0] * 120, "cv": "loo"}, "all rows are in one group"),
        ({"groups": [0, 1]}, "groups has 2 values"),
        ({"projection": projections.fitted(np.eye(6)), "norm": "l2"}, "its own normalisation"),
        ({"projection": projections.fitted(np.eye(5))}, "takes 5 features"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        mk.evaluate(*DATA, **options)


def test_queries_need_labels():
    with pytest.raises(ValueError, match="go together"):
        mk.evaluate(ROWS, LABELS, QUERIES)


def test_clean_data_raises_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert mk.evaluate(*DATA, cv=5).k


@pytest.mark.parametrize("features", [6, 100])
def test_copies_are_counted_but_near_copies_are_not(features):
    rows, labels, queries, truth = naive.split(features=features)
    rows = rows.astype(np.float32)
    rows[0, 0] = 0.0
    queries[[4, 9, 11]] = rows[:3]
    queries[4, 0], queries[11, 1] = -0.0, 7
    with pytest.warns(UserWarning, match=r"2 of 80 test rows are exact copies .* test row 4,"):
        mk.evaluate(rows, labels, queries, truth, k=1)


def test_absent_and_small_classes_are_named():
    with pytest.warns(UserWarning, match=r"1 of 80 test rows are in classes absent .*\('7'\)"):
        assert mk.evaluate(ROWS, LABELS, QUERIES, [7, *TRUTH[1:]]).accuracy.max() < 1
    with pytest.warns(UserWarning, match=r"fewer than 5 training rows are too small to fold \('9'\)"):
        mk.evaluate(ROWS, [9, 9, *LABELS[2:]], QUERIES, TRUTH, cv=5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("queries", "groups"), [(QUERIES, None), (None, None), (None, np.arange(120) // 5)])
def test_retrieval_scores_match_the_slow_version(queries, groups):
    labels, truth = np.r_[5, np.minimum(LABELS[1:], 1)], None if queries is None else TRUTH
    result = mk.evaluate(ROWS, labels, queries, truth, groups=groups, retrieval=True, exact_ranks=120)
    expected = naive.retrieval(naive.ranked(ROWS, queries, groups), labels, labels if truth is None else truth)
    np.testing.assert_allclose([found.value for found in result.retrieval.values()], expected)
    assert all(found.low < found.value < found.high for found in result.retrieval.values())


def test_retrieval_scores_match_pytorch_metric_learning():
    torch = pytest.importorskip("torch")
    calculator = pytest.importorskip("pytorch_metric_learning.utils.accuracy_calculator")
    from pytorch_metric_learning.distances import LpDistance
    from pytorch_metric_learning.utils.inference import CustomKNN

    names = ("precision_at_1", "r_precision", "mean_average_precision_at_r")
    peer = calculator.AccuracyCalculator(names, knn_func=CustomKNN(LpDistance(normalize_embeddings=False)))
    expected = peer.get_accuracy(*map(torch.tensor, (QUERIES, TRUTH, ROWS, LABELS)))
    found = mk.evaluate(*DATA, retrieval=True).retrieval.values()
    np.testing.assert_allclose([score.value for score in found], [expected[name] for name in names], rtol=1e-6)
