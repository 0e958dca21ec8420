import math

import numpy as np
import pytest

import metricknn as mk
from metricknn.search.cuda import probe

ROWS = np.array([[1.0, 2.0], [0.0, 1.0], [3.0, 1.0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "euclid"}, "unknown metric 'euclid'; choose from euclidean, "),
        ({"backend": "gpu"}, "unknown backend 'gpu'"),
        ({"precision": "half"}, "unknown precision 'half'"),
        ({"k": 0}, "k must be at least 1"),
        ({"k": 1.5}, "k must be a whole number"),
        ({"threads": 0}, "threads must be at least 1"),
        ({"memory": "lots"}, "`memory` must be a positive size"),
        ({"memory": 100}, "need at least .* raise `memory`"),
        ({"p": 3}, "`p` applies only to the metric minkowski"),
        ({"metric": "minkowski", "p": 0}, "p must be a number above 0"),
        ({"metric": "minkowski", "p": math.nan}, "p must be a number above 0"),
        ({"metric": "kl", "smoothing": -1}, "smoothing must be"),
        ({"metric": "kl", "smoothing": 0}, "no zeros without smoothing, but references holds 0 at row 1, column 0"),
        ({"metric": "itakura-saito", "queries": [[1, -2]]}, "no negative features, but queries holds -2 at row 0, col"),
        ({"metric": "hellinger", "queries": [[1, -2]]}, "hellinger takes no negative features"),
        ({"metric": "mahalanobis", "matrix": np.eye(3)}, "matrix must be 2 by 2"),
        ({"metric": "mahalanobis", "matrix": [[1, 1], [0, 1]]}, "symmetric"),
        ({"metric": "mahalanobis", "matrix": [[1, 2], [2, 1]]}, "positive semidefinite"),
        ({"metric": lambda a, b: 0}, "wrap a step"),
        ({"metric": mk.bregman(lambda x: x, lambda x: x)}, "must return one number"),
        ({"metric": mk.distance(lambda total, a, b: total + (a - a) / b)}, "distance of some pair is NaN"),
        ({"queries": [[1, 2, 3]]}, "queries has 3 features, but the references have 2"),
        ({"queries": np.empty((0, 2))}, "queries is empty"),
        ({"queries": ROWS, "groups": [0, 1, 2]}, "groups apply only"),
        ({"groups": [0, 0, 0]}, "without the largest group there are only 0"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mk.nearest(ROWS, **{"k": 1} | arguments)


def test_an_unknown_keyword_is_refused_with_those_that_exist():
    labels = [0, 1, 0]
    for call in (
        lambda: mk.match(ROWS, ROWS, kk=2),
        lambda: mk.evaluate(ROWS, labels, kk=2),
        lambda: mk.Pipeline(k=1).fit(ROWS, labels).predict(ROWS, kk=2),
    ):
        with pytest.raises(TypeError, match=r"unexpected keyword 'kk'; .* takes backend, exact_ranks, threads"):
            call()
    with pytest.raises(TypeError, match=r"unexpected keyword 'threads'; .* takes groups, query_groups"):
        mk.Index(ROWS).nearest(k=1, threads=2)


def test_a_result_that_cannot_fit_is_refused_before_the_search():
    with pytest.raises(ValueError, match=r"1,000,000 queries by 999,999 neighbours needs 16\.0 TB.*lower `k`"):
        mk.nearest(np.zeros((1_000_000, 1), np.float32), k=999_999)


def test_without_a_gpu_cuda_says_why_and_auto_takes_the_cpu(monkeypatch):
    monkeypatch.setattr(probe, "obstacle", lambda: probe.Obstacle("no driver"))
    with pytest.raises(ValueError, match="cuda backend cannot run: no driver"):
        mk.nearest(ROWS, k=1, backend="cuda")
    assert mk.Index(ROWS).device.startswith("CPU")


@pytest.mark.parametrize("step", [lambda total, a, b: total + open(a), lambda a, b: a - b, lambda t, a, b: (a, b), max])  # noqa: SIM115
def test_a_step_that_cannot_be_compiled_is_refused_when_it_is_given(step):
    with pytest.raises(TypeError, match="Numba can"):
        mk.distance(step)


def test_bregman_takes_only_functions():
    with pytest.raises(TypeError, match="two functions of one row"):
        mk.bregman(np.sum, 2)
