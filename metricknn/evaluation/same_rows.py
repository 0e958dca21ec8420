"""Whether two results were scored on the same rows, though perhaps as different embeddings of them."""

import warnings

import numpy as np

from metricknn.data.copies import chance_matches
from metricknn.data.data import Data
from metricknn.scoring.outcome import as_columns

_OTHER_ROWS = "the two results were scored on different rows; give both the same ones, in the same order"


def matching_rows(first: Data, second: Data) -> np.ndarray:
    """For each row of ``first``, the number of the same row in ``second``. It refuses rows that are not the same."""
    if len(first) != len(second):
        raise ValueError(_OTHER_ROWS)
    order = np.arange(len(first))
    labels = others = np.zeros(len(first))
    if first.labels and second.labels:
        labels = first.labels.targets
        others = first.labels.aligned(second.labels).targets
    if first.rows is not second.rows and first.shape == second.shape:
        ours, theirs = first.fingerprints, second.fingerprints
        if np.array_equal(np.sort(ours), np.sort(theirs)):  # copies are matched in the order of their targets
            order[np.lexsort((*as_columns(labels).T, ours))] = np.lexsort((*as_columns(others).T, theirs))
        elif np.sum(np.isin(ours, theirs) & (ours != theirs)) > chance_matches(ours, len(ours), first.is_discrete):
            raise ValueError(_OTHER_ROWS)
    if not np.array_equal(labels, others[order]):
        raise ValueError(_OTHER_ROWS)
    return order


def check_same_rows(first: Data, second: Data) -> None:
    """Refuse rows that are not the same in the same order, and warn if neither values nor items show that they are."""
    if first is second or np.array_equal(first.fingerprints, second.fingerprints):
        return
    if (np.diff(matching_rows(first, second)) < 0).any():
        raise ValueError(_OTHER_ROWS)
    if first.items is None or second.items is None or (first.items != second.items).any():
        warnings.warn(
            "the two were scored on rows with different values, so the comparison holds only if those are two "
            "embeddings of the same items, in the same order",
            stacklevel=3,
        )
