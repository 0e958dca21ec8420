"""ITML, MMC and the closed forms, each against the same problem solved another way."""

from itertools import combinations

import naive_learning as naive
import numpy as np
import pytest
from scipy import linalg, optimize
from sklearn.datasets import load_iris

from metricknn import learn
from metricknn.learning.batches import draw_pairs
from metricknn.learning.itml import solve_itml

ROWS, LABELS = naive.blobs(24, d=3)
PAIRS = np.array(list(combinations(range(24), 2)))
GAPS, SIMILAR = ROWS[PAIRS[:, 0]] - ROWS[PAIRS[:, 1]], LABELS[PAIRS[:, 0]] == LABELS[PAIRS[:, 1]]
PLAIN = {"norm": "none", "holdout": 0}


def squares(gaps, matrix):
    return ((gaps @ matrix.T) ** 2).sum(axis=1)


def within_covariance(rows, labels):
    gaps = np.array([row - rows[labels == label].mean(axis=0) for row, label in zip(rows, labels, strict=True)])
    return gaps.T @ gaps / len(rows)


@pytest.mark.parametrize("same", [True, False])
def test_pairs_are_all_there_are_or_a_sample_of_them(same):
    rng = np.random.default_rng(0)
    codes = rng.integers(6, size=20) * 2
    every = {(i, j) for i, j in combinations(range(20), 2) if (codes[i] == codes[j]) == same}
    for count in (10, 1000):
        drawn = [tuple(sorted(pair)) for pair in draw_pairs(codes, count, rng, same=same).tolist()]
        assert len(set(drawn)) == len(drawn) == min(count, len(every)) and set(drawn) <= every


@pytest.mark.parametrize("gamma", [0.1, 3.0])
def test_itml_reaches_the_optimum_that_slsqp_finds(gamma):
    gaps, similar = GAPS[:14], SIMILAR[:14]
    bounds, signs = np.where(similar, 2.0, 15.0), np.where(similar, 1, -1)

    def objective(point):
        metric, ratios = point[:9].reshape(3, 3).T @ point[:9].reshape(3, 3), np.exp(point[9:])
        return np.trace(metric) - np.log(np.linalg.det(metric)) - 3 + gamma * (ratios - np.log(ratios) - 1).sum()

    def room(point):
        return signs * (bounds * np.exp(point[9:]) - squares(gaps, point[:9].reshape(3, 3)))

    start, constraints = np.r_[np.eye(3).ravel(), np.zeros(14)], {"type": "ineq", "fun": room}
    best = optimize.minimize(objective, start, constraints=constraints, tol=1e-12, options={"maxiter": 500})
    fit, expected = solve_itml(gaps, similar, bounds, gamma, 2000, 1e-10), best.x[:9].reshape(3, 3)
    np.testing.assert_allclose(fit.matrix.T @ fit.matrix, expected.T @ expected, atol=1e-4)
    assert fit.history["loss"][-1] == pytest.approx(best.fun, rel=1e-5)
    assert "converged in" in fit.notes[0]


def test_itml_without_slack_satisfies_constraints_that_can_be_met():
    hidden = squares(GAPS, np.diag([2.0, 0.3, 1.0]))
    chosen = (hidden < 4) | (hidden > 20)
    gaps, similar = GAPS[chosen], hidden[chosen] < 4
    assert squares(gaps, np.eye(3))[similar].max() > 4
    found = squares(gaps, solve_itml(gaps, similar, np.where(similar, 4.0, 20.0), 1e9, 2000, 1e-9).matrix)
    assert found[similar].max() < 4.001 and found[~similar].min() > 19.999


def test_itml_says_when_it_stopped_short():
    assert any("had not converged" in note for note in learn(ROWS, LABELS, "itml", gamma=10, epochs=1).notes)


@pytest.mark.parametrize("method", ["mmc", "mmc-diagonal"])
def test_mmc_meets_its_constraint_at_the_optimum_that_slsqp_finds(method):
    shape, start = (np.diag, np.ones(3)) if method == "mmc-diagonal" else (lambda x: x.reshape(3, 3), np.eye(3).ravel())
    best = optimize.minimize(
        lambda point: squares(GAPS[SIMILAR], shape(point)).mean(),
        start,
        constraints={"type": "ineq", "fun": lambda x: np.sqrt(squares(GAPS[~SIMILAR], shape(x))).mean() - 1},
        tol=1e-12,
    )
    matrix = learn(ROWS, LABELS, method, **PLAIN).matrix
    assert np.sqrt(squares(GAPS[~SIMILAR], matrix)).mean() == pytest.approx(1)
    assert squares(GAPS[SIMILAR], matrix).mean() == pytest.approx(best.fun, rel=1e-3)
    assert (np.count_nonzero(matrix) == 3) == (method == "mmc-diagonal")


@pytest.mark.parametrize("width", [3, 60])
def test_whiten_inverts_the_ridged_within_class_covariance(width):
    rows, labels = naive.blobs(24, d=width)
    within = within_covariance(rows, labels)
    matrix = learn(rows, labels, "whiten", ridge=0.5, **PLAIN).matrix
    ridged = within + 0.5 * np.trace(within) / width * np.eye(width)
    np.testing.assert_allclose(matrix.T @ matrix, np.linalg.inv(ridged))


def test_lda_solves_the_generalised_eigenproblem():
    rows, labels = naive.blobs(50, classes=4)
    within = within_covariance(rows, labels)
    axes = linalg.eigh(np.cov(rows.T, bias=True) - within, within)[1][:, ::-1]
    for dim, width in ((None, 3), (1, 1)):
        matrix = learn(rows, labels, "lda", dim=dim, ridge=1e-10, **PLAIN).matrix
        np.testing.assert_allclose(matrix.T @ matrix, axes[:, :width] @ axes[:, :width].T, atol=1e-7)


def test_an_automatic_ridge_is_the_features_over_the_degrees_of_freedom():
    automatic = learn(ROWS, LABELS, "whiten", ridge="auto", **PLAIN).matrix
    assert np.array_equal(automatic, learn(ROWS, LABELS, "whiten", ridge=3 / (24 - 3), **PLAIN).matrix)


def test_lfda_solves_the_eigenproblem_of_the_papers_pairwise_sums():
    labels = np.r_[LABELS[:-4], 3, 3, 3, 4]  # two classes are smaller than the neighbourhood
    ratios, axes = linalg.eigh(*naive.local_scatters(ROWS, labels, 4))
    expected = (axes * np.sqrt(ratios * len(ROWS)))[:, ::-1].T
    for dim in (3, 2):
        matrix = learn(ROWS, labels, "lfda", neighbors=4, dim=dim, ridge=1e-10, **PLAIN).matrix
        np.testing.assert_allclose(matrix.T @ matrix, expected[:dim].T @ expected[:dim], rtol=1e-6)


def test_rca_and_lfda_agree_with_metric_learn_on_iris():
    """Version 0.7's values. Its LFDA ranks a row's neighbours along the wrong axis, so that line was mended first."""
    rows, labels = load_iris(return_X_y=True)
    matrix = learn(rows, labels, "rca", ridge=1e-10, **PLAIN).matrix
    np.testing.assert_allclose(matrix.T[0] @ matrix, [11.06481504, -5.48691938, -9.17543051, 3.4871337], rtol=1e-6)
    axes = learn(rows, labels, "lfda", neighbors=3, dim=2, ridge=1e-10, **PLAIN).matrix
    expected = [[0.23339278, -0.18975663, 0.80613677, 0.50957211], [0.70317348, 0.66529973, -0.11219919, -0.22435388]]
    np.testing.assert_allclose(np.abs(np.diag(naive.cosines(axes, np.array(expected)))), 1)


def test_solvers_take_pairs_as_they_are_given():
    given = {"pairs": PAIRS, "similar": SIMILAR, **PLAIN}
    for method, settings in (("mmc", {}), ("rca", {"ridge": 0.1})):
        from_pairs = learn(ROWS, method=method, **given, **settings).matrix
        from_labels = learn(ROWS, LABELS, method, **PLAIN, **settings).matrix
        np.testing.assert_allclose(from_pairs.T @ from_pairs, from_labels.T @ from_labels, rtol=1e-6)
    assert learn(ROWS, method="itml", **given).notes[0].startswith("ITML on 276 pairs")


@pytest.mark.parametrize("method", ["itml", "mmc", "mmc-diagonal", "lda", "lfda", "rca", "whiten"])
def test_singular_and_degenerate_rows_give_a_finite_matrix(method):
    rows, labels = naive.blobs()
    dependent = np.c_[rows, 0.3 * rows[:, 0] + 0.7 * rows[:, 1], np.ones(90)]
    projection = learn(dependent, labels, method, norm="none")
    found = projection.transform(dependent)
    assert naive.one_nn(found[:60], labels[:60], found[60:], labels[60:]) > 0.75
    for degenerate in (np.ones((90, 3)), np.eye(3)[labels], np.random.default_rng(0).normal(size=(90, 100))):
        assert np.isfinite(learn(degenerate, labels, method, **({"pairs": 100} if "m" in method else {})).matrix).all()


@pytest.mark.parametrize("method", ["itml", "mmc"])
def test_wide_rows_come_down_to_256_by_pca_and_the_notes_say_so(method):
    rows, labels = naive.blobs(300, d=270)
    projection = learn(rows, labels, method, pairs=50, epochs=1)
    assert projection.matrix.shape == (256, 270)
    assert "PCA first brought the 270 features down to 256." in projection.notes
    assert learn(rows, labels, method, pca=None, pairs=50, epochs=1).dim == 270
    assert learn(rows, labels, method, dim=8, pairs=50, epochs=1).dim == 8
