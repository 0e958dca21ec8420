"""References in segments answer as one index of the rows that count."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.data.sparse import SparseRows
from metricknn.search import Engine, Metric, Segments

ENGINE = Engine("cpu")


@pytest.mark.parametrize("form", [np.asarray, lambda rows: SparseRows(csr_array(rows))], ids=["dense", "sparse"])
def test_every_question_is_answered_as_by_one_index(form, rng):
    rows, queries = np.split(rng.integers(1, 3, (140, 30)) * (rng.random((140, 30)) < 0.08) * 1.0, [120])
    gone = rng.random(120) < 0.3
    whole = mk.Index(rows[~gone], engine=ENGINE)
    labels = Labels.encode(rng.integers(3, size=whole.shape[0]))
    truth = np.arange(20) % 3

    def updated():
        segments = Segments.of(form(rows[:100]), lambda rows: rows, Metric("euclidean").fit(rows))
        segments.searcher(ENGINE)
        searcher = segments.with_rows(rows[100:]).without(gone).searcher(ENGINE)
        assert not isinstance(searcher, mk.Index)
        return searcher

    for ask in (
        lambda searcher: searcher.nearest(queries, k=40),
        lambda searcher: searcher.nearest(k=5),
        lambda searcher: searcher.nearest(queries, k=5, groups=labels.codes, query_groups=truth),
        lambda searcher: [searcher.within(queries, radius=2.5).toarray()],
        lambda searcher: [searcher.within(radius=3).toarray()],
        lambda searcher: [searcher.tally(labels, queries, truth, k_max=30).right],
    ):
        assert all(map(np.array_equal, ask(updated()), ask(whole)))
