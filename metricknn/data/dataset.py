"""Labelled references and test rows, from the files that a user names."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.labels import Labels
from metricknn.data.names import fold, listing
from metricknn.data.readers import FileRows, ReadOptions, read_table, read_vector
from metricknn.data.rows import Rows, Selected
from metricknn.data.splits import hold_out

_TEST_SIZE = 0.4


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
        query_groups: The test rows' groups, in the same numbering; or None.
        feature_names: The feature columns' names, if the file has any.
        ids: Each reference's identifier, or else its row number in a file that was split; or None.
        notes: How the files were understood, as sentences.
    """

    name: str
    references: Rows
    labels: np.ndarray
    queries: Rows | None = None
    query_labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    query_groups: np.ndarray | None = None
    feature_names: tuple[str, ...] | None = None
    ids: np.ndarray | None = None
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
    test: FilePath | None = None,
    test_labels: FilePath | None = None,
    test_size: float | None = None,
    groups: FilePath | None = None,
    seed: int = 0,
    **layout: Any,
) -> Dataset:
    """Read features and labels as the command line does. Without a path, scikit-learn's digits.

    Args:
        path: A file of any supported format, or AwA2's folder.
        labels: A file of labels, where ``path`` does not hold them.
        test: A file of test rows, with ``test_labels`` if it does not hold theirs.
        test_size: Where the files give no test rows, the share of each class to hold out: 0.4, or 0 for none.
        groups: A file, or a column or array of ``path``, whose groups the split keeps whole.
        seed: Seeds the split.
        layout: The fields of `ReadOptions`, such as ``label_column``, ``id_column`` and ``memory``.
    """
    if test_size is not None and not 0 <= test_size < 1:
        raise ValueError(f"--test-size must be at least 0 and below 1, but is {test_size}")
    group_file = groups if groups is not None and Path(groups).is_file() else None
    hints = ReadOptions(**layout, group_column=None if groups is None or group_file else str(groups))
    table = _digits(labels, hints) if path is None else _labelled(path, labels, hints)
    table = _with_test(table, test, test_labels, hints)
    if group_file:
        table = _with_groups(table, group_file, hints)
    _warn_of_near_twins(table)
    if table.test is None and test_size != 0:
        table = _split(table, _TEST_SIZE if test_size is None else test_size, seed, hints)
    elif test_size:
        warnings.warn("the files give the test rows, so --test-size is not used", stacklevel=2)
    return _dataset(
        "digits" if path is None else Path(path).resolve().name, table, None if test_size == 0 else table.test
    )


def _digits(labels: FilePath | None, layout: ReadOptions) -> FileRows:
    from sklearn.datasets import load_digits

    if labels or layout.label_column or layout.id_column or layout.group_column or layout.features or layout.drop:
        raise ValueError("a flag names a file, column or array that the built-in digits lack; give DATA as well")
    features, values = load_digits(return_X_y=True)
    return FileRows(features, values, notes=("No DATA was given, so this runs on scikit-learn's digits.",))


def _labelled(path: FilePath, labels: FilePath | None, layout: ReadOptions) -> FileRows:
    if labels is None:
        table = read_table(path, replace(layout, labelled=True))
        return _checked_labels(table, Path(path).name)
    vector = read_vector(labels, layout.label_column, layout)
    table = read_table(path, replace(layout, label_column=None, rows=len(vector.values)))
    return _checked_labels(replace(table, labels=vector.for_rows(table.features.shape[0], table.ids)), vector.file)


def _checked_labels(table: FileRows, file: str) -> FileRows:
    Labels.encode(table.labels, f"the array of labels in {file}", rows=table.features.shape[0])
    return table


def _with_test(table: FileRows, path: FilePath | None, labels: FilePath | None, layout: ReadOptions) -> FileRows:
    test = table.test
    if path is not None:
        test = _labelled(path, labels, layout.for_queries(table.features.shape[1], table.feature_names))
    elif test is not None and labels is not None:
        vector = read_vector(labels, layout.label_column, layout)
        test = replace(test, labels=vector.for_rows(test.features.shape[0], test.ids))
    elif labels is not None:
        raise ValueError("--test-labels needs test rows; give them with --test")
    if test is None:
        return table
    if test.labels is None:
        raise ValueError("the test rows have no labels; give a file of them with --test-labels")
    Labels.encode(test.labels, "the array of test labels", rows=test.features.shape[0])
    return replace(table, test=test, notes=tuple(dict.fromkeys(table.notes + test.notes)))


def _with_groups(table: FileRows, path: FilePath, layout: ReadOptions) -> FileRows:
    """A file of groups covers the training rows, or those and then the test rows."""
    rows, vector = table.features.shape[0], read_vector(path, None, layout)
    if table.test is not None and len(vector.values) >= (total := rows + table.test.features.shape[0]):
        values = vector.for_rows(total, None)
        return replace(table, groups=values[:rows], test=replace(table.test, groups=values[rows:]))
    return replace(table, groups=vector.for_rows(rows, table.ids))


def _split(table: FileRows, share: float, seed: int, layout: ReadOptions) -> FileRows:
    labels = Labels.encode(table.labels)
    single = labels.classes[np.bincount(labels.codes) == 1]
    if len(single) == len(labels.codes):
        raise ValueError("every row has a label of its own, so none can be tested; check --label-column or --labels")
    if len(single):
        names = listing(map(repr, single.tolist()))
        warnings.warn(f"classes of one row are too small to split, and are not tested: {names}", stacklevel=3)
    kept, held = hold_out(labels.codes, share, seed=seed, groups=_group_codes(table))
    whole = "" if table.groups is None else ", in whole groups"
    note = f"Held out {len(held) / len(labels.codes):.0%} of the rows for testing (stratified{whole}, seed {seed})."
    return replace(_some_rows(table, kept, layout), test=_some_rows(table, held, layout), notes=(*table.notes, note))


def _some_rows(table: FileRows, numbers: np.ndarray, layout: ReadOptions) -> FileRows:
    copied = isinstance(table.features, np.ndarray) and layout.memory is None
    features = table.features[numbers] if copied else Selected(table.features, numbers)
    labels, groups = (None if values is None else values[numbers] for values in (table.labels, table.groups))
    return FileRows(features, labels, numbers if table.ids is None else table.ids[numbers], groups, table.feature_names)


def _group_codes(table: FileRows) -> np.ndarray | None:
    if table.groups is None:
        return None
    return Labels.encode(table.groups, "the array of groups", rows=table.features.shape[0]).codes


def _dataset(name: str, table: FileRows, test: FileRows | None) -> Dataset:
    labels, groups = np.asarray(table.labels), _group_codes(table)
    dataset = Dataset(name, table.features, labels, groups=groups, feature_names=table.feature_names, ids=table.ids)
    dataset = replace(dataset, notes=table.notes)
    if test is None:
        return dataset
    query_groups = None
    if table.groups is not None and test.groups is not None:
        known = Labels.encode(table.groups)
        query_groups = known.codes_of(test.groups, "the array of test groups", rows=test.features.shape[0])
        if shared := int((query_groups < len(known.classes)).sum()):
            message = f"{shared:,} test rows are in groups that also have training rows, which flatters the test score"
            warnings.warn(message, stacklevel=3)
    return replace(dataset, queries=test.features, query_labels=test.labels, query_groups=query_groups)


def _warn_of_near_twins(table: FileRows) -> None:
    """Labels stay as written, but a slip of the hand should not make a class unnoticed."""
    spellings: dict[str, list[str]] = {}
    for label in Labels.encode(table.labels).classes.tolist():
        if isinstance(label, str):
            spellings.setdefault(fold(label).rstrip("."), []).append(repr(label))
    if twins := [" and ".join(found) for found in spellings.values() if len(found) > 1]:
        warnings.warn(f"these labels look alike, but count as different classes: {listing(twins)}", stacklevel=3)
