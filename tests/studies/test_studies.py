import json
from dataclasses import replace

import naive_evaluation as naive
import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main
from metricknn.data.data import Data
from metricknn.learning import METHODS
from metricknn.studies import STUDIES, fixed, runner
from metricknn.studies.claims import beats, matches

pytestmark = pytest.mark.xdist_group("studies")
ROWS, LABELS = naive.blobs(150, features=40, gap=3)
DATA = (np.abs(ROWS[:90] + 4), LABELS[:90], np.abs(ROWS[90:] + 4), LABELS[90:])


@pytest.fixture(scope="module")
def everything():
    """All the studies. Each request for a learner is recorded and then served by LDA, which needs no compiling."""
    requests = []

    def learn(data, method, **options):
        requests.append((method, options))
        return mk.learn(data, method="lda", norm=options.get("norm", "auto"), pca=options["pca"])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "learn", learn)
        patch.setattr(fixed, "SYNTHETIC_ROWS", 200)
        patch.setattr(fixed, "SYNTHETIC_WIDTHS", (2, 16))
        return mk.study("all", *DATA, k_max=20, recipe="paper"), requests


@pytest.mark.slow
def test_all_runs_every_study_and_counts_its_claims(everything):
    study, _ = everything
    assert list(study.chapters) == list(STUDIES)
    assert all(chapter.claims for chapter in study.chapters.values())
    assert sum(len(section.tables) > 1 for section in study.sections) == len(STUDIES)
    assert f"confirm {sum(claim.status == 'holds' for claim in study.claims)}," in study.verdict
    assert {entry["study"] for entry in study.record()["results"]} == set(STUDIES)


@pytest.mark.slow
def test_the_learners_get_the_papers_settings(everything):
    _, requests = everything
    assert {method for method, _ in requests} == set(METHODS) - {"mlkr"}  # it would take class codes for numbers
    assert all((options.get("recipe") == "paper") == METHODS[method].trained for method, options in requests)
    lmnn = [options for method, options in requests if method == "lmnn"]
    assert [options["target_neighbors"] for options in lmnn if "target_neighbors" in options] == [1, 2, 4, 8, 10, 16]
    assert [(options["mu"], options["pca"]) for options in lmnn if "mu" in options] == [
        (n / 10, 32) for n in range(1, 10)
    ]
    assert any(method == "semihard" and options.get("margin") == 0 for method, options in requests)


@pytest.mark.slow
def test_the_figures_are_those_of_evaluate(everything):
    chapters = everything[0].chapters
    direct = mk.evaluate(*DATA, metric="manhattan", norm="zscore", cv=5, k_max=20)
    found = chapters["distances"].results["manhattan, z-scored"]
    assert (found.k, found.accuracy.tolist()) == (direct.k, direct.accuracy.tolist())
    direct = mk.evaluate(*DATA, metric="kl", smoothing=0.01, k_max=20)
    assert chapters["divergences"].results["kl, smoothing 0.01"].accuracy.tolist() == direct.accuracy.tolist()
    assert ("Cosine equals Euclidean on unit rows", "0 predictions differ", "holds") in chapters["normalization"].claims


@pytest.mark.slow
def test_every_study_has_a_figure(everything, quick_maps):
    assert all(section.charts for section in everything[0].sections)
    titles = [chart.title for chart in everything[0].charts]
    assert {"After MCML", "mmc-diagonal (t-SNE)", "Distances between unit rows"} <= set(titles)


def test_negative_rows_have_no_divergences():
    with pytest.raises(ValueError, match="no negative features"):
        mk.study("divergences", ROWS, LABELS)


@pytest.mark.slow
def test_rows_are_split_when_there_are_no_queries():
    result = mk.study("divergences", np.abs(ROWS), LABELS).chapters["divergences"].results["euclidean"]
    assert (len(result.training), len(result.scored)) == (90, 60)


def test_claims_follow_the_evidence():
    data = naive.split(2000, features=2, gap=1)
    good, bad = mk.evaluate(*data, k=60), mk.evaluate(*data, k=1)
    assert [beats("", *pair).status for pair in ((good, bad), (bad, good), (good, good))] == [
        "holds",
        "does not hold",
        "within noise",
    ]
    assert [matches("", good, other).status for other in (good, bad)] == ["holds", "does not hold"]


def test_dimension_takes_k_max_and_no_rows(monkeypatch):
    monkeypatch.setattr(fixed, "SYNTHETIC_ROWS", 200)
    monkeypatch.setattr(fixed, "SYNTHETIC_WIDTHS", (2, 16))
    found = CliRunner().invoke(main, "study dimension --k-max 9 --json -")
    assert {len(result["accuracy"]) for result in json.loads(found.stdout)["results"]} == {9}
    assert "digits" not in found.output
    assert "draws its own rows; leave out DATA" in CliRunner().invoke(main, "study dimension data.npz").stderr
    with pytest.warns(UserWarning, match="does not use yours"):
        mk.study("dimension", *DATA)


def test_rows_in_time_order_are_tested_on_the_latest():
    data = replace(Data.of(np.abs(ROWS)), moments=np.arange(len(ROWS)))
    result = mk.study("divergences", data, LABELS, k_max=10).chapters["divergences"].results["euclidean"]
    assert result.training.moments.max() < result.scored.moments.min()
