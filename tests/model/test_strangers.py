import warnings

import numpy as np
import pytest

import metricknn as mk


def embedded(seed, count):
    """Rows of 20 topics. Each seed is another encoder."""
    topics = np.random.default_rng(seed).normal(size=(20, 48))
    return topics[np.arange(count) % 20] + np.random.default_rng(count).normal(0, 0.5, (count, 48))


@pytest.fixture(scope="module")
def model():
    return mk.Pipeline(k=3).fit(np.repeat(embedded(0, 200), 2, axis=0), np.arange(400) // 2 % 20).calibrate()


@pytest.mark.parametrize("verb", ["predict", "predict_proba", "assess", "nearest"])
@pytest.mark.parametrize("queries", [embedded(1, 30), embedded(0, 30) / 8], ids=["other", "scaled"])
def test_vectors_of_another_encoder_get_a_warning(model, verb, queries):
    with pytest.warns(UserWarning, match="another encoder"):
        getattr(model, verb)(queries)


def test_its_own_kind_a_few_strangers_and_a_share_of_them_get_none(model):
    with warnings.catch_warnings(action="error"):
        for queries in (embedded(0, 30), embedded(0, 400)[::20], embedded(1, 9), [*embedded(1, 20), *embedded(0, 10)]):
            assert len(model.predict(queries)) == len(queries)
