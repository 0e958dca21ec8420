"""Files of format 2 that hold each kind of part. Never make them again: they stand for the models that users keep."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import metricknn as mk
from metricknn.data.sparse import is_sparse

STORED = Path(__file__).with_name("stored")
NAMES = {
    "table": "cosine-nca network, norm categorical-zscore, softmax vote, balanced classes",
    "numbers": "minkowski p=3, norm center+max, PCA 3, distance vote",
    "labels": "kl",
    "sparse": "cosine, norm sqrt+l2+svd6",
    "pairs": "itml",
}


def load(kind):
    return mk.load(STORED / f"{kind}-v2.npz")


def answers(model, queries):
    (run,) = model.stream(queries)
    found = {
        "transformed": model.transform(queries),
        "labels": run.labels,
        "shares": run.shares,
        "distances": run.neighbors.distances,
        "ids": model.reference_ids[run.neighbors.indices],
    }
    if model.calibration:
        seen = model.assess(queries, coverage=0.8)
        found |= {"probabilities": seen.probabilities, "sets": seen.sets, "familiarity": seen.familiarity}
    return found


@pytest.mark.parametrize("kind", NAMES)
def test_it_answers_as_it_did(kind):
    model = load(kind)
    assert model.pipeline.name == NAMES[kind]
    expected = dict(np.load(STORED / f"{kind}-answers.npz"))
    queries = pd.read_csv(STORED / "table-queries.csv") if kind == "table" else expected.pop("queries")
    found = answers(model, csr_array(queries) if kind == "sparse" else queries)
    assert set(found) == set(expected)
    if "sets" in expected:  # a set now always holds the likeliest label
        expected["sets"] |= expected["probabilities"] == expected["probabilities"].max(axis=1, keepdims=True)
    for name, values in expected.items():
        if values.dtype.kind == "f":
            assert_allclose(found[name], values, rtol=1e-10, atol=1e-12, err_msg=name)
        else:
            assert_array_equal(found[name], values, err_msg=name)


def test_an_updated_model_remembers_its_changes():
    table = load("table")
    assert table.added == 4
    assert table.calibration.changes == 5
    assert 5 < table.projection.may_validate(table.data).sum() < len(table.data) / 2
    numbers = load("numbers")
    assert 59 not in numbers.reference_ids
    assert numbers.add(np.zeros(4), [[0.0, 0.0]]).reference_ids[-1] == 60


def test_parts_that_no_answer_shows():
    assert is_sparse(load("sparse").references)
    assert load("pairs").projection.threshold == 0.9479082603508397
    assert load("labels").classes.tolist() == ["big", "cat", "dog", "émeu"]


def test_a_rule_for_ties_that_did_nothing_does_not_keep_a_file_shut(tmp_path):
    arrays = dict(np.load(STORED / "numbers-v2.npz"))
    settings = arrays["settings"].item()
    assert b'"first"' in settings
    arrays["settings"] = settings.replace(b'"first"', b'"lowest"')
    np.savez(tmp_path / "model.npz", **arrays)
    assert mk.load(tmp_path / "model.npz").vote == load("numbers").vote
