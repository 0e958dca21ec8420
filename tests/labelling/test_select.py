"""Which rows `select` chooses, and the spreading that guides it."""

import naive_labelling as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import metricknn as mk
from metricknn.labelling.graph import links_of, spread


def blobs(sizes, width=4):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rng = np.random.default_rng(0)
    return 12 * rng.normal(size=(len(sizes), width))[labels] + rng.normal(size=(len(labels), width)), labels


def test_labels_spread_as_the_series_says():
    rows = np.random.default_rng(0).normal(size=(80, 3))
    codes = np.r_[[0, 0, 0, 1, 2, 2], np.full(74, -1)]
    assert_allclose(spread(links_of(mk.nearest(rows, k=20).indices), codes), naive.spread(rows, codes), rtol=1e-4)


def test_the_picks_are_those_of_plain_greedy_facility_location():
    rows = np.random.default_rng(1).normal(size=(150, 3))
    assert mk.select(rows, 9, metric="euclidean").tolist() == naive.facilities(rows, 9, k=64)


@pytest.mark.parametrize("width", [4, 70])
def test_every_cluster_gets_a_label_however_small(width):
    rows, labels = blobs([150, 100, 30, 15, 15], width)
    assert set(labels[mk.select(rows, 6)]) == set(labels)


def test_a_sample_of_many_rows_is_seeded_and_covers_them():
    rows, labels = blobs([1500, 500, 300], 8)
    picks = mk.select(rows, 20)
    assert set(labels[picks]) == {0, 1, 2}
    assert picks.tolist() == mk.select(rows, 20).tolist() != mk.select(rows, 20, seed=1).tolist()


@pytest.mark.parametrize("unknown", [None, np.nan, "", pd.NA])
def test_the_next_picks_find_the_classes_that_have_no_label(unknown):
    rows, labels = blobs([100, 100, 25, 25])
    given = [f"class {label}" if row in (0, 1, 100, 101) else unknown for row, label in enumerate(labels)]
    assert set(labels[mk.select(rows, 2, labels=given)]) == {2, 3}


def test_the_next_picks_lie_between_the_classes():
    rows = np.random.default_rng(0).uniform(-1, 1, (400, 2)) * [2, 0.3]
    given = [None if abs(x) < 0.8 or row % 5 else bool(x > 0) for row, (x, _) in enumerate(rows)]
    assert np.abs(rows[mk.select(rows, 3, labels=given, norm="none"), 0]).max() < 0.7


def test_no_pick_is_a_copy_of_another_or_of_a_labelled_row():
    rows = np.tile(np.random.default_rng(0).normal(size=(12, 3)), (5, 1))
    given = [None] * 58 + ["a", "b"]
    assert sorted(mk.select(rows, 10, labels=given) % 12) == list(range(10))
    assert mk.select(np.ones((5, 2)), 1).tolist() == [0]
    with pytest.raises(ValueError, match="budget is 11, but only 10 distinct rows lack a label"):
        mk.select(rows, 11, labels=given)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 0}, "budget"),
        ({"budget": 2, "labels": ["a"]}, "1 values, but the features have 40 rows"),
        ({"budget": 2, "labels": [0, 1] + [-1] * 38}, "38 of the 40 labels are -1"),
        ({"budget": 2, "labels": np.eye(40)}, "one value for each row"),
    ],
)
def test_bad_input_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        mk.select(blobs([40])[0], **settings)
