from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk


def test_a_model_is_calibrated_updated_and_assessed_alike_on_each_device(backend, size, rng):
    rows = rng.normal(size=(size(200, 14), 3))
    queries = rng.normal(size=(size(50, 3), 3))
    labels = np.arange(len(rows)) % 2
    model = mk.Pipeline(k=3).fit(rows, labels).calibrate(backend=backend)
    expected = mk.Pipeline(k=3).fit(rows, labels).calibrate(backend="cpu", precision="float32")
    assert_array_equal(model.calibration.novelty, expected.calibration.novelty)
    afresh = replace(mk.Pipeline(k=3).fit(rows[1:], labels[1:]), calibration=expected.calibration)
    seen = model.remove([0]).assess(queries, coverage=0.8, backend=backend)
    for found, right in zip(seen, afresh.assess(queries, coverage=0.8, backend="cpu"), strict=True):
        assert_allclose(found, right, rtol=1e-12)
