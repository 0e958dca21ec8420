import naive_auditing
import naive_evaluation as naive
import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import metricknn as mk

ROWS, LABELS = naive.blobs(300, features=12, gap=4)


def jittered(rows, noise=1e-4):
    return rows + noise * np.random.default_rng(1).normal(size=rows.shape)


def test_suspicion_is_the_formula():
    rows, labels = naive.blobs(90, features=8)
    assert mk.audit(rows, labels).suspicion == pytest.approx(naive_auditing.suspicion(rows, labels))
    without_kernel = mk.audit(rows, labels, metric="chebyshev")
    assert without_kernel.suspicion == pytest.approx(naive_auditing.suspicion(rows, labels, has_kernel=False))


def test_labels_flipped_to_the_nearest_other_class_are_found():
    random = np.random.default_rng(0)
    truth = random.integers(8, size=800)
    rows = random.normal(size=(8, 6))[truth] * 2 + random.normal(size=(800, 6))
    distances = np.linalg.norm(rows[:40, None] - rows, axis=2)
    distances[truth[:40, None] == truth] = np.inf
    labels = np.r_[truth[distances.argmin(axis=1)], truth[40:]]
    assert average_precision_score(labels != truth, mk.audit(rows, labels).suspicion) > 0.85


def test_flipped_labels_come_first_with_their_true_label():
    flipped = np.arange(300) % 20 == 0
    names = np.array(["cat", "dog", "eel"])
    found = mk.audit(ROWS, names[(LABELS + flipped) % 3])
    assert average_precision_score(flipped, found.suspicion) > 0.95
    assert (found.suggested == names[LABELS]).mean() > 0.99
    assert flipped[found.suspects].all()
    assert len(found.suspects) >= 12
    assert (np.diff(found.suspicion[found.ranking]) <= 0).all()


def test_units_and_names_change_nothing():
    found = mk.audit(ROWS, LABELS)
    other = mk.audit(ROWS * 2.0**-80, np.array(["z", "b", "a"])[LABELS])
    assert other.suspicion == pytest.approx(found.suspicion)
    assert other.suggested_codes.tolist() == found.suggested_codes.tolist()


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_copies_do_not_vouch_for_a_wrong_label(noise):
    rows = np.r_[ROWS, jittered(ROWS[[0] * 4], noise)]
    labels = np.r_[1, LABELS[1:], [1] * 4]
    assert sorted(mk.audit(rows, labels).suspects) == [0, 300, 301, 302, 303]


def test_a_group_does_not_vouch_for_itself():
    rows = np.r_[ROWS, jittered(ROWS[[0] * 30], 0.1)]
    labels = np.r_[1, LABELS[1:], [1] * 30]
    assert mk.audit(rows, labels).suspicion[300:].max() < 0.5
    assert mk.audit(rows, labels, groups=np.r_[:300, [0] * 30]).suspicion[300:].min() > 0.8


def test_small_tight_classes_are_not_suspect():
    assert len(mk.audit(jittered(np.repeat(ROWS[:20], 5, axis=0), 0.01), np.repeat(np.arange(20), 5)).suspects) == 0


def test_a_discrete_tables_copies_are_its_evidence():
    rows = np.random.default_rng(0).integers(2, size=(200, 2))
    labels = rows[:, 0] ^ rows[:, 1]
    labels[7] ^= 1
    assert mk.audit(rows, labels).suspects.tolist() == [7]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_duplicates_come_once_with_clashing_labels_first(metric):
    rows = np.r_[ROWS, ROWS[[5]], jittered(ROWS[[9, 20, 20]]), jittered(ROWS[[30]], 1e-2)]
    found = mk.audit(rows, np.r_[LABELS, LABELS[[5, 9, 20, 20]], 2], metric=metric)
    assert found.duplicates[:2].tolist() == [[30, 304], [5, 300]]
    assert sorted(found.duplicates[2:].tolist()) == [[9, 301], [20, 302], [20, 303], [302, 303]]
    assert found.clashing.tolist() == [True] + [False] * 5
    assert found.duplicate_distances[1] == 0


def test_a_set_that_is_all_copies():
    found = mk.audit(jittered(np.repeat(ROWS[:100], 3, axis=0)), np.repeat(LABELS[:100], 3))
    assert len(found.duplicates) == 300
    assert (found.duplicates[:, 0] // 3 == found.duplicates[:, 1] // 3).all()


@pytest.mark.parametrize("features", [1, 2, 3, 30])
def test_chance_makes_no_copies_in_any_dimension(features):
    random = np.random.default_rng(features)
    rows = random.normal(size=(2000, features))
    found = mk.audit(rows[:1500], np.arange(1500) % 2, rows[1500:], np.arange(500) % 2)
    assert found.duplicates.shape == found.leaks.shape == (0, 2)


def test_leaks_and_the_accuracy_without_them():
    rows, labels, queries, truth = naive.split(300, features=12, gap=1)
    leaky = np.r_[queries, jittered(rows[10:50]), rows[:1]]
    found = mk.audit(rows, labels, leaky, np.r_[truth, labels[10:50], labels[0]], k=1)
    assert found.leaks[0].tolist() == [160, 0]
    assert sorted(found.leaks[1:].tolist()) == [[120 + row, 10 + row] for row in range(40)]
    right = np.sum(naive.predictions(naive.ranked(rows, queries), labels, 1)[0] == truth)
    assert found.accuracy_without_leaks.value == pytest.approx(right / 120)
    assert found.accuracy.value == pytest.approx((right + 41) / 161)


def test_every_test_row_leaks():
    found = mk.audit(ROWS, LABELS, jittered(ROWS), LABELS)
    assert found.accuracy_without_leaks is None
    assert found.verdict.endswith("Leaks: 300 of 300 test rows.")


@pytest.mark.parametrize("k", [1, 3, 5, 9])
@pytest.mark.parametrize("mode", ["test rows", "leave-one-out", "groups"])
def test_values_are_shapleys_by_the_definition(mode, k):
    random = np.random.default_rng(k)
    rows = random.integers(3, size=(10, 2)).astype(float)  # with ties and copies
    labels = random.integers(2, size=10)
    if mode == "test rows":
        found = mk.audit(rows[:7], labels[:7], rows[7:], labels[7:], k=k)
        expected = [naive_auditing.shapley(rows[:7], labels[:7], rows[at], labels[at], k) for at in (7, 8, 9)]
    else:
        groups = np.arange(7) if mode == "leave-one-out" else np.array([0, 0, 0, 1, 2, 2, 3])
        found = mk.audit(rows[:7], labels[:7], k=k, groups=groups if mode == "groups" else None)
        others = [np.flatnonzero(groups != group) for group in groups]
        expected = [naive_auditing.shapley(rows[:7], labels, rows[at], labels[at], k, others[at]) for at in range(7)]
    assert not found.has_values
    assert found.values == pytest.approx(np.mean(expected, axis=0), abs=1e-12)


def test_rows_on_disk_under_a_memory_bound_give_the_same(tmp_path):
    rows, labels, queries, truth = naive.split(2500, features=16)
    rows[1400] = rows[3]
    queries[900] = rows[1499]
    np.save(tmp_path / "rows.npy", rows)
    whole = mk.audit(rows, labels, queries, truth)
    bounded = mk.audit(np.load(tmp_path / "rows.npy", mmap_mode="r"), labels, queries, truth, memory="4MB")
    assert bounded.suspicion.tolist() == whole.suspicion.tolist()
    assert (bounded.duplicates.tolist(), bounded.leaks.tolist()) == ([[3, 1400]], [[900, 1499]])
    assert bounded.values == pytest.approx(whole.values, abs=1e-6)
    shares = np.mean(labels[np.array(naive.ranked(rows, queries))[:, :5]] == truth[:, None])
    assert bounded.values.sum() == pytest.approx(shares)


@pytest.mark.parametrize("rows", [[[0.0], [1.0]], [[1.0]] * 5, [[0.0], [0.0], [3.0]]])
def test_tiny_and_constant_sets(rows):
    found = mk.audit(rows, ["a"] * len(rows), rows[:1], ["a"])
    assert not found.suspicion.any()
    assert found.leaks[0].tolist() == [0, 0]
    assert found.values.sum() == pytest.approx(min(len(rows), 5) / 5)


def test_what_cannot_be_audited():
    with pytest.raises(ValueError, match="needs two rows"):
        mk.audit(ROWS[:1], LABELS[:1])
    with pytest.raises(ValueError, match="k must"):
        mk.audit(ROWS, LABELS, k=0)
    with pytest.warns(UserWarning, match="no copies or leaks can be found under inner-product"):
        verdict = mk.audit(ROWS, LABELS, ROWS[:5], LABELS[:5], metric="inner-product").verdict
    assert verdict.endswith("). Copies and leaks cannot be found under inner-product.")
    with pytest.warns(UserWarning, match="only classes can be checked"):
        mk.audit(ROWS, ROWS[:, 0])
    with pytest.warns(UserWarning, match="hides their mistakes"):
        mk.audit(ROWS, LABELS, projection=mk.learn(ROWS, LABELS, "lda"))


@pytest.mark.parametrize(("step", "message"), [(0.37, "look like measurements"), (100, "300 of the 300 rows have")])
def test_labels_that_are_no_classes_get_a_warning(step, message):
    with pytest.warns(UserWarning, match=message):
        mk.audit(ROWS, step * np.arange(300))


def test_the_verdict_doubts_the_suspects_of_a_class_that_neighbours_cannot_tell():
    random = np.random.default_rng(0)
    labels = np.where(random.random(600) < 0.05, "rare", "usual")
    found = mk.audit(random.normal(size=(600, 8)) + 0.5 * (labels == "rare")[:, None], labels)
    assert f"{len(found.suspects)} of those may only be hard rows" in found.verdict and "(rare)" in found.verdict
    flipped = np.r_[LABELS[LABELS[0] != LABELS][0], LABELS[1:]]
    assert "hard rows" not in mk.audit(ROWS, flipped).verdict


def test_a_column_that_decides_the_distance_gets_a_warning():
    with pytest.warns(UserWarning, match="column 1 of the features makes up"):
        mk.audit(ROWS * np.r_[1000, np.ones(11)], LABELS)
