"""Wide sparse rows go through the commands, and the functions behind them, without one being made dense."""

import json

import naive
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import metricknn as mk
from metricknn.cli import main
from metricknn.data.sparse import SparseRows

random = np.random.default_rng(0)
LABELS = np.arange(120) % 3
ROWS = random.random((120, 600)) * (random.random((120, 600)) < 0.03)
ROWS[np.arange(120), LABELS] = 0.8
ROWS[0, -1] = 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, quick_maps):
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(ROWS[:90], LABELS[:90], "train.svm")
    dump_svmlight_file(ROWS[90:], LABELS[90:], "test.svm")
    read_dense = SparseRows.__getitem__

    def only_to_learn_the_type(rows, index):
        block = read_dense(rows, index)
        assert not len(block), "a sparse row was made dense"
        return block

    monkeypatch.setattr(SparseRows, "__getitem__", only_to_learn_the_type)


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.slow
def test_a_model_is_scored_saved_updated_and_used():
    run("eval train.svm --test test.svm --metric cosine --k 3 -o model.npz")
    run("update model.npz --add test.svm --remove 0 -o model.npz")
    run("predict model.npz train.svm -o predictions.csv")
    expected = naive.predictions(naive.distances(ROWS[1:], ROWS[:90], "cosine"), LABELS[1:], 3)[:, -1]
    assert pd.read_csv("predictions.csv").label.tolist() == expected.tolist()
    assert sparse.issparse(mk.load("model.npz").references.source)


def test_an_audit_is_that_of_the_dense_rows():
    found = mk.audit(sparse.csr_array(ROWS), LABELS)
    assert np.array_equal(found.suspicion, mk.audit(ROWS, LABELS).suspicion)


@pytest.mark.slow
def test_tune_with_a_learner_and_a_report():
    result = run("tune train.svm --test test.svm --method lda --threads 1 --report report.html --json result.json")
    assert "Drawing the charts" in result.stderr
    with open("result.json", encoding="utf-8") as file:
        record = json.dumps(json.load(file))
    assert "through a truncated SVD" in record and "The linear probe saw the sparse rows" in record


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("leave", [lambda model: model.to_faiss(), lambda model: model.transform(model.references)])
def test_what_leaves_the_model_dense_says_so_first(leave):
    model = mk.Pipeline(k=1).fit(sparse.eye_array(300, 100_000), np.arange(300))
    with pytest.raises(UserWarning, match="makes 300 sparse rows of 100,000 features dense"):
        leave(model)
