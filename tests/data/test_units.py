import numpy as np
import pytest

from metricknn.data.units import Units


def hold_out(codes, share, seed=0, groups=None, copies=None):
    return Units(len(codes), groups, copies).hold_out(codes, share, seed)


def fold_numbers(codes, folds, seed=0, groups=None, copies=None):
    return Units(len(codes), groups, copies).fold_numbers(codes, folds, seed)


def uneven(seed):
    random = np.random.default_rng(seed)
    codes = random.permutation(np.repeat(np.arange(8), random.integers(1, 60, 8)))
    return codes, random.integers(0, 40, len(codes)), random.uniform(0.1, 0.6)


@pytest.mark.parametrize("seed", range(20))
def test_each_class_gives_its_share_and_keeps_a_row(seed):
    codes, _, share = uneven(seed)
    kept, held = hold_out(codes, share, seed=seed)
    assert sorted([*kept, *held]) == list(range(len(codes)))
    assert len(held) == round(share * len(codes))
    assert set(codes[kept]) == set(codes)
    assert np.abs(np.bincount(codes[held], minlength=8) - share * np.bincount(codes)).max() < 1


@pytest.mark.parametrize("seed", range(20))
def test_folds_are_even_in_size_and_in_each_class(seed):
    codes, _, _ = uneven(seed)
    folds = fold_numbers(codes, 5, seed=seed)
    for rows in (folds, *(folds[codes == code] for code in range(8))):
        assert np.ptp(np.bincount(rows, minlength=5)) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_and_parts_near_their_shares(seed):
    codes, groups, share = uneven(seed)
    kept, held = hold_out(codes, share, seed=seed, groups=groups)
    assert set(groups[kept]).isdisjoint(groups[held])
    assert abs(len(held) / len(codes) - share) < 0.08
    folds = fold_numbers(codes, 4, seed=seed, groups=groups)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.abs(np.bincount(folds) / len(codes) - 0.25).max() < 0.08


def test_groups_of_one_class_each_are_stratified():
    groups = np.arange(200) // 5
    codes = groups % 4
    assert np.bincount(codes[hold_out(codes, 0.3, groups=groups)[1]]).tolist() == [15] * 4


def test_no_part_is_empty_with_as_many_groups_as_parts():
    codes = np.repeat([0, 1, 2], [50, 2, 1])
    assert sorted(set(fold_numbers(codes, 3, groups=codes))) == [0, 1, 2]
    assert all(map(len, hold_out(codes, 0.05, groups=codes)))


@pytest.mark.parametrize("grouped", [False, True])
def test_the_seed_alone_decides(grouped):
    codes, groups, _ = uneven(0)
    first, again, other = (hold_out(codes, 0.4, seed=seed, groups=groups if grouped else None)[1] for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_impossible_requests():
    codes = np.array([0, 0, 1, 1])
    with pytest.raises(ValueError, match="between 0 and 1"):
        hold_out(codes, 1)
    with pytest.raises(ValueError, match="4 rows cannot fill 5 folds"):
        fold_numbers(codes, 5)
    with pytest.raises(ValueError, match="only 2 groups"):
        fold_numbers(codes, 3, groups=codes)
    with pytest.raises(ValueError, match="seed must be at least 0"):
        fold_numbers(codes, 2, seed=-1)
