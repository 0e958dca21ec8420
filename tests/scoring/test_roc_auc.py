from functools import partial

import naive_evaluation as naive
import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier

import metricknn as mk
from metricknn.scoring import paired
from metricknn.scoring.roc_auc import ROC_AUC

ROWS, LABELS, QUERIES, TRUTH = naive.split()


@pytest.mark.parametrize("vote", ["uniform", "distance"])
@pytest.mark.parametrize("classes", [2, 3])
def test_every_k_equals_scikit_learns(classes, vote):
    labels, truth = LABELS % classes, TRUTH % classes
    result = mk.evaluate(ROWS, labels, QUERIES, truth, score="roc-auc", vote=vote, k=9, k_max=20)
    for k in (1, 4, 9, 20):
        shares = KNeighborsClassifier(k, weights=vote).fit(ROWS, labels).predict_proba(QUERIES)
        expected = roc_auc_score(truth, shares[:, 1] if classes == 2 else shares, multi_class="ovr")
        assert result.curve[k - 1] == pytest.approx(expected, abs=1e-12)
    assert result.test_score == result.scores["roc-auc"].value == pytest.approx(result.curve[8])


def test_class_weights_count_as_in_the_models_shares():
    result = mk.evaluate(
        ROWS[5:], LABELS[5:], QUERIES, TRUTH, score="roc-auc", vote="distance", class_weight="balanced", k=9
    )
    assert result.test_score == pytest.approx(
        roc_auc_score(TRUTH, result.model.predict_proba(QUERIES), multi_class="ovr")
    )


def test_several_labels_get_the_mean_of_their_own():
    marks, truth = ROWS[:, :3] > 0.5, QUERIES[:, :3] > 0.5
    result = mk.evaluate(ROWS, marks, QUERIES, truth, task="multilabel", score="roc-auc", k=7)
    assert result.test_score == pytest.approx(roc_auc_score(truth, result.model.predict_proba(QUERIES)))


def test_tune_chooses_by_it():
    tuning = mk.tune(ROWS, LABELS % 2, QUERIES, TRUTH % 2, score="roc-auc", metrics=["cosine"], methods=["lda"], cv=2)
    assert tuning.winner.k > 1
    assert "ROC AUC" in tuning.verdict
    assert 0.5 < tuning.record()["probe"]["test_score"] <= 1


def test_its_intervals_cover():
    random = np.random.default_rng(0)

    def draw(rows):
        truth = (random.random(rows) < 0.2).astype(int)
        shared = random.normal(size=rows)
        values = (gap * truth + shared + 0.5 * random.normal(size=rows) for gap in (1.0, 1.3))
        return [mk.Outcome(truth, truth, measures={"roc-auc": np.c_[-one, one]}) for one in values]

    first, second = map(ROC_AUC.value, draw(200_000))
    samples = [draw(200) for _ in range(300)]
    alone = [ROC_AUC.estimate(one) for one, _ in samples]
    gains = [paired(ROC_AUC, *two).gain for two in samples]
    for truth, found in ((first, alone), (second - first, gains)):
        assert 0.91 < np.mean([low <= truth <= high for _, low, high in found]) < 0.99


def test_rows_of_one_class_have_no_auc():
    one = TRUTH[0] == TRUTH
    with pytest.raises(ValueError, match="needs two classes"):
        mk.evaluate(ROWS, LABELS, QUERIES[one], TRUTH[one], score="roc-auc", k=5)
    with pytest.raises(ValueError, match="needs two classes"):
        mk.evaluate(ROWS[:30], LABELS[:30], score="roc-auc", cv=LeaveOneOut())


@pytest.mark.parametrize("score", ["log-loss", "roc-auc"])
def test_after_tune_the_test_figure_is_that_of_the_models_own_probabilities(score):
    names = np.array(["owl", "elk", "fox"])
    settings = {"metrics": "euclidean", "norms": "none", "methods": (), "probe": False, "cv": 2, "k_max": 9}
    tuning = mk.tune(ROWS, names[LABELS], QUERIES, names[TRUTH], score=score, **settings)
    oracle = log_loss if score == "log-loss" else partial(roc_auc_score, multi_class="ovr")
    assert tuning.winner.test_score == pytest.approx(oracle(names[TRUTH], tuning.model.predict_proba(QUERIES)))
