"""Two dozen rows with awkward labels, and a check that a file reads as them."""

import numpy as np
from forms import sample
from numpy.testing import assert_array_equal

import metricknn as mk

X, codes = sample(rows=24)
X = X.round(6)
y = np.array(["elk", "red fox", "café"])[codes - 1]


def reads(path, rows=X, labels=y, **options):
    dataset = mk.load_dataset(path, test_size=0, **options)
    assert_array_equal(dataset.references, rows)
    assert dataset.labels.tolist() == labels.tolist()
    return dataset
