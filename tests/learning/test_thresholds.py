"""The threshold that is learned from pairs, on identities that were not learned from."""

import re

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import metricknn as mk

TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(24, 24)))[0]


def people(count, each, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(count * each) % count
    noise = np.repeat([0.5, 2.5], 12) * rng.normal(size=(len(labels), 24))
    return (rng.normal(size=(count, 24))[labels] + noise) @ TURN, labels


def accepted(projection, rows, labels):
    """Whether each pair of the rows is within the threshold, and whether it is alike."""
    return pdist(projection.transform(rows)) <= projection.threshold, pdist(labels[:, None]) == 0


def products(seed):
    """Twins in families, as products are: a row's near misses are its cousins."""
    rng = np.random.default_rng(seed)
    labels = np.arange(600) // 2
    families, own = 4 * rng.normal(size=(30, 12)), rng.normal(size=(300, 12))
    return families[labels // 10] + own[labels] + 0.55 * rng.normal(size=(600, 12)), labels


def test_alike_pairs_alone_give_a_threshold_against_near_misses():
    """Against random pairs the threshold would take in whole families, for an F1 near 0.2."""
    scores = []
    for seed in range(8):
        rows, labels = products(seed)
        projection = mk.learn(rows[:400], method="rca", pairs=np.arange(400).reshape(-1, 2), seed=seed)
        said, alike = accepted(projection, rows[400:], labels[400:])
        scores.append(2 * np.sum(said & alike) / (said.sum() + alike.sum()))
    assert np.mean(scores) > 0.65


def test_the_auc_is_against_as_many_near_misses_as_there_are_alike_pairs():
    rows, labels = people(100, 2, 0)
    projection = mk.learn(rows, method="rca", pairs=np.c_[0:100, 100:200])
    lengths = pdist(projection.transform(rows[projection.held_out]))
    alike = pdist(labels[projection.held_out, None]) == 0
    misses = np.sort(lengths[~alike])[: alike.sum()]
    assert projection.auc == pytest.approx(np.mean(lengths[alike, None] < misses))


@pytest.mark.parametrize("kind", ["pairs", "pairs and labels", "triplets", "labels"])
def test_whole_identities_are_held_out_and_the_false_accepts_hold_for_new_ones(kind):
    rows, labels = people(80, 8, 0)
    anchors = np.arange(640)
    triplets = np.c_[anchors, np.roll(anchors, 80), np.roll(anchors, 1)]
    pairs = {"pairs": np.r_[triplets[:, :2], triplets[:, ::2]], "similar": np.arange(1280) < 640}
    given = {
        "pairs": pairs,
        "pairs and labels": {"pairs": np.c_[0:320, 320:640], "labels": labels},
        "triplets": {"triplets": triplets},
        "labels": {"labels": labels, "score": "eer"},
    }
    projection = mk.learn(rows, method="rca", validate="classes", **given[kind])
    held = projection.held_out
    assert len(held) == 160 and not set(labels[held]) & set(np.delete(labels, held))
    assert projection.notes[-1].startswith("Learning helped in validation")
    promised = float(re.search(r"([\d.]+)% of the others", projection.notes[-2])[1]) / 100
    said, alike = accepted(projection, *people(200, 4, 1))
    assert said[~alike].mean() < 2 * promised < 0.04 and said[alike].mean() > 0.6


@pytest.mark.slow
def test_pairs_of_round_identities_seldom_seem_to_help_new_ones():
    helped = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows = np.tile(rng.normal(size=(20, 12)), (6, 1)) + rng.normal(size=(120, 12))
        found = mk.learn(rows, method="rca", pairs=np.c_[0:100, 20:120], norm="none", validate="classes", seed=seed)
        helped += "undone" not in found.notes[-1]
    assert helped <= 2
