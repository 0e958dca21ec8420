import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import chi2
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score, roc_curve

import metricknn as mk


def people(count, each, seed=0, width=6, spread=0.6):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(count * each) % count
    return rng.normal(size=(count, width))[labels] + spread * rng.normal(size=(len(labels), width)), labels


ROWS, LABELS = people(20, 6)
ALIKE = pdist(LABELS[:, None]) == 0


def agrees(found, distances, alike, fars=(0.01, 0.1, 0.37)):
    far, tar, _ = roc_curve(alike, -distances, drop_intermediate=False)
    assert found.roc.sizes == (alike.sum(), (~alike).sum())
    assert found.auc.value == pytest.approx(roc_auc_score(alike, -distances), abs=1e-11)
    assert found.average_precision.value == pytest.approx(average_precision_score(alike, -distances), abs=1e-11)
    assert found.eer.value == pytest.approx(np.interp(1, far + tar, far), abs=1e-11)
    for asked in fars:
        point = found.at_far(asked)
        accepted = distances <= point.threshold + 1e-12
        assert point.tar.value == pytest.approx(tar[far <= asked].max(), abs=1e-11)
        assert (accepted[alike].mean(), accepted[~alike].mean()) == pytest.approx((point.tar.value, point.far))
        assert point.far == pytest.approx(far[far <= asked].max())


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "mahalanobis", pytest.param("canberra", marks=pytest.mark.slow)]
)
def test_all_pairs_agree_with_scikit_learn(metric):
    agrees(mk.evaluate_pairs(ROWS, LABELS, metric=metric), pdist(ROWS, metric), ALIKE)


def test_ties_count_half_and_no_threshold_parts_them():
    agrees(mk.evaluate_pairs(ROWS.round(), LABELS), pdist(ROWS.round()), ALIKE)


def test_many_tiles_and_more_unlike_pairs_than_are_kept():
    rows, labels = people(150, 4)
    found = mk.evaluate_pairs(rows, labels)
    distances, alike = pdist(rows), pdist(labels[:, None]) == 0
    agrees(found, distances, alike, (1e-4, 0.3))
    precision, recall, _ = precision_recall_curve(alike, -distances)
    curve = found.curve
    assert len(curve["far"]) < len(distances) / 2
    for share in (0.1, 0.5, 1):
        assert curve["precision"][curve["tar"] >= share].max() == pytest.approx(precision[recall >= share].max())


@pytest.mark.parametrize("labels", [None, LABELS])
def test_stated_pairs_agree_with_scikit_learn(labels):
    pairs = np.random.default_rng(0).integers(120, size=(900, 2))
    alike = LABELS[pairs[:, 0]] == LABELS[pairs[:, 1]]
    found = mk.evaluate_pairs(ROWS, labels, pairs=pairs, similar=np.where(alike, 1, -1))
    agrees(found, np.linalg.norm(ROWS[pairs[:, 0]] - ROWS[pairs[:, 1]], axis=1), alike)


def test_alike_pairs_alone_are_set_against_every_other_pair_of_their_rows():
    chains = np.argsort(LABELS, kind="stable").reshape(20, 6)[:15]
    found = mk.evaluate_pairs(ROWS, pairs=np.c_[chains[:, :-1].ravel(), chains[:, 1:].ravel()])
    agrees(found, pdist(ROWS[LABELS < 15]), pdist(LABELS[LABELS < 15, None]) == 0)


def test_pairs_within_a_group_are_left_out():
    groups = np.arange(120) % 3
    across = pdist(groups[:, None]) > 0
    for given in ({"labels": LABELS}, {"pairs": np.c_[np.triu_indices(120, 1)], "similar": ALIKE}):
        agrees(mk.evaluate_pairs(ROWS, groups=groups, **given), pdist(ROWS)[across], ALIKE[across])


def test_sparse_rows_tables_and_other_names_for_the_classes():
    expected = mk.evaluate_pairs(ROWS, LABELS).eer
    assert mk.evaluate_pairs(sparse.csr_array(ROWS), (99 - LABELS).astype(str)).eer == pytest.approx(expected)
    table = pd.DataFrame(ROWS).add_prefix("x").assign(kind="a")
    assert mk.evaluate_pairs(table, LABELS, categorical=True).eer == pytest.approx(expected)


def test_a_model_brings_its_transforms_and_the_statistics_of_its_distance():
    known, _ = people(10, 5, seed=1)
    model = mk.Pipeline("zscore", "mahalanobis", k=1).fit(known, np.arange(50) % 2)
    distances = pdist(ROWS, "mahalanobis", VI=np.linalg.inv(np.cov(known.T)))
    assert mk.evaluate_pairs(ROWS, LABELS, projection=model).auc.value == pytest.approx(
        roc_auc_score(ALIKE, -distances)
    )
    with pytest.raises(ValueError, match="a model has its own distance"):
        mk.evaluate_pairs(ROWS, LABELS, projection=model, metric="cosine")


def test_rows_that_were_learned_from_never_judge():
    old = LABELS < 8
    projection = mk.learn(ROWS[old], LABELS[old], "whiten")
    with pytest.raises(ValueError, match="learned from 48 of the 48 rows"):
        mk.evaluate_pairs(ROWS[old], LABELS[old], projection=projection)
    for given in ({"labels": LABELS}, {"pairs": np.c_[np.triu_indices(120, 1)], "similar": ALIKE}):
        with pytest.warns(UserWarning, match="learned from 48 of the 120 rows"):
            found = mk.evaluate_pairs(ROWS, projection=projection, **given)
        agrees(found, pdist(projection.transform(ROWS[~old])), pdist(LABELS[~old, None]) == 0)


def test_a_baseline_on_the_rows_that_were_scored_can_be_compared_whatever_the_names():
    labels = np.where(np.arange(120) % 5, LABELS, 100 + np.arange(120))  # some identities have one row
    old = LABELS < 8
    with pytest.warns(UserWarning, match="left out"):
        found = mk.evaluate_pairs(ROWS, labels, projection=mk.learn(ROWS[old], LABELS[old], "whiten"))
    assert found.scored.tolist() == np.flatnonzero(~old).tolist()
    plain = mk.evaluate_pairs(ROWS[found.scored], 999 - labels[found.scored])
    assert found.against(plain).gain.value == pytest.approx(plain.eer.value - found.eer.value)


def test_more_rows_of_the_same_few_identities_leave_the_interval_wide():
    few, many = (mk.evaluate_pairs(*people(count, 600 // count, width=3)).eer for count in (6, 150))
    assert few.high - few.low > 3 * (many.high - many.low)


def test_a_perfect_score_is_only_as_sure_as_the_identities_with_alike_pairs_make_it():
    rows = np.r_[np.repeat(np.arange(10.0), 2), 20 + np.arange(200)][:, None]
    tar = mk.evaluate_pairs(rows, rows[:, 0].astype(int)).at_far(0.001).tar
    assert tar.value == tar.high == 1 and 0.6 < tar.low < 0.75


@pytest.mark.slow
def test_intervals_cover_the_scores_of_endless_identities():
    """An alike pair's squared distance is 2 * 0.36 times chi-squared, and an unlike one's 2 * 1.36 times."""
    grid = np.linspace(0, 100, 200_001)
    tar, far = chi2.cdf(grid / 0.72, 6), chi2.cdf(grid / 2.72, 6)
    truth = [np.sum(np.diff(far) * tar[1:]), np.interp(1, far + tar, far), np.interp(0.01, far, tar)]
    covered = []
    for seed in range(300):
        found = mk.evaluate_pairs(*people(30, 5, seed))
        estimates = found.auc, found.eer, found.at_far(0.01).tar
        covered.append([low <= true <= high for (_, low, high), true in zip(estimates, truth, strict=True)])
    assert (np.mean(covered, axis=0) > 0.91).all() and (np.mean(covered, axis=0) < 0.995).all()


@pytest.mark.filterwarnings("ignore:the two were scored on rows with different values")
def test_the_paired_test_tells_a_gain_from_noise():
    rng = np.random.default_rng(0)
    clean, noisy, other = (mk.evaluate_pairs(ROWS + size * rng.normal(size=ROWS.shape), LABELS) for size in (0, 1, 1))
    gain = clean.against(noisy)
    assert gain.finding == "better" and gain.gain.value == pytest.approx(noisy.eer.value - clean.eer.value)
    assert noisy.against(clean, "tar-at-0.01").finding == "worse" and other.against(noisy).finding == "within noise"
    with pytest.raises(ValueError, match="different pairs"):
        clean.against(mk.evaluate_pairs(ROWS, LABELS[::-1]))
    with pytest.raises(TypeError, match="against"):
        mk.compare(noisy, clean)


def test_evaluate_and_tune_choose_by_a_score_of_pairs():
    queries, truth = people(20, 6, seed=1)
    result = mk.evaluate(ROWS, LABELS, queries, truth, k=1, score="eer")
    assert f"test EER is {100 * mk.evaluate_pairs(queries, truth).eer.value:.2f}%" in result.verdict
    loud = ROWS * np.r_[1, 1, 1, 1, 1, 30]
    settings = {"metrics": ["euclidean"], "norms": ["none", "zscore"], "methods": [], "probe": False}
    tuning = mk.tune(loud, LABELS, score="eer", validate="classes", cv=2, **settings)
    assert tuning.winner.pipeline.norm == "zscore"


def test_the_record_is_strict_json_and_the_charts_draw():
    found = mk.evaluate_pairs(ROWS, LABELS)
    record = json.loads(mk.report.to_json(found))
    assert [point["asked"] for point in record["at_far"]] == [0.001, 0.01, 0.1]
    assert record["curve"]["tar"][-1] == 1 and len(found.plot().axes) == 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "give `labels` to score every pair"),
        ({"labels": LABELS, "similar": [1]}, "or `pairs` with any `similar`"),
        ({"labels": LABELS, "far": 1e-4}, "a FAR of 0.0001 takes 30,000 unlike pairs to measure, but there are 6,840"),
        ({"labels": LABELS, "far": 0}, "`far` must be above 0"),
        ({"labels": np.arange(120)}, "no two of the scored rows are alike"),
        ({"labels": np.zeros(120)}, "no pair is unlike"),
        ({"labels": LABELS, "groups": LABELS}, "no two of the scored rows are alike"),
        ({"pairs": [[0, 1], [1, 2]], "similar": [0, 0]}, "no two of the scored rows are alike"),
        ({"pairs": [[0, 1], [1, 2]], "similar": [1, 0], "groups": np.arange(120) > 0}, "no unlike pair is left"),
        ({"pairs": [[0, 120]]}, "names row 120"),
        ({"labels": LABELS % 2, "memory": "100kB"}, "so many alike pairs needs .* fewer rows of each class"),
    ],
)
def test_what_cannot_be_scored_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        mk.evaluate_pairs(ROWS, **given)


def strangers(seed):
    """Twenty new identities, of which some are much harder than others."""
    rng = np.random.default_rng(seed)
    labels = np.arange(240) // 12
    spreads = 0.4 * np.exp(0.5 * rng.normal(size=(20, 1)))
    return rng.normal(size=(20, 6))[labels] + spreads[labels] * rng.normal(size=(240, 6)), labels + 100


def on_strangers(seed, **settings):
    return mk.evaluate(ROWS, LABELS, *strangers(seed), validate="classes", k=1, k_max=1, copies=False, **settings)


def test_on_unseen_classes_a_score_of_pairs_counts_identities():
    plain, cosine = (on_strangers(0, score="eer", metric=metric) for metric in ("euclidean", "cosine"))
    alone, challenger = (mk.evaluate_pairs(*strangers(0), metric=metric) for metric in ("euclidean", "cosine"))
    assert "EER is {:.2f}% (95% interval {:.2f} to {:.2f})".format(*100 * np.array(alone.eer)) in plain.verdict
    assert mk.compare(plain, cosine).gain == pytest.approx(challenger.against(alone).gain)


def test_intervals_on_unseen_classes_hold_for_other_classes():
    results = [on_strangers(seed, retrieval=True) for seed in range(30)]
    for name in ("accuracy", "balanced-accuracy", "macro-f1", "map_at_r"):
        values, low, high = np.transpose([(result.scores | result.retrieval)[name] for result in results])
        assert np.mean((low <= values.mean()) & (values.mean() <= high)) >= 0.9, name
        assert np.mean(high - low) < 7 * values.std(), name


@pytest.mark.parametrize("k", [1, None])
def test_a_result_and_its_record_hold_the_score_of_pairs(k):
    queries, truth = people(20, 6, seed=1)
    result = mk.evaluate(ROWS, LABELS, queries, truth, k=k, score="eer")
    assert result.scores["eer"].value == pytest.approx(mk.evaluate_pairs(queries, truth).eer.value)
    assert result.record()["results"][0]["scores"]["eer"] == result.scores["eer"]._asdict()


def test_a_far_that_no_threshold_meets_is_reported():
    found = mk.evaluate_pairs(ROWS[:, :2] > 0, LABELS, metric="hamming", far=0.01)
    (point,) = json.loads(mk.report.to_json(found))["at_far"]
    assert point["threshold"] is None and point["tar"]["value"] == 0
    assert "as the nearest pairs are unlike" in found.verdict


@pytest.mark.parametrize("score", [mk.evaluate_pairs, mk.evaluate_retrieval])
def test_another_test_set_of_the_same_layout_is_not_compared_in_silence(score):
    first = score(ROWS, labels=LABELS)
    others, _ = people(20, 6, seed=1)
    with pytest.raises(ValueError, match="different rows"):
        score(others, labels=LABELS + 20).against(first)
    with pytest.warns(UserWarning, match="only if those are two embeddings of the same items"):
        score(others, labels=LABELS).against(first)
    with warnings.catch_warnings(action="error"):
        score(ROWS.copy(), labels=LABELS, metric="cosine").against(first)


def test_a_pair_of_two_labels_is_not_taken_to_be_alike():
    pairs = np.random.default_rng(0).integers(len(ROWS), size=(20, 2))
    with pytest.raises(ValueError, match=r"two labels.*`similar`"):
        mk.evaluate_pairs(ROWS, LABELS, pairs=pairs)
    assert mk.evaluate_pairs(ROWS, LABELS, pairs=pairs, similar=np.ones(20, bool)).auc.value > 0
