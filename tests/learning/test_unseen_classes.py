import naive_learning as naive
import numpy as np
import pytest

import metricknn as mk
from metricknn.data.tasks import Classification
from metricknn.data.units import Units
from metricknn.learning.supervision.classes import Classes
from metricknn.learning.validation import CLASS_SCORES
from metricknn.search import Engine


def classes(count, telling, seed, noise=1.0):
    """Ten rows a class in 12 features. The means differ in the ``telling`` ones, and ``noise`` scales the spread."""
    rng = np.random.default_rng(seed)
    labels = np.arange(10 * count) % count
    means = np.zeros((count, 12))
    means[:, telling] = 3 * rng.normal(size=(count, len(telling)))
    return means[labels] + noise * rng.normal(size=(len(labels), 12)), labels


LOUD = np.repeat([1.0, 4.0], 6)
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0]


def test_map_at_r_agrees_with_a_loop():
    rows, labels = classes(5, range(2), 0)
    criterion = CLASS_SCORES["map-at-r"].validation(np.arange(50), 0, Classification.read(labels), Units(50), Engine())
    assert criterion.measure(rows).mean() == pytest.approx(naive.map_at_r(rows, labels))


@pytest.mark.parametrize("method", ["whiten", "cosine-nca"])
@pytest.mark.slow
def test_what_carries_over_to_new_classes_is_kept(method):
    (rows, labels), (new, truth) = (classes(40, range(6), seed, LOUD) for seed in (0, 1))
    projection = mk.learn(rows @ TURN, labels, method, validate="classes")
    held = projection.held_out
    assert len(set(labels[held])) == 10 and not set(labels[held]) & set(np.delete(labels, held))
    assert projection.notes[-1].startswith("Learning helped in validation: MAP@R among")
    assert naive.map_at_r(projection.transform(new @ TURN), truth) > naive.map_at_r(new, truth) + 0.2


@pytest.mark.parametrize("method", ["lda", "mmc", "whiten"])
@pytest.mark.slow
def test_what_does_not_carry_over_is_undone_but_for_a_rare_fluke(method):
    """Round classes leave nothing to learn but where the seen ones happen to lie."""
    runs = [
        mk.learn(*classes(6, range(12), seed, 3.0), method, norm="none", validate="classes", seed=seed)
        for seed in range(20)
    ]
    undone = [run for run in runs if run.notes[-1].endswith("So it was undone, and the metric is the plain one.")]
    assert len(undone) >= 19
    new, truth = classes(6, range(12), 20, 3.0)
    assert naive.map_at_r(undone[0].transform(new), truth) == naive.map_at_r(new, truth)


def test_an_undone_metric_keeps_the_width_that_was_asked_for():
    rows, labels = classes(6, range(12), 0, 3.0)
    projection = mk.learn(rows, labels, "mmc", dim=3, validate="classes")
    assert "undone" in projection.notes[-1] and projection.dim == 3


def test_groups_that_are_the_classes_hold_classes_out():
    rows, labels = classes(40, range(6), 0, LOUD)
    by_groups = mk.learn(rows, labels, "whiten", groups=labels)
    assert by_groups.notes == mk.learn(rows, labels, "whiten", validate="classes").notes
    held = mk.learn(rows, labels, "whiten", groups=labels // 2).held_out
    assert not set(labels[held] // 2) & set(np.delete(labels, held) // 2)


def test_a_copy_in_another_class_is_not_learned_from():
    labels = np.arange(80) % 8
    copies = np.r_[np.arange(72), np.roll(np.arange(8), 1)]
    kept, held = Classes(Units(80, None, copies), Classification.read(labels)).for_new_classes(None).hold_out(0.25, 0)
    assert len(held) == 20 and not set(copies[kept]) & set(copies[held])


def test_held_out_rows_can_choose_by_map_at_r():
    rows, labels = classes(40, range(6), 0, LOUD)
    note = mk.learn(rows, labels, "whiten", score="map-at-r").notes[-1]
    assert note.startswith("Learning helped in validation: MAP@R on 80 held-out training rows")


def test_too_few_classes_are_refused_if_asked_for_and_else_not_held_out():
    rows, labels = classes(3, range(6), 0)
    with pytest.raises(ValueError, match="at least 4 classes of two rows or more, but there are 3"):
        mk.learn(rows, labels, "whiten", validate="classes")
    assert mk.learn(rows, labels, "whiten", groups=labels).notes[-1].startswith("No rows were held out")


@pytest.mark.slow
def test_random_labels_seldom_seem_to_help():
    helped = 0
    for seed in range(120):
        random = np.random.default_rng(seed)
        rows, labels = random.normal(size=(300, 20)), random.integers(20, size=300)
        helped += "undone" not in mk.learn(rows, labels, "lda", validate="classes", seed=seed).notes[-1]
    assert helped <= 3
