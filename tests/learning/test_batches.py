from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from metricknn.data.tasks import Classification
from metricknn.data.units import Units
from metricknn.learning.batches import paired_batches, random_batches
from metricknn.learning.supervision.classes import Classes
from metricknn.learning.targets import target_batches
from metricknn.learning.validation import Validation
from metricknn.progress import silent
from metricknn.search import Engine

SIZES = {
    "thousands of pairs": [2] * 4000,
    "one giant": [5000, 40, 40, 3, 2],
    "mostly single rows": [1] * 3000 + [2] * 100,
    "long tail": [2000 // rank + 1 for rank in range(1, 1500)],
}


def classes(codes, groups=None):
    return Classes(Units(len(codes), groups), Classification(codes, np.arange(codes.max() + 1)))


def codes_of(sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))


@pytest.mark.parametrize("draw", [paired_batches, lambda codes, *rest: random_batches(len(codes), *rest)])
@pytest.mark.parametrize("seed", range(5))
def test_an_epoch_covers_every_row_in_full_batches_without_repeats(draw, seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(rng.integers(2, 60), size=rng.integers(20, 200))
    size = rng.integers(4, len(codes) + 1)
    batches = draw(codes, size, rng)
    assert batches.shape == (-(-len(codes) // size), size)
    assert set(batches.ravel()) == set(range(len(codes)))
    assert all(len(set(batch)) == size for batch in batches)


@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_every_batch_holds_positive_and_negative_pairs(sizes):
    codes = codes_of(sizes)
    shared = np.bincount(codes)[codes] > 1
    for batch in paired_batches(codes, 500, np.random.default_rng(1)):
        counts = np.bincount(codes[batch])
        assert np.count_nonzero(counts) > 1
        assert counts[counts > 1].sum() >= max(2, shared[batch].sum() - 4)  # a cut parts at most a run at each end


def test_epochs_pair_different_rows():
    codes, rng = codes_of([50] * 20), np.random.default_rng(0)
    assert len(np.intersect1d(paired_batches(codes, 100, rng)[0], paired_batches(codes, 100, rng)[0])) < 30


@pytest.mark.parametrize("held", [0, 60])
def test_soft_accuracy_agrees_with_a_loop_and_leaves_a_rows_group_and_the_held_out_rows_out(held):
    rng = np.random.default_rng(0)
    rows, codes, groups = rng.normal(size=(300, 3)).astype(np.float32), rng.integers(4, size=300), np.arange(300) // 3
    sample = classes(codes, groups).validation(np.arange(held), 300, Engine(), rng)
    expected = []
    for row in sample.rows[: held or None]:
        order = ((rows - rows[row]) ** 2).sum(axis=1).argsort()
        ranked = [other for other in order if groups[other] != groups[row] and other >= held]
        votes = np.bincount(codes[ranked[:15]], 1 / np.arange(3, 18), minlength=4) ** 3
        expected.append(votes[codes[row]] / (votes[codes[row]] + np.delete(votes, codes[row]).max()))
    np.testing.assert_allclose(sample.measure(rows[sample.rows]), expected, atol=1e-9)


@pytest.mark.parametrize("held", [0, 1000])
def test_a_sample_of_a_large_set_gives_queries_a_row_of_their_class(held):
    codes = np.tile(np.arange(20_000), 3)
    sample = classes(codes).validation(np.arange(held), 10_000, Engine(), np.random.default_rng(0))
    assert len(set(sample.rows)) == len(sample.rows) == 10_000
    assert np.bincount(codes[sample.rows])[codes[sample.rows[: held or 5000]]].min() > 1


def test_a_gain_within_noise_is_not_clearly_better():
    noise = np.resize([0.5, -0.5], 100)
    clearly_better = Validation(np.arange(100), "score", None).clearly_better
    assert clearly_better(noise + 0.11, np.zeros(100))
    assert not clearly_better(noise + 0.09, np.zeros(100))
    assert not clearly_better(noise, noise)
    in_groups = Validation(np.arange(100), "score", None, units=np.arange(100) % 10)
    assert not in_groups.clearly_better(noise + 0.11, np.zeros(100))


def test_lmnns_targets_are_the_nearest_of_the_whole_set_and_impostors_count_once():
    rng = np.random.default_rng(0)
    codes = codes_of([100, 100, 3, 1])
    rows = rng.normal(size=(len(codes), 3))
    data = SimpleNamespace(rows=rows, supervision=classes(codes), engine=Engine(), rng=rng, progress=silent)
    anchors = set()
    for batch, (positives, negatives) in islice(target_batches(data, 48, 3), 34):
        for place in np.flatnonzero(positives.any(axis=1)):
            anchor = batch[place]
            ranked = ((rows - rows[anchor]) ** 2).sum(axis=1).argsort()[1:]
            assert sorted(batch[positives[place]]) == sorted(ranked[codes[ranked] == codes[anchor]][:3])
            assert sorted(batch[negatives[place]]) == sorted(set(batch[codes[batch] != codes[anchor]]))
            anchors.add(anchor)
    assert len(anchors) == 203
