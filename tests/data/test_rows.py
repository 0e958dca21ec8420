import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from metricknn.data import rows
from metricknn.data.memory import format_size, parse_size, require_memory
from metricknn.data.rows import Mapped, Selected, blocks, read
from metricknn.data.statistics import column_deviation, column_mean, correlation_matrix, principal_axes

X = np.random.default_rng(0).normal(size=(101, 6)) @ np.random.default_rng(1).normal(size=(6, 6)) + 1000
SCATTERED = np.array([100, 3, 3, 50, 0])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_VALUES", 24)


def test_blocks_cover_the_rows_in_order():
    starts, parts = zip(*blocks(X), strict=True)
    assert starts == tuple(range(0, 101, 4))
    assert_array_equal(np.concatenate(parts), X)


def test_hdf5_is_read_in_any_order(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        assert_array_equal(read(file.create_dataset("X", data=X), SCATTERED), X[SCATTERED])


@pytest.mark.parametrize("index", [slice(None), slice(5, 70), slice(90, 200), slice(0, 0), SCATTERED])
def test_views_compose(index):
    order = np.arange(101)[::-1]
    view = Mapped(Selected(X, order), lambda block: 2 * block[:, :2], 2)
    assert view.shape == (101, 2)
    assert_array_equal(read(view, index), 2 * X[order, :2][index])


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_statistics_agree_with_numpy_in_any_units(unit):
    mean = column_mean(X * unit)
    correlation, deviations = correlation_matrix(X * unit, mean)
    assert_allclose(mean / unit, X.mean(0), rtol=1e-14)
    assert_allclose(column_deviation(X * unit, mean) / unit, X.std(0), rtol=1e-11)
    assert_allclose(correlation * np.outer(deviations / unit, deviations / unit), np.cov(X.T), rtol=1e-9)


def test_principal_axes_are_the_singular_vectors():
    _, axes, deviations = principal_axes(X)
    _, singular, expected = np.linalg.svd(X - X.mean(0))
    assert_allclose(np.abs(axes @ expected.T), np.eye(6), atol=1e-8)
    assert_allclose(deviations, singular / 10, rtol=1e-8)


def test_a_covariance_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="5,000,000 by 5,000,000 matrix"):
        correlation_matrix(np.broadcast_to(0.0, (2, 5_000_000)), np.zeros(1))


def test_sizes():
    assert [parse_size(size) for size in (5, "1GB", "1.5 kb", "512MiB", "2g")] == [5, 10**9, 1500, 2**29, 2 * 10**9]
    assert [format_size(size) for size in (0, 999, 1500, 4e15)] == ["0 B", "999 B", "1.5 KB", "4,000.0 TB"]
    for size in (0, "-1GB", "lots", ""):
        with pytest.raises(ValueError, match="such as 500MB"):
            parse_size(size)
    with pytest.raises(ValueError, match=r"it needs 2\.0 KB, more than the 1\.0 KB that `memory` allows; shrink it"):
        require_memory(2000, "it", "shrink it", "1KB")
