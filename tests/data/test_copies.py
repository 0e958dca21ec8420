import itertools

import numpy as np
import pytest

import metricknn as mk
from metricknn.data.copies import are_discrete, copy_groups, fingerprints
from metricknn.data.units import Units


def test_a_fingerprint_follows_the_values_alone():
    rows = np.random.default_rng(0).integers(0, 100, (50, 7))
    expected = fingerprints(rows)
    for dtype in ("u1", ">i2", "f2", "f4", "f8"):
        assert np.array_equal(fingerprints(np.asfortranarray(rows.astype(dtype)[::-1])), expected[::-1])
    assert fingerprints(np.array([[-0.0, 1]])) == fingerprints(np.array([[False, True]]))


def test_fingerprints_never_change_since_model_files_hold_them():
    assert fingerprints(np.array([[1.5, -2, 0], [0, 0, 1e-300]])).tolist() == [
        13596006453976541644,
        7664092860984433054,
    ]


@pytest.mark.parametrize("values", [(-1.0, 1.0), (0.0, 1.0), (1.0, 2.0), (1.0, np.nextafter(1, 2))])
def test_rows_that_differ_in_one_bit_of_each_value_do_not_collide(values):
    rows = np.array(list(itertools.product(values, repeat=16)))
    assert len(np.unique(fingerprints(rows))) == len(rows)


def test_copies_point_to_their_first_row():
    rows = np.zeros((6, 100))
    rows[:, 1] = [5, 6, 5, 7, 6, 5]  # a column that the quick pass skips
    assert copy_groups(rows).tolist() == [0, 1, 0, 3, 1, 0]
    assert copy_groups(rows[[0, 1, 3]]) is None
    assert copy_groups(np.eye(3)) is None


@pytest.mark.parametrize("grouped", [False, True])
def test_copies_stay_together(grouped):
    random = np.random.default_rng(0)
    _, firsts, kinds = np.unique(random.integers(0, 3000, 300), return_index=True, return_inverse=True)
    copies = firsts[kinds]
    codes = random.integers(0, 3, 300)
    groups = np.arange(300) // 3 if grouped else None
    folds = Units(len(codes), groups, copies).fold_numbers(codes, 4)
    kept, held = Units(len(codes), groups, copies).hold_out(codes, 0.3)
    for units in (copies, groups) if grouped else (copies,):
        assert len(set(zip(units, folds, strict=True))) == len(set(units))
        assert set(units[kept]).isdisjoint(units[held])
    assert np.abs(np.bincount(folds) - 75).max() < 12
    assert abs(len(held) - 90) < 12


def test_copies_that_cannot_fill_the_folds_are_split():
    codes = np.arange(20) % 2
    assert np.array_equal(
        Units(len(codes), None, codes).fold_numbers(codes, 5), Units(len(codes)).fold_numbers(codes, 5)
    )
    groups = np.arange(20) // 4
    assert np.array_equal(
        Units(len(codes), groups, codes).fold_numbers(codes, 5), Units(len(codes), groups).fold_numbers(codes, 5)
    )


GRID = np.random.default_rng(0).integers(4, size=(900, 3))
BITS = np.unpackbits(GRID.astype(np.uint8)[..., None], axis=2)[..., -2:].reshape(900, 6)


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        (np.c_[GRID, 2 * GRID[:, 0], GRID[:, 1] + 1], "euclidean"),
        (np.c_[GRID, 2 * GRID, GRID > 1, np.eye(4)[GRID[:, 0]]], "euclidean"),
        (np.packbits(np.c_[BITS, 1 - BITS, BITS, BITS], axis=1), "packed-hamming"),
    ],
)
def test_fresh_rows_of_a_discrete_table_with_redundant_columns_calibrate(rows, metric):
    model = mk.Pipeline(metric=metric, k=5).fit(rows[:600], GRID[:600, 0])
    assert model.calibrate(rows[600:], GRID[600:, 0]).calibration.source == "300 fresh rows"


@pytest.mark.parametrize("count", [20, 100, 1000])
def test_rows_that_were_copied_are_not_discrete(count):
    random = np.random.default_rng(count)
    wide = random.normal(size=(count, 64))
    flagged = np.c_[np.tile(wide, (2, 1)), np.arange(2 * count) < count]
    pixels = random.integers(256, size=(count, 16), dtype=np.uint8)
    for distinct in (wide, wide > 0, wide > 1, flagged, pixels, np.c_[wide[:, :2], wide[:, :2] > 0]):
        rows = np.tile(distinct, (3, 1))
        assert not are_discrete(rows, copy_groups(rows))


@pytest.mark.slow
def test_a_long_table_is_discrete_although_its_first_rows_seldom_repeat():
    rows = np.random.default_rng(0).random((300_000, 20)) < 0.4
    assert are_discrete(rows, copy_groups(rows))
