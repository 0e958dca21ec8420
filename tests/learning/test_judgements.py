import numpy as np
import pytest

import metricknn as mk
from metricknn.data.data import Data
from metricknn.learning.supervision.judgements import Judgements

SETTINGS = {"cosine-nca": {"batch_size": 120, "epochs": 25}}


def collection(noise, queries=240, seed=0):
    """Each query is near one of the first documents in six features, and says nothing in the other two."""
    rng = np.random.default_rng(seed)
    documents = rng.normal(size=(300, 8)) * np.repeat([1, noise], [6, 2])
    targets = rng.integers(200, size=queries)
    asking = rng.normal(size=(queries, 8)) * np.repeat([0.3, noise], [6, 2])
    asking[:, :6] += documents[targets, :6]
    return documents, asking, np.c_[np.arange(queries), targets]


@pytest.mark.parametrize(
    "method", ["rca", *(pytest.param(name, marks=pytest.mark.slow) for name in ("cosine-nca", "itml"))]
)
def test_learning_helps_new_queries(method):
    documents, queries, pairs = collection(4)
    projection = mk.learn(documents, method=method, queries=queries, relevant=pairs[:160], **SETTINGS.get(method, {}))
    assert "nDCG@10 on 160 held-out queries" in projection.notes[-1]
    assert len(projection.held_out) == 40 and projection.held_out.max() < 160
    with pytest.warns(UserWarning, match="learned from 160 of the 240 queries"):
        learned = mk.evaluate_retrieval(documents, queries, relevant=pairs, projection=projection)
    assert learned.against(mk.evaluate_retrieval(documents, queries, relevant=pairs)).gain.low > 0.2


def test_what_does_not_clearly_help_is_undone():
    documents, queries, pairs = collection(1e-3, queries=60)
    projection = mk.learn(documents, method="rca", queries=queries, relevant=pairs[:30], norm="none", score="mrr")
    assert "MRR" in projection.notes[-1] and "undone" in projection.notes[-1]
    learned = mk.evaluate_retrieval(documents, queries, relevant=pairs[30:], projection=projection)
    assert learned.scores == mk.evaluate_retrieval(documents, queries, relevant=pairs[30:]).scores


def test_a_query_and_its_copies_stay_on_one_side_and_documents_teach():
    documents, queries, pairs = collection(1, queries=40)
    queries[20:] = queries[:20]
    _, judgements = Judgements.of(Data.of(documents), queries, np.r_[pairs, pairs + np.array([0, 1])])
    kept, held = judgements.hold_out(0.25, 0)
    assert len(held) == 10 and set(held % 20).isdisjoint(kept[:30] % 20)
    assert kept[30:].tolist() == list(range(40, 340))
    taught = judgements.select(kept)
    assert kept[taught.members].tolist() == [pair for pair in judgements.members.tolist() if pair[0] not in held]
    rows, (positives, negatives) = next(taught.batches(60, np.random.default_rng(0), paper=False))
    stated = {(one, other) for pair in taught.members.tolist() for one, other in (pair, pair[::-1])}
    assert positives.tolist() == [[(one, other) in stated for other in rows] for one in rows]
    assert ((positives | negatives) == ((rows < 30)[:, None] != (rows < 30))).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"queries": None}, "give both"),
        ({"relevant": None}, "give both"),
        ({"pairs": [[0, 1]]}, "takes one of"),
        ({"labels": np.arange(300) % 2}, "takes one of"),
        ({"groups": np.arange(300) % 2}, "leave out `groups`"),
        ({"validate": "classes"}, "leave `validate` out"),
        ({"score": "eer"}, "choose from map, mrr"),
    ],
)
def test_bad_settings(settings, message):
    documents, queries, pairs = collection(1)
    with pytest.raises(ValueError, match=message):
        mk.learn(documents, method="rca", **{"queries": queries, "relevant": pairs} | settings)
