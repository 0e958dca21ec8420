import pickle
from dataclasses import replace
from pathlib import Path

import naive
import naive_confidence
import numpy as np
import projections
import pytest
from naive_confidence import Blobs, calibration_error
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk
from metricknn.scoring.probabilities import Softmax

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAMES = np.array(["owl", "elk", "fox", "bat"])
WORLD = Blobs()
X, y = WORLD.draw(600)
Q, truth = WORLD.draw(3000)


def fit(rows=X, labels=y, k=5, **pipeline):
    return mk.Pipeline(k=k, **pipeline).fit(rows, labels)


def of_truth(table, labels=truth):
    return table[np.arange(len(labels)), labels]


def loss(probabilities, labels=truth):
    return -np.log(of_truth(probabilities, labels).clip(1e-15)).mean()


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert_array_equal(one, other)


@pytest.fixture(scope="module")
def model():
    return fit().calibrate()


def test_probabilities_are_the_documented_formula():
    model = fit(labels=NAMES[y]).calibrate()
    seen = model.assess(Q[:40])
    calibration = model.calibration
    table = naive.distances(X, Q[:40])
    expected = naive_confidence.probabilities(
        table, NAMES[y], sorted(NAMES), calibration.depth, **vars(calibration.softmax)
    )
    assert_allclose(seen.probabilities, expected, rtol=1e-9)
    assert_array_equal(seen.labels, model.classes[expected.argmax(axis=1)])
    assert_array_equal(seen.confidence, seen.probabilities.max(axis=1))
    others = naive.without_own_group(naive.distances(X, X))
    longest_lead = 2 * np.subtract(*np.percentile(others.min(axis=1), [75, 25]))
    own, asked = (naive_confidence.novelty(each, y, longest_lead) for each in (others, table))
    assert_allclose(seen.familiarity, [(np.sum(own >= value) + 1) / 601 for value in asked], atol=0.01)


def test_probabilities_come_close_to_the_true_ones(model):
    seen = model.assess(Q)
    assert loss(seen.probabilities) < loss(WORLD.posterior(Q)) + 0.05 < loss(model.predict_proba(Q))
    assert calibration_error(seen.confidence, seen.labels == truth) < 0.03


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_the_features_does_not_matter(model, unit):
    scaled = fit(X * unit).calibrate().assess(Q[:200] * unit)
    assert_allclose(scaled.probabilities, model.assess(Q[:200]).probabilities, atol=1e-3)


def test_five_rows_a_class_beat_vote_shares_and_are_not_all_sure():
    for seed in range(5):
        world = Blobs(classes=8, gap=1.5, seed=seed)
        labels = np.arange(40) % 8
        model = fit(world.rows(labels), labels, k=3).calibrate()
        queries, answers = world.draw(500)
        seen = model.assess(queries, coverage=0.9)
        assert loss(seen.probabilities, answers) < loss(model.predict_proba(queries), answers) / 2
        assert seen.confidence.max() < 0.999
        assert abs(seen.confidence.mean() - np.mean(seen.labels == answers)) < 0.2


@pytest.mark.parametrize(("fresh", "scored"), [(24, 24), (150, 100)])
@pytest.mark.slow
def test_fresh_rows_give_the_coverage_even_when_unlike_the_references(fresh, scored):
    """Split conformal sets cover at least 1 - a, and less than 1 - a + 1 / (n + 1), in the mean over calibrations."""
    world = Blobs(seed=1)
    base = fit(*world.draw(80))
    covered = []
    strangers = []
    for _ in range(60):
        queries, answers = world.draw(150, noise=1.4)
        seen = base.calibrate(*world.draw(fresh, noise=1.4)).assess(queries, coverage=0.8)
        covered.append(of_truth(seen.sets, answers).mean())
        strangers.append(np.mean(seen.familiarity <= 0.2))
    error = 3 * np.std(covered) / np.sqrt(60)
    assert 0.8 - error < np.mean(covered) < 0.8 + 1 / (scored + 1) + error
    assert np.mean(strangers) == pytest.approx(0.2, abs=error)


def test_rows_that_set_the_threshold_take_no_part_in_the_fit(model):
    fresh = model.calibrate(Q[:300], truth[:300]).calibration
    assert (len(fresh.conformity), fresh.source) == (200, "300 fresh rows")
    few = [model.calibrate(Q[at : at + 50], truth[at : at + 50]).calibration for at in (0, 50)]
    assert few[0].softmax == few[1].softmax


def test_fresh_rows_with_noisy_labels_lower_the_confidence(model):
    noisy = np.where(np.arange(3000) % 2, truth, np.random.default_rng(0).integers(4, size=3000))
    seen = model.calibrate(Q[:1500], noisy[:1500]).assess(Q[1500:])
    assert seen.confidence.mean() == pytest.approx(np.mean(seen.labels == noisy[1500:]), abs=0.05)


def test_leave_one_out_covers_and_higher_coverage_gives_larger_sets(model):
    sets = {coverage: model.assess(Q, coverage=coverage).sets for coverage in (0.5, 0.9, 0.98)}
    for coverage, members in sets.items():
        # A set holds the likeliest label, so it covers at least as often as that is right.
        least = max(coverage, np.mean(model.assess(Q).labels == truth))
        assert of_truth(members).mean() == pytest.approx(least, abs=3 * np.sqrt(coverage * (1 - coverage) / 500))
    assert (sets[0.5] <= sets[0.9]).all() and (sets[0.9] <= sets[0.98]).all()


def test_familiarity_is_uniform_on_like_rows_and_low_on_strangers(model):
    assert np.mean(model.assess(Q).familiarity < 0.05) == pytest.approx(0.05, abs=0.025)
    assert np.mean(model.assess(Q[:200] + 5).familiarity < 0.05) > 0.95


def test_a_stranger_beside_an_isolated_class_is_still_a_stranger():
    labels = np.arange(120) % 4
    rows = X[:120] - WORLD.centres[y[:120]] + np.array([0, 10, 20, 1000])[labels, None]
    assert fit(rows, labels).calibrate().assess([1005.0] * 4).familiarity[0] < 0.01


def test_too_few_rows_for_the_coverage_are_named_and_give_full_sets(model):
    enough = model.calibrate(Q[:19], truth[:19])
    assert not enough.assess(Q[100:200], coverage=0.95).sets.all()
    with pytest.warns(UserWarning, match="19 calibrating rows are too few .* at least 150 fresh") as caught:
        assert enough.assess(Q[100:200], coverage=0.99).sets.all()
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="at least 15,000 fresh"):
        enough.assess(Q[100:102], coverage=0.9999)
    model.calibrate(Q[:150], truth[:150]).assess(Q[200:210], coverage=0.99)


@pytest.mark.parametrize("coverage", [0, 1, 95, -0.1, np.nan, "0.9", True])
def test_a_coverage_is_a_share(model, coverage):
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.assess(Q[:2], coverage=coverage)


def overfitted(held):
    """Many features of noise, and a metric that separates the rows it was learned from perfectly."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, 320))
    labels = rng.integers(2, size=900)
    matrix = np.linalg.lstsq(rows[100:400], labels[100:400])[0][None]
    learned = projections.learned(matrix, rows[100 - held : 400], held)
    order = rng.permutation(np.arange(100 - held, 400))
    return fit(rows[order], labels[order], transforms=learned), rows[400:], labels[400:]


def test_a_learned_model_is_calibrated_only_on_rows_held_out_of_learning():
    model, queries, answers = overfitted(held=100)
    calibrated = model.calibrate()
    assert calibrated.calibration.source == "100 references held out of learning"
    seen = calibrated.assess(queries, coverage=0.9)
    assert seen.confidence.mean() < 0.65
    assert of_truth(seen.sets, answers).mean() > 0.8


def test_a_learned_model_without_such_rows_asks_for_fresh_ones():
    model, queries, answers = overfitted(held=0)
    with pytest.raises(ValueError, match=r"learned by lda.* calibrate on fresh labelled rows"):
        model.calibrate()
    with pytest.raises(ValueError, match="give at least 3"):
        model.calibrate(queries[:2], answers[:2])
    assert model.calibrate(queries[:90], answers[:90]).assess(queries[90:]).confidence.mean() < 0.65


def test_added_rows_calibrate_a_learned_model_at_the_rate_of_its_held_out_rows():
    model, queries, _ = overfitted(held=100)
    grown = model.add(queries[:40], [2] * 40)
    assert grown.calibrate().calibration.source.startswith("110 references")
    assert grown.remove(range(400, 420)).calibrate().calibration.source.startswith("105 references")


def test_copies_and_groups_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(100, 4)), 3, axis=0)
    labels = np.repeat(rng.integers(2, size=100), 3)
    assert fit(rows, labels).calibrate().assess(Q[:300]).confidence.mean() < 0.7
    jittered = fit(rows + 1e-3 * rng.normal(size=rows.shape), labels)
    assert jittered.calibrate().assess(Q[:300]).confidence.mean() > 0.8
    assert jittered.calibrate(groups=np.arange(300) // 3).assess(Q[:300]).confidence.mean() < 0.7


def test_a_discrete_table_is_calibrated_on_its_repeats():
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(1200, 2))
    labels = rows.sum(axis=1) % 2 ^ (rng.random(1200) < 0.2)
    for model in (fit(rows[:800], labels[:800]).calibrate(), fit(rows[:800], labels[:800]).calibrate(rows, labels)):
        seen = model.assess(rows[800:])
        assert seen.confidence.mean() == pytest.approx(0.8, abs=0.05)
        assert seen.familiarity.min() == 1


def test_training_rows_are_not_fresh(model):
    with pytest.raises(ValueError, match="the model's own references"):
        model.calibrate(X[::-1], y[::-1])
    with pytest.warns(UserWarning, match="30 rows are copies of references"):
        assert model.calibrate(np.r_[X[:30], Q[:60]], np.r_[y[:30], truth[:60]]).calibration.source == "60 fresh rows"


def test_fresh_rows_of_unknown_classes(model):
    with pytest.warns(UserWarning, match="10 rows are of classes that the model lacks"):
        assert model.calibrate(Q[:60], [9] * 10 + truth[10:60].tolist()).calibration.source == "50 fresh rows"
    with pytest.raises(ValueError, match="none of the labels"):
        model.calibrate(Q[:60], NAMES[truth[:60]])
    with pytest.raises(ValueError, match="go together"):
        model.calibrate(Q[:60])


@pytest.mark.parametrize(
    ("rows", "labels", "cause"), [(X[:1], [0], "all one row"), (X[:4], range(4), "another of its own class")]
)
def test_references_that_cannot_judge_each_other(rows, labels, cause):
    model = fit(rows, list(labels), k=1)
    with pytest.raises(ValueError, match=f"{cause}.*; calibrate on fresh"):
        model.calibrate()
    assert_allclose(model.calibrate(Q[:60], np.zeros(60, int)).assess(Q[60:70]).probabilities.sum(axis=1), 1)


def test_an_uncalibrated_model_says_how_to_become_calibrated():
    with pytest.raises(ValueError, match=r"not calibrated.*model\.calibrate\(\)"):
        fit().assess(Q)
    old = mk.load(Path(__file__).parent / "stored" / "model-v1.npz")
    with pytest.raises(ValueError, match=r"not calibrated.*model\.calibrate\(rows, labels\) on fresh rows$"):
        old.assess(old.references)
    with pytest.raises(ValueError, match="fresh labelled rows"):
        old.calibrate()


def test_renaming_the_classes_changes_nothing(model):
    renamed = fit(labels=3 - y).calibrate().assess(Q[:200])
    seen = model.assess(Q[:200])
    assert_same(seen, (3 - renamed.labels, renamed[1], renamed[2][:, ::-1], renamed[3][:, ::-1], *renamed[4:]))


def test_a_tie_goes_to_the_first_neighbour_and_to_the_largest_probability(model):
    even = replace(fit([[-1.0], [1.0]], ["z", "a"], k=1), calibration=model.calibration)
    seen = even.assess([0.0])
    assert seen.labels.tolist() == ["z"] == even.classes[seen.probabilities.argmax(axis=1)].tolist()


def test_batches_and_shards_do_not_matter(model):
    seen = model.assess(Q[:30])
    assert_same(seen[:5], map(np.concatenate, zip(*(model.assess(row)[:5] for row in Q[:30]), strict=True)))
    assert_same(seen, model.assess(Q[:30], memory="60kB"))
    assert_array_equal(fit().calibrate(memory="60kB").calibration.conformity, model.calibration.conformity)


def test_one_search_gives_the_vote_too(model):
    ((run, seen),) = model.stream_assessed(Q[:50], coverage=None)
    assert_array_equal(run.shares, model.predict_proba(Q[:50]))
    assert_array_equal(run.neighbors.indices, model.nearest(Q[:50]).indices)
    assert_array_equal(seen.sets, seen.labels[:, None] == model.classes)
    assert_array_equal(seen.neighbors.indices, run.neighbors.indices)


def test_negative_distances_calibrate():
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    seen = fit(unit, metric="inner-product").calibrate().assess(Q / np.linalg.norm(Q, axis=1, keepdims=True))
    assert calibration_error(seen.confidence, seen.labels == truth) < 0.04


def test_a_calibration_is_stored_and_not_fitted_again(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model.npz")
    monkeypatch.delattr(Softmax, "fit")
    for again in (mk.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_same(again.assess(Q[:100]), model.assess(Q[:100]))


def test_a_damaged_calibration_is_refused(model):
    calibration = model.calibration
    for changes in ({"novelty": calibration.novelty[::-1]}, {"conformity": np.empty(0)}, {"depth": 0}):
        with pytest.raises(ValueError, match="calibration"):
            replace(calibration, **changes)
    with pytest.raises(ValueError, match="outside its range"):
        replace(calibration.softmax, temperature=0.0)
