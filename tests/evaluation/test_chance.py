"""Equal rows in a table of few columns are no leaks, unless there are more than chance gives."""

import warnings

import numpy as np
import pytest

import metricknn as mk

pytestmark = pytest.mark.slow


def passengers(count, random):
    """Class, sex, age, relatives and a fare that follows from class and relatives."""
    rank = random.choice(3, count, p=[0.25, 0.2, 0.55])
    relatives = random.poisson(0.5, count)
    fare = (80 / 3**rank + random.poisson(2, count) / 4) * (1 + relatives)
    return np.c_[rank, random.random(count) < 0.35, random.gamma(5, 6, count).round(), relatives, fare]


TABLES = {
    "passengers": passengers,
    "rounded": lambda count, random: (random.normal(size=(count, 1)) + random.normal(size=(count, 3)) / 2).round(1),
    "one-hot": lambda count, random: np.hstack([np.eye(n)[random.integers(n, size=count)] for n in (4, 6, 9, 12)]),
    "one column": lambda count, random: random.integers(80, size=(count, 1)),
    "three rows": lambda count, random: np.array([[0, 0], [0, 1], [1, 0]])[random.integers(3, size=count)],
}


def complaints(verb, rows, **keywords):
    labels = np.arange(len(rows)) % 2
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = verb(rows[:500], labels[:500], rows[500:], labels[500:], **keywords)
    return found, [str(one.message) for one in caught if "copies" in str(one.message)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", TABLES)
def test_independent_rows_are_no_leaks(name, seed):
    rows = TABLES[name](800, np.random.default_rng(seed))
    equal = sum(row in rows[:500].tolist() for row in rows[500:].tolist())
    assert equal
    assert complaints(mk.evaluate, rows, cv="loo")[1] == []
    audit, _ = complaints(mk.audit, rows)
    assert (len(audit.leaks), audit.coincidences) == (0, equal)
    assert "which chance explains" in audit.verdict


def test_tune_calls_none_a_leak():
    rows = passengers(800, np.random.default_rng(0))
    assert complaints(mk.tune, rows, metrics="euclidean", norms="none", methods=(), cv=2, probe=False)[1] == []


@pytest.mark.parametrize("leak", ["test rows copied", "doubled before the split"])
@pytest.mark.parametrize("name", ["passengers", "rounded", "one-hot"])
def test_leaks_beyond_chance_are_told(name, leak):
    random = np.random.default_rng(0)
    rows = TABLES[name](800, random)
    if leak == "test rows copied":
        rows[500:600] = rows[:100]
    else:
        rows = random.permutation(np.r_[rows[:400], rows[:400]])
    assert "exact copies" in complaints(mk.evaluate, rows, k=1)[1][0]
    audit, _ = complaints(mk.audit, rows)
    assert len(np.unique(audit.leaks[:, 0])) >= 100
    assert audit.coincidences == 0


def test_one_copy_among_measurements_is_a_leak():
    rows = np.random.default_rng(0).normal(size=(800, 2))
    rows[500] = rows[0]
    assert "1 of 300" in complaints(mk.evaluate, rows, k=1)[1][0]
