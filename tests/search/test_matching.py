import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import metricknn as mk

RNG = np.random.default_rng(0)
REFERENCES, QUERIES = RNG.integers(5, size=(40, 4)).astype(float), RNG.integers(5, size=(30, 4)).astype(float)


@pytest.mark.parametrize("radius", [None, 1.0])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_matches_are_each_others_nearest_and_ties_go_to_the_lower_row(form, radius):
    table = cdist(QUERIES, REFERENCES)
    expected = [(q, r, table[q, r]) for q, r in enumerate(table.argmin(axis=1)) if table[:, r].argmin() == q]
    expected = [one for one in expected if one[2] <= (radius or np.inf)]
    assert 5 < len(expected) < 30
    assert list(zip(*mk.match(form(REFERENCES), form(QUERIES), radius=radius), strict=True)) == expected


def test_both_directions_use_the_references_statistics_and_their_columns():
    references, queries = RNG.normal(size=(2, 30, 3)) * [[[1, 5, 20]], [[9, 1, 1]]]
    table = cdist(queries, references, "mahalanobis", VI=np.linalg.inv(np.cov(references.T)))
    frames = pd.DataFrame(references, columns=[*"abc"]), pd.DataFrame(queries, columns=[*"abc"])[[*"cab"]]
    expected = np.flatnonzero(table.argmin(axis=0)[table.argmin(axis=1)] == np.arange(30))
    assert mk.match(*frames, metric="mahalanobis").queries.tolist() == expected.tolist()


def test_precomputed_distances_are_refused():
    with pytest.raises(ValueError, match="precomputed"):
        mk.match(1 - np.eye(3), np.ones((3, 3)), metric="precomputed")
