"""Files of format 3 that hold each new kind of part. Never make them again: they stand for those that users keep."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk

STORED = Path(__file__).with_name("stored")
NAMES = {
    "tuned": "whiten, norm zscore, ridge vote",
    "numbers": "euclidean, norm zscore, ridge vote",
    "labels": "manhattan, softmax vote",
    "texts": "cosine, distance vote",
}


def answers(model, queries):
    seen = model.assess(queries, coverage=0.8)._asdict()
    return {"predicted": model.predict(queries), "indices": seen.pop("neighbors").indices, **seen}


@pytest.mark.parametrize("kind", NAMES)
def test_it_answers_as_it_did(kind):
    model = mk.load(STORED / f"{kind}-v3.npz")
    assert model.pipeline.name == NAMES[kind]
    expected = dict(np.load(STORED / f"{kind}-answers-v3.npz"))
    queries = expected.pop("queries")
    found = answers(model, queries.tolist() if kind == "texts" else queries)
    for name, values in expected.items():
        if values.dtype.kind == "f":
            assert_allclose(found[name], values, rtol=1e-9, atol=1e-12, err_msg=name)
        else:
            assert_array_equal(found[name], values, err_msg=name)


def test_parts_that_no_answer_shows():
    assert mk.load(STORED / "tuned-v3.npz").added == 3
    assert mk.load(STORED / "texts-v3.npz").data.items[0] == "my card is late"


def test_a_projection_alone():
    expected = np.load(STORED / "projection-answers-v3.npz")
    projection = mk.load(STORED / "projection-v3.npz")
    assert_allclose(projection.transform(expected["queries"]), expected["transformed"], rtol=1e-10)
