"""The examples in the docstrings and in the guides run as they are written."""

import doctest
import inspect
import re
import shlex
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

PACKAGE = Path(mk.__file__).parent
DOCS = Path(__file__).parents[1] / "docs"
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]

pytestmark = pytest.mark.usefixtures("folder")


def run_page(name):
    """Run each block of Python and each command, in order. Gives the names that were set, and each command's output."""
    names = {"__name__": "__main__"}
    outputs = []
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", (DOCS / name).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "metricknn"
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            outputs.append(result.output)
    return names, outputs


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted
    assert not failed


def test_the_architecture():
    names, _ = run_page("architecture.md")
    assert names["popularity"].counts.max() > 7
    page = (DOCS / "architecture.md").read_text("utf-8")
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert packages <= set(re.findall(r"^\| `(\w+)/?` \|", page, re.MULTILINE))


def test_the_audit():
    names, _ = run_page("audit.md")
    assert 0 in names["found"].ranking[:3]


def test_texts():
    names, (*_, predictions) = run_page("encoders.md")
    assert names["answers"].tolist() == ["card", "fees"]
    assert "5,fees" in predictions


@pytest.mark.pretrained
@pytest.mark.usefixtures("embedding_cache")
def test_few_labels():
    names, (_, audited, _, _, tuned, predictions) = run_page("few-labels.md")
    assert "2 rows in 1 cluster" in audited
    assert "12 training rows, 109 without labels" in tuned
    assert "0,card_arrival" in predictions and "1,forgotten_password" in predictions
    assert np.mean(mk.load("model.npz").predict(list(names["truth"])) == list(names["truth"].values())) > 0.95
    assert set(names["next_picks"]).isdisjoint(names["picks"])


@pytest.mark.pretrained
@pytest.mark.usefixtures("embedding_cache")
def test_images():
    _, (*_, predictions) = run_page("images.md")
    assert all(f"{shape}_0.png,{shape}" in predictions for shape in ("ellipse", "rectangle", "line"))
    assert "Isolation of each row" in Path("audit.html").read_text("utf-8")


def test_neighbours():
    names, _ = run_page("neighbors.md")
    assert names["graph"].shape == (1, 3)


def test_verification():
    names, (scored, matched) = run_page("verification.md")
    assert names["gain"].finding == "better"
    assert names["learned"].at_far(0.001).far <= 0.001
    assert "At a FAR of 0.001" in scored
    assert len(names["matches"].queries) == 30 and "30 " in matched


def test_the_estimators():
    names, _ = run_page("sklearn.md")
    assert names["search"].best_score_ > 0.9
    assert names["embedded"].shape == (178, 2)
    assert len(set(names["clusters"]) - {-1}) > 1


def test_coming_from_metric_learn():
    names, _ = run_page("metric-learn.md")
    assert names["embedded"].shape == (150, 2)
    assert (names["alike"] == (names["similar"] == 1)).mean() > 0.85


def test_comparing_embeddings():
    names, _ = run_page("compare.md")
    assert names["ranking"].order == ["whole", "upper half"]


@pytest.mark.slow
def test_evaluating():
    names, (grid,) = run_page("evaluation.md")
    assert names["result"].test_accuracy > 0.95
    assert "cosine, norm zscore" in grid


@pytest.mark.slow
def test_tuning():
    names, _ = run_page("tune.md")
    assert mk.load("model.npz").assess(names["queries"]).sets.shape == (45, 3)


def test_learning():
    names, (learned,) = run_page("learning.md")
    assert names["projection"].notes[-1].startswith("Learning helped")
    same = names["truth"][:-1] == names["truth"][1:]
    assert names["alike"][same].mean() > names["alike"][~same].mean()
    assert "lda" in learned


def test_confidence():
    names, _ = run_page("confidence.md")
    assert names["seen"].sets.sum(axis=1).min() <= 1


def test_regression():
    names, _ = run_page("tasks.md")
    assert names["result"].test_score > 0.8
    assert 0.86 < names["covered"].mean() < 0.94


def test_models():
    names, _ = run_page("models.md")
    assert names["model"].classes.tolist() == [0, 1, 2, 7]


def test_your_own_distance_and_transform(monkeypatch):
    monkeypatch.setitem(mk.TRANSFORMS, "squash", None)  # so that it is taken out again
    names, _ = run_page("search.md")
    assert names["found"].indices.tolist() == [[1], [0], [0]]
    assert mk.Pipeline("squash+l2", k=1).fit([[1.0, 2.0], [3.0, 1.0]], ["a", "b"]).predict([3.0, 1.0]) == ["b"]


@pytest.mark.slow
def test_large_data():
    names, _ = run_page("scale.md")
    assert names["found"].indices[:, 0].tolist() == [0, 1, 2]


@pytest.mark.slow
def test_a_study():
    _, (studied,) = run_page("studies.md")
    assert "Manhattan beats Chebyshev" in studied


@pytest.mark.slow
def test_the_tutorial():
    names, (audited, tuned, *_) = run_page("tutorial.md")
    shown = re.search(r"```text\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL)[1]
    assert " ".join(shown.split()) in audited
    assert names["train"].label.tolist()[:12] == names["known"].label.tolist()[:12]
    assert "400 test rows" in tuned
    assert "Warning" not in tuned
    assert names["strangers"].mean() > 0.6


def test_the_reference_has_every_name_and_true_signatures():
    page = (DOCS / "api.md").read_text("utf-8")
    shown = "".join(re.findall(r"^```text\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    signatures = dict(re.findall(r"^([\w.]+)\((.*?)\)$", shown, re.DOTALL | re.MULTILINE))
    assert [name for name in mk.__all__ if f"`{name}`" not in page and name not in signatures] == []
    assert {"evaluate", "tune", "learn", "audit", "Model.assess"} <= set(signatures)
    for name, arguments in signatures.items():
        parameters = inspect.signature(attrgetter(name)(mk)).parameters
        assert set(re.findall(r"(?:^|,\s+)\**(\w+)", arguments)) == set(parameters) - {"self"}, name


@pytest.mark.slow
def test_retrieval():
    names, (plain, learned, reranked) = run_page("retrieval.md")
    before, after = (float(re.search(r"mAP is\s+([\d.]+)%", text)[1]) for text in (plain, reranked))
    assert "Learning helped" in learned
    assert after == pytest.approx(100 * names["found"].scores["map"].value, abs=0.01)
    assert after > 100 * names["found"].before.scores["map"].value > before
    assert names["gain"].finding == "better"
    assert names["judged"].scores["mrr"].value == 0.75
