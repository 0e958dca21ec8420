"""Labelled references and test rows, from the files that a user names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.labels import Labels
from metricknn.data.rows import Rows
from metricknn.data.splits import hold_out
from metricknn.data.validation import check_rows


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a command works on.

    Attributes:
        name: The file's name, or ``digits``.
        references: The training rows, shaped (rows, features).
        labels: Their labels as the file has them, shaped (rows,).
        queries: The test rows; None under ``test_size=0``.
        query_labels: Their labels.
        groups: Each reference's group, numbered from 0 by first appearance; or None.
        feature_names: The feature columns' names, if the file has any.
        notes: How the files were understood, as sentences.
    """

    name: str
    references: Rows
    labels: np.ndarray
    queries: Rows | None = None
    query_labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    feature_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """One line that says what was read: rows, features and classes."""
        rows, features = self.references.shape
        test = "no" if self.queries is None else f"{self.queries.shape[0]:,}"
        classes = len(Labels.encode(self.labels).classes)
        return f"{self.name}: {rows:,} training rows, {test} test rows, {features:,} features, {classes:,} classes"


def load_dataset(
    path: FilePath | None = None,
    *,
    labels: FilePath | None = None,
    test_size: float | None = None,
    seed: int = 0,
    groups: FilePath | None = None,
    **layout: Any,
) -> Dataset:
    """Read a file of features and labels, or without one scikit-learn's digits."""
    if path is None:
        from sklearn.datasets import load_digits

        features, values = load_digits(return_X_y=True)
    elif labels is not None:
        features, values = np.load(path), np.load(labels)
    else:
        arrays = np.load(path)
        if "X_train" in arrays:
            return Dataset(Path(path).name, *(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test")))
        features, values = arrays["X"], arrays["y"]
    check_rows(features, "features")
    codes = None if groups is None else Labels.encode(np.load(groups)).codes
    kept, held = hold_out(Labels.encode(values).codes, test_size or 0.4, seed=seed, groups=codes)
    name = "digits" if path is None else Path(path).name
    return Dataset(
        name, features[kept], values[kept], features[held], values[held], None if codes is None else codes[kept]
    )
