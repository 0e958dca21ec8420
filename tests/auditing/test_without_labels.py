"""Copies, outliers and the rows to keep, where there are no labels."""

import numpy as np
import pytest

import metricknn as mk


def test_clusters_of_any_size_and_outliers_are_found():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 70))
    rows[100:130] = rows[7] + rng.normal(0, 1e-3, (30, 70))
    rows[200:215] = rows[3]
    rows[250] = rows[260] + 1e-3
    rows[[40, 41]] *= [[2], [3]]
    found = mk.audit(rows)
    assert [rows.tolist() for rows in found.clusters] == [[7, *range(100, 130)], [3, *range(200, 215)], [250, 260]]
    assert found.outliers.tolist() == [41, 40]
    assert set(range(300)) - set(found.keep) == {*range(100, 130), *range(200, 215), 260}
    assert "49 rows in 3 clusters. Outliers: 2. Rows to keep: 254 of 300" in found.verdict
    assert found.record()["clusters"][2] == [250, 260]
    assert mk.audit(rows, np.arange(300) % 2).outliers.tolist() == [41, 40]


@pytest.mark.parametrize("width", [2, 10, 70])
def test_clean_rows_are_all_kept_and_seldom_called_outliers(width):
    found = mk.audit(np.random.default_rng(1).normal(size=(500, width)))
    assert (found.clusters, len(found.keep)) == ([], 500)
    assert len(found.outliers) < 0.02 * 500


def test_rows_that_are_equal_by_chance_are_kept():
    found = mk.audit(np.random.default_rng(0).integers(0, 3, (300, 3)))
    assert len(found.keep) == 300
    assert "chance" in found.verdict


def test_rows_of_one_group_are_no_copies():
    rows = np.random.default_rng(0).normal(size=(40, 5))[np.r_[0:40, 0, 1]]
    assert [rows.tolist() for rows in mk.audit(rows, groups=np.r_[0:40, 0, 50]).clusters] == [[1, 41]]


def test_test_rows_need_labels():
    with pytest.raises(ValueError, match="only beside labelled rows"):
        mk.audit(np.eye(5), queries=np.eye(5))


@pytest.mark.parametrize("blank", [None, np.nan, ""])
def test_rows_without_a_label_are_passed_over_and_keep_their_numbers(blank):
    codes = np.arange(120) % 2
    rows = np.random.default_rng(0).normal(size=(120, 8)) + 5 * codes[:, None]
    rows[100] = rows[50]
    labels = np.array(["a", "b"], object)[codes]
    labels[[41, 100]] = "a", "b"
    labels[:30] = blank
    found = mk.audit(rows, labels, rows[[70]], ["a"])
    alone = mk.audit(rows[30:], labels[30:], rows[[70]], ["a"])
    assert sorted(found.suspects) == [41, 100]
    assert found.suggested[[0, 41, 100]].tolist() == [None, "b", "a"]
    assert (found.duplicates.tolist(), found.clashing.tolist()) == ([[50, 100]], [True])
    assert found.leaks.tolist() == [[0, 70]]
    assert set(range(120)) - set(found.keep) == {100}
    np.testing.assert_array_equal(found.neighbors.indices[30:], alone.neighbors.indices + 30)
    np.testing.assert_array_equal(found.values, np.r_[np.full(30, np.nan), alone.values])
    assert found.verdict.endswith("not checked: 30.")
    assert found.record()["ids"][0] == "30"
    assert found.sections
