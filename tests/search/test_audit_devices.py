"""The audit's reducers on each device."""

import naive_auditing
import naive_evaluation as naive
import numpy as np
import pytest

import metricknn as mk


@pytest.mark.slow
def test_an_audit_is_the_same_on_each_back_end(backend):
    rows, labels = naive.blobs(15, features=8)
    queries = rows[[4]] + 1e-6
    found = mk.audit(rows, labels, queries, labels[[4]], k=2, backend=backend)
    assert found.suspicion == pytest.approx(naive_auditing.suspicion(rows, labels))
    assert found.leaks.tolist() == [[0, 4]]
    assert found.values.sum() == pytest.approx(np.mean(labels[naive.ranked(rows, queries)[0][:2]] == labels[4]))
