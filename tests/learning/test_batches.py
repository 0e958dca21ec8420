import numpy as np
import pytest

from metricknn.learning.batches import paired_batches, random_batches
from metricknn.learning.judge import Judge, clearly_better

SIZES = {
    "thousands of pairs": [2] * 4000,
    "one giant": [5000, 40, 40, 3, 2],
    "mostly single rows": [1] * 3000 + [2] * 100,
    "long tail": [2000 // rank + 1 for rank in range(1, 1500)],
}


def codes_of(sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))


@pytest.mark.parametrize("draw", [paired_batches, random_batches])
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


def test_judge_agrees_with_a_loop_and_leaves_a_rows_group_out():
    rng = np.random.default_rng(0)
    rows, codes, groups = rng.normal(size=(300, 3)).astype(np.float32), rng.integers(4, size=300), np.arange(300) // 3
    judge = Judge.sample(np.arange(300), codes, groups, 3, rng)
    expected = []
    for row in judge.rows:
        ranked = [other for other in ((rows - rows[row]) ** 2).sum(axis=1).argsort() if groups[other] != groups[row]]
        votes = np.bincount(codes[ranked[:15]], 1 / np.arange(3, 18), minlength=4) ** 3
        expected.append(votes[codes[row]] / (votes[codes[row]] + np.delete(votes, codes[row]).max()))
    np.testing.assert_allclose(judge.scores(rows[judge.rows]), expected, atol=1e-9)


def test_a_sample_of_a_large_set_gives_each_query_a_row_of_its_class():
    codes = codes_of([3] * 20_000)
    judge = Judge.sample(np.arange(1000), codes, np.arange(len(codes)), 8, np.random.default_rng(0))
    assert len(set(judge.rows)) == len(judge.rows) == 10_000
    assert np.bincount(judge.codes)[judge.codes[: judge.queries]].min() > 1


def test_a_gain_within_noise_is_not_clearly_better():
    noise = np.resize([0.5, -0.5], 100)
    assert clearly_better(noise + 0.11, np.zeros(100))
    assert not clearly_better(noise + 0.09, np.zeros(100))
    assert not clearly_better(noise, noise)
