"""Each finding holds in a world that is as the papers say, and fails in the opposite one."""

from dataclasses import replace

import numpy as np
import pytest

import metricknn as mk
from metricknn import Outcome
from metricknn.data.data import Data
from metricknn.studies import STUDIES, fixed, runner

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(8, size=400)
ROWS = np.eye(8, 40)[LABELS] + RANDOM.random((400, 40)) / 10  # tight classes, whose distances skew left
TEST_ROWS = 10_000
DISTANCES = {"cosine": 2, "euclidean": 0, "manhattan": -2, "chebyshev": -4, "minkowski": -2}
POWERS = {"manhattan": "l1", "euclidean": "l2", "minkowski": "l3"}
LEARNERS = {"semihard": 12, "mmc": -6, "mmc-diagonal": 0}


def points(method=None, metric="euclidean", norm="none", width=None, **settings):
    """The papers' story: what a pipeline gains over plain Euclidean k-NN."""
    if width is not None:
        return 0 if norm == "none" else np.sign(width - 8) * 4
    if method is None:
        return DISTANCES.get(metric, -8) + {"zscore": -2, POWERS.get(metric): 2}.get(norm, 0)
    handicaps = [settings.get("target_neighbors", 4) != 4, settings.get("margin") == 0, norm == "none"]
    return LEARNERS.get(method, 6) - 2 * sum(handicaps)


def run(name, monkeypatch, gain, best_k=10):
    """A study whose pipelines score 50% plus ``gain`` of their settings."""
    real = mk.evaluate(ROWS[::2], LABELS[::2], ROWS[1::2], LABELS[1::2], k=best_k, k_max=best_k)

    scored = Data.of(np.resize(ROWS, (TEST_ROWS, ROWS.shape[1]))).labelled(np.ones(TEST_ROWS, int))

    def result(**settings):
        right = np.arange(TEST_ROWS) < TEST_ROWS * (50 + gain(**settings)) / 100
        measured = Outcome(np.ones(TEST_ROWS, int), right.astype(int))
        curve = right.mean() - 0.1 * (np.arange(1, 51) != best_k)
        return replace(real, scored=scored, measured=measured, curve=curve)

    def with_settings(_, metric="euclidean", norm="none", **settings):
        return result(metric=metric, norm=norm, **settings)

    monkeypatch.setattr(runner.StudyRunner, "fixed", with_settings)
    monkeypatch.setattr(
        runner.StudyRunner, "learned", lambda _, name, norm="auto", **more: result(method=name, norm=norm, **more)
    )
    monkeypatch.setattr(fixed, "evaluate", lambda rows, *_, norm, **__: result(width=rows.shape[1], norm=norm))
    monkeypatch.setattr(fixed, "SYNTHETIC_WIDTHS", (2, 16))
    return mk.study(name, ROWS, LABELS)


def statements(study, status):
    return {claim.statement for claim in study.claims if claim.status == status}


@pytest.mark.parametrize("name", STUDIES)
def test_the_papers_world_confirms_every_finding(name, monkeypatch):
    study = run(name, monkeypatch, points)
    assert statements(study, "holds") == {claim.statement for claim in study.claims}
    assert f"confirm {len(study.claims)}, contradict 0 and leave 0" in study.verdict


@pytest.mark.parametrize("name", STUDIES)
def test_the_opposite_world_contradicts_them(name, monkeypatch):
    def opposite(**settings):
        unequal = settings.get("mu", 0.5) != 0.5 or settings.get("method") == "mmc-diagonal"
        return -points(**settings) - 3 * unequal - 3 * (settings.get("metric") == "cosine")

    study = run(name, monkeypatch, opposite, best_k=40)
    about_the_rows = {"Distances skew left of random rows'"}
    contradicted = {claim.statement for claim in study.claims} - about_the_rows
    assert statements(study, "does not hold") == contradicted
    assert f"contradict {len(contradicted)} and leave 0" in study.verdict


def test_equal_pipelines_leave_a_finding_within_noise(monkeypatch):
    study = run("semihard", monkeypatch, lambda **_: 0)
    assert "confirm 0, contradict 0 and leave 3 within noise" in study.verdict


def test_a_few_far_rows_contradict_the_skew():
    random = np.random.default_rng(0)
    rows = 1 + random.normal(size=(600, 20)) * random.lognormal(-4, 1, (600, 1))
    study = mk.study("normalization", rows, np.arange(600) % 2, k_max=10)
    assert "Distances skew left of random rows'" in statements(study, "does not hold")


@pytest.mark.parametrize(("labels", "k_max"), [(LABELS, 3), (RANDOM.integers(2, size=400), 30)])
def test_a_best_k_that_was_not_tried_or_makes_no_difference_is_within_noise(labels, k_max):
    assert "The best K is 5 to 15" in statements(mk.study("distances", ROWS, labels, k_max=k_max), "within noise")


def test_the_verdict_names_a_few_contradicted_findings(monkeypatch):
    study = run("semihard", monkeypatch, lambda **settings: -points(**settings))
    assert all(claim.statement in study.verdict.partition("Contradicted: ")[2] for claim in study.claims)
