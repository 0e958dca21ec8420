import numpy as np
import projections
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk

REFERENCES, QUERIES = np.split(np.random.default_rng(0).normal(2, 3, (50, 37)), [30])
ORDERS = {"l1": 1, "l2": 2, "l3": 3, "l0.5": 0.5, "max": np.inf}


def naive(norm, references, queries):
    for name in norm.split("+"):
        if name in ORDERS:
            references, queries = (x / np.linalg.norm(x, ORDERS[name], 1, True) for x in (references, queries))
        elif name != "none":
            mean, scale = references.mean(0), references.std(0) if name == "zscore" else 1
            references, queries = (references - mean) / scale, (queries - mean) / scale
    return queries


@pytest.mark.parametrize("norm", [*ORDERS, "none", "center", "zscore", "l2+center", "zscore+l1+zscore"])
def test_chains_agree_with_the_formulas_in_any_batch_and_layout(norm):
    fitted = projections.fitted(REFERENCES, norm)
    assert fitted.name == norm
    assert_allclose(fitted.transform(QUERIES), naive(norm, REFERENCES, QUERIES), rtol=1e-11)
    assert_array_equal(
        fitted.transform(np.asfortranarray(QUERIES)), np.concatenate([fitted.transform(row[None]) for row in QUERIES])
    )


@pytest.mark.parametrize("norm", ["l2", "l200", "zscore"])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(norm, unit):
    expected = projections.fitted(REFERENCES, norm).transform(QUERIES)
    assert_allclose(projections.fitted(REFERENCES * unit, norm).transform(QUERIES * unit), expected, rtol=1e-11)


@pytest.mark.filterwarnings("error")
def test_zero_rows_and_constant_columns():
    rows = np.array([[0.0, 0.0], [0.0, 5.0]])
    assert projections.fitted(rows, "l2").transform(rows).tolist() == [[0, 0], [0, 1]]
    assert projections.fitted(rows + 0.1, "zscore").transform(rows + 0.1)[:, 0].tolist() == [0, 0]


def test_integers_do_not_wrap():
    rows = np.array([[-128, 127], [127, -128]], np.int8)
    assert projections.fitted(rows, "center").transform(rows).tolist() == [[-127.5, 127.5], [127.5, -127.5]]
    assert projections.fitted(rows, "max").transform(rows)[0, 0] == -1


@pytest.mark.parametrize("norm", ["l0", "l-1", "unit", "l2+", ""])
def test_unknown_names_list_the_choices(norm):
    with pytest.raises(ValueError, match=r"unknown norm .* zscore"):
        projections.fitted(REFERENCES, norm)


def with_total(rows, dtype):
    """One more column, of row totals that are 1 up to the rounding of ``dtype``."""
    rows = rows.astype(dtype)
    shares = np.abs(rows) / np.abs(rows).sum(axis=1, keepdims=True)
    return np.c_[rows, shares.sum(axis=1)]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize("norm", ["zscore", "center+zscore", "zscore+zscore"])
def test_a_column_that_is_constant_up_to_rounding_is_only_centred(norm, dtype):
    rows = with_total(REFERENCES, dtype)
    assert len(set(rows[:, -1])) > 1
    scaled = projections.fitted(rows, norm).transform(rows)
    assert np.abs(scaled[:, -1]).max() < 4 * np.finfo(dtype).eps
    assert_allclose(scaled[:, :-1].std(axis=0), 1)


def test_a_small_spread_on_a_large_value_is_not_rounding():
    seconds = 1.7e9 + REFERENCES / 100
    assert_allclose(projections.fitted(seconds, "zscore").transform(seconds).std(axis=0), 1)


def test_mahalanobis_ignores_such_a_column_too():
    plain = REFERENCES[:, :3], QUERIES[:, :3]
    found = mk.nearest(*(with_total(rows, float) for rows in plain), metric="mahalanobis")
    assert_allclose(found.distances, mk.nearest(*plain, metric="mahalanobis").distances)
