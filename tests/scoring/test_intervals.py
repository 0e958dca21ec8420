import naive_evaluation as naive
import numpy as np
import pytest
from scipy import stats

import metricknn as mk
from metricknn import Outcome
from metricknn.report.comparisons import sentence
from metricknn.scoring import SCORES, paired
from metricknn.scoring.intervals import mean_interval

ACCURACY, BALANCED_ACCURACY, MACRO_F1 = SCORES["classification"][:3]


def outcome(hits, groups=None):
    return Outcome(np.zeros(len(hits), int), 1 - np.asarray(hits, int), groups)


def pair(both, wins, losses, neither):
    counts = [both, wins, losses, neither]
    return outcome(np.repeat([1, 0, 1, 0], counts)), outcome(np.repeat([1, 1, 0, 0], counts))


def draw(random, rows, slip=0.0):
    """Uneven classes, the rare ones harder, and two classifiers that mostly err together."""
    truth, luck = random.choice(4, rows, p=[0.6, 0.2, 0.1, 0.1]), random.random(rows)
    skill, wrong = np.array([0.9, 0.8, 0.6, 0.7])[truth], (truth + random.integers(1, 4, rows)) % 4
    second = np.where(random.random(rows) < 0.3, random.random(rows), luck)
    return [Outcome(truth, np.where(hit, truth, wrong)) for hit in (luck < skill, second < skill - slip)]


@pytest.mark.parametrize(("right", "rows"), [(0, 10), (10, 10), (1, 1), (7, 20), (2793, 3080)])
def test_accuracy_has_wilsons_interval(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert ACCURACY.estimate(outcome(np.arange(rows) < right)) == pytest.approx((right / rows, *expected))


@pytest.mark.parametrize(
    ("task", "score"), [(None, "r2"), (None, "micro-f1"), (None, "acuracy"), ("regression", "macro-f1")]
)
def test_a_score_of_another_task_is_refused(task, score):
    with pytest.raises(ValueError, match="unknown score"):
        mk.evaluate(*naive.split(), task=task, score=score)


@pytest.mark.parametrize(("wins", "losses"), [(12, 3), (3, 12), (5, 5), (1, 0), (140, 90)])
def test_mcnemar_is_the_exact_binomial_test(wins, losses):
    comparison = paired(ACCURACY, *pair(100, wins, losses, 10))
    assert (comparison.wins, comparison.losses) == (wins, losses)
    assert comparison.p_value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


def test_the_paired_interval_is_bonett_and_prices():
    gained, lost = 13 / 127, 4 / 127
    half = stats.norm.ppf(0.975) * np.sqrt((gained + lost - (gained - lost) ** 2) / 127)
    assert paired(ACCURACY, *pair(100, 12, 3, 10)).gain == pytest.approx((9 / 125, 9 / 127 - half, 9 / 127 + half))


@pytest.mark.parametrize(
    ("wins", "losses", "finding"),
    [(30, 5, "better"), (5, 30, "worse"), (12, 8, "within noise"), (5, 0, "within noise"), (0, 0, "within noise")],
)
def test_a_gain_within_noise_is_called_that(wins, losses, finding):
    comparison = paired(ACCURACY, *pair(500, wins, losses, 20))
    assert comparison.finding == finding
    assert finding in sentence(comparison, "A", "B")


@pytest.mark.parametrize("score", [ACCURACY, BALANCED_ACCURACY, MACRO_F1], ids=lambda score: score.name)
@pytest.mark.slow
def test_intervals_cover_the_truth_95_times_in_100(score):
    random = np.random.default_rng(0)
    first, second = (score.value(side) for side in draw(random, 400_000, 0.05))
    samples = [draw(random, 400, 0.05) for _ in range(600)]
    for truth, found in (
        (first, [score.estimate(one) for one, _ in samples]),
        (second - first, [paired(score, *two).gain for two in samples]),
    ):
        assert 0.92 < np.mean([low <= truth <= high for _, low, high in found]) < 0.98


def test_groups_restore_the_coverage_that_their_likeness_takes():
    random, groups = np.random.default_rng(0), np.arange(600) // 30
    samples = [random.random(600) < random.beta(2, 1, 20)[groups] for _ in range(400)]

    def coverage(intervals):
        return np.mean([low <= 2 / 3 <= high for _, low, high in intervals])

    assert coverage(ACCURACY.estimate(outcome(hits)) for hits in samples) < 0.7
    assert 0.92 < coverage(ACCURACY.estimate(outcome(hits, groups)) for hits in samples) < 0.99
    assert (
        0.92
        < coverage(paired(ACCURACY, outcome(hits * 0, groups), outcome(hits, groups)).gain for hits in samples)
        < 0.99
    )


def test_the_mean_of_groups_has_students_interval():
    values = np.random.default_rng(0).normal(size=10)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values)[1:] == pytest.approx(tuple(expected))


def test_one_test_row_in_each_class_still_leaves_doubt():
    truth = np.arange(20)
    worse, better = Outcome(truth, np.r_[1, truth[1:]]), Outcome(truth, truth)
    assert paired(BALANCED_ACCURACY, worse, better).finding == "within noise"
    assert BALANCED_ACCURACY.estimate(worse).low < 0.8


def test_results_are_compared_on_the_same_rows_only():
    rows, labels, queries, truth = data = naive.split()
    first, second = mk.evaluate(*data, k=1), mk.evaluate(*data, k=15)
    assert mk.compare(first, second).gain.value == pytest.approx(second.test_accuracy - first.test_accuracy)
    with pytest.raises(ValueError, match="different rows"):
        mk.compare(first, mk.evaluate(rows, labels, queries[1:], truth[1:], k=1))
    with pytest.raises(ValueError, match="no predictions"):
        mk.compare(first, mk.evaluate(*data))


def test_a_grid_prefers_what_validated_best_not_what_tested_best():
    rows, labels, queries, truth = naive.split()
    rows[:, 2:] *= 30  # raw distances fail on the references, yet the test labels are raw k-NN's own answers
    queries[:, 2:] *= 30
    truth = mk.evaluate(rows, labels, queries, truth, cv="loo").outcome.predictions
    raw, scaled = (mk.evaluate(rows, labels, queries, truth, cv="loo", norm=norm) for norm in ("none", "zscore"))
    assert raw.test_accuracy > scaled.test_accuracy
    assert mk.Summary([raw, scaled]).best is scaled
