"""Labelled references and test rows, from the files that a user names."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.labels import Labels
from metricknn.data.names import fold, listing
from metricknn.data.readers import FileRows, ReadOptions, read_table, read_vector
from metricknn.data.readers.awa2 import SPLITS
from metricknn.data.readers.options import FileOptions
from metricknn.data.rows import Rows, Selected
from metricknn.data.sparse import SparseRows
from metricknn.data.units import Units
from metricknn.data.tables import WIDEST_TABLE, TableRows
from metricknn.data.tasks import read_targets as encode_targets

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
        query_ids: The same as ``ids``, for the test rows.
        task: What the labels were read for, if that was said.
        column_titles: What messages call each feature, for the narrow tables of which they may speak.
        labelled: False if the labels are only the rows' own names.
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
    query_ids: np.ndarray | None = None
    task: str | None = None
    column_titles: tuple[str, ...] = ()
    labelled: bool = True

    @property
    def summary(self) -> str:
        """One line that says what was read: rows, features and classes."""
        rows, features = self.references.shape
        if not self.labelled:
            return f"{self.name}: {rows:,} rows, {features:,} features, no labels"
        test = "no" if self.queries is None else f"{self.queries.shape[0]:,}"
        labels = encode_targets(self.labels, self.task or "classification").summary
        return f"{self.name}: {rows:,} training rows, {test} test rows, {features:,} features, {labels}"


def load_dataset(
    path: FilePath | None = None,
    *,
    labels: FilePath | None = None,
    test: FilePath | None = None,
    test_labels: FilePath | None = None,
    test_size: float | None = None,
    split: bool = True,
    need_labels: bool = True,
    groups: FilePath | None = None,
    seed: int = 0,
    **layout: Unpack[FileOptions],
) -> Dataset:
    """Read features and labels as the command line does. Without a path, scikit-learn's digits.

    Args:
        path: A file of any supported format, or AwA2's folder.
        labels: A file of labels, where ``path`` does not hold them.
        test: A file of test rows, with ``test_labels`` if it does not hold theirs.
        test_size: Where the files give no test rows, the share of each class to hold out: 0.4, or 0 for none.
        split: With False, no rows are held out, and only test rows that the files give are kept.
        need_labels: With False, labels and identifiers are read if the file names them as such. Without labels, each
            row is labelled with its own name.
        groups: A file, or a column or array of ``path``, whose groups the split keeps whole.
        seed: Seeds the split.
        layout: The fields of `ReadOptions`, such as ``label_column``, ``id_column`` and ``memory``.
    """
    if test_size is not None and not 0 <= test_size < 1:
        raise ValueError(f"`test_size` must be at least 0 and below 1, but is {test_size}")
    options = ReadOptions(**layout, by_name=not need_labels)
    if path and test and Path(test).name == SPLITS and Path(test).resolve().parent == Path(path).resolve().parent:
        path = test  # that file picks the training rows too
        test = None
    if groups and not Path(groups).is_file():
        options = replace(options, group_column=str(groups))
    if path is None:
        table = _digits(labels, options)
    elif need_labels or labels or options.label_column:
        table = read_labelled(path, labels, options)
    else:
        table = read_table(path, options)
    if table.labels is None:
        if test:
            raise ValueError("`test` rows are scored by labels, but the data has none; give `labels`, or no `test`")
        return _unlabelled(Path(str(path)).resolve().name, table, groups, options)
    table = _with_test(table, test, test_labels, options)
    if groups and not options.group_column:
        table = _with_groups(table, groups, options)
    if options.has_classes:
        _warn_of_near_twins(table)
    if test_size == 0:
        table = replace(table, test=None)
    elif table.test is None and split:
        table = _split(table, test_size or _TEST_SIZE, seed, options)
    elif test_size and table.test:
        warnings.warn("the files give the test rows, so `test_size` is not used", stacklevel=2)
    return _dataset("digits" if path is None else Path(path).resolve().name, table, options.task)


def _unlabelled(name: str, table: FileRows, groups: FilePath | None, options: ReadOptions) -> Dataset:
    table = replace(table, labels=np.arange(table.count) if table.ids is None else table.ids, test=None)
    if groups and not options.group_column:
        table = _with_groups(table, groups, options)
    return replace(_dataset(name, table, None), labelled=False)


def _digits(labels: FilePath | None, options: ReadOptions) -> FileRows:
    from sklearn.datasets import load_digits

    if labels or options.column_names:
        raise ValueError("the built-in digits lack the file, column or array that was named; give a file of data too")
    return FileRows(*load_digits(return_X_y=True)).noting("No DATA was given, so this runs on scikit-learn's digits.")


def read_labelled(path: FilePath, labels: FilePath | None, options: ReadOptions) -> FileRows:
    """A file's rows with their labels, which are its own or those of the file ``labels``."""
    if labels is None:
        table = read_table(path, replace(options, labelled=True))
    else:
        vector = read_vector(labels, options.label_column, options)
        table = read_table(path, replace(options, label_column=None, rows=len(vector.values)))
        table = replace(table, labels=vector.for_rows(table.count, table.ids))
    if not (options.width and options.task == "multilabel"):  # a few new rows may all be without labels
        _labels(table, options, f"the array of labels in {Path(labels or path).name}")
    return table


def _with_test(table: FileRows, path: FilePath | None, labels: FilePath | None, options: ReadOptions) -> FileRows:
    test = table.test
    if path:
        test = read_labelled(path, labels, table.options_for_queries(options))
    elif labels:
        if not test:
            raise ValueError("`test_labels` needs test rows; give them with `test`")
        test = replace(test, labels=read_vector(labels, options.label_column, options).for_rows(test.count, test.ids))
    if not test:
        return table
    if test.labels is None:
        raise ValueError("the test rows have no labels; give a file of them with `test_labels`")
    _labels(test, options, "the array of test labels")
    return replace(table, test=test).noting(*test.notes)


def _with_groups(table: FileRows, path: FilePath, options: ReadOptions) -> FileRows:
    """A file of groups covers the training rows, or those and then the test rows."""
    vector = read_vector(path, None, options)
    if table.test and len(vector.values) >= (total := table.count + table.test.count):
        groups, test_groups = np.split(vector.for_rows(total, None), [table.count])
        return replace(table, groups=groups, test=replace(table.test, groups=test_groups))
    return replace(table, groups=vector.for_rows(table.count, table.ids))


def _split(table: FileRows, share: float, seed: int, options: ReadOptions) -> FileRows:
    labels = _labels(table, options)
    if options.has_classes:
        _check_class_sizes(labels)
    groups = _groups(table)
    kept, held = Units(table.count, groups and groups.codes).hold_out(labels.strata, share, seed)

    def part(numbers: np.ndarray) -> FileRows:
        return replace(
            table,
            features=_some_rows(table.features, numbers, options),
            labels=np.asarray(table.labels)[numbers],
            ids=numbers if table.ids is None else table.ids[numbers],
            groups=groups and groups.codes[numbers],
        )

    whole = ", in whole groups" if groups else ""
    note = f"Held out {len(held) / table.count:.0%} of the rows for testing (stratified{whole}, seed {seed})."
    return replace(part(kept), test=part(held)).noting(note)


def _labels(table: FileRows, options: ReadOptions, name: str = "labels") -> Labels:
    return encode_targets(table.labels, options.task or "classification", name, rows=table.count)


def _check_class_sizes(labels: Labels) -> None:
    single = labels.classes[np.bincount(labels.codes) == 1].tolist()
    if len(single) == len(labels.codes):
        raise ValueError(
            "every row has a label of its own, so none can be tested; check `label_column` or `labels`, "
            'or predict numbers with `task="regression"`'
        )
    if single and not labels.look_measured:  # scoring warns of labels that look measured
        names = listing(map(repr, single))
        warnings.warn(f"classes of one row are too small to split, and are not tested: {names}", stacklevel=4)


def _some_rows(rows: Rows, numbers: np.ndarray, options: ReadOptions) -> Rows:
    if isinstance(rows, TableRows | SparseRows):
        return replace(rows, source=rows.source[numbers])
    return rows[numbers] if isinstance(rows, np.ndarray) and options.memory is None else Selected(rows, numbers)


def _groups(table: FileRows) -> Any:
    return None if table.groups is None else Labels.encode(table.groups, "the array of groups", rows=table.count)


def _dataset(name: str, table: FileRows, task: str | None) -> Dataset:
    groups = _groups(table)
    test: Any = table.test
    query_groups = None
    if groups and test and test.groups is not None:
        query_groups = groups.codes_of(test.groups, "the array of test groups", rows=test.count)
        if shared := np.sum(query_groups < len(groups.classes)):
            message = f"{shared:,} test rows are in groups that also have training rows, which flatters the test score"
            warnings.warn(message, stacklevel=3)
    return Dataset(
        name,
        table.features,
        np.asarray(table.labels),
        test and test.features,
        test and test.labels,
        groups and groups.codes,
        query_groups,
        table.feature_names,
        table.ids,
        tuple(dict.fromkeys(table.notes)),
        test and test.ids,
        task,
        tuple(map(table.column_title, range(min(table.features.shape[1], WIDEST_TABLE)))),
    )


def _warn_of_near_twins(table: FileRows) -> None:
    """Labels stay as written, but a slip of the hand should not make a class unnoticed."""
    spellings: dict[str, list[str]] = {}
    for label in Labels.encode(table.labels).classes.tolist():
        if isinstance(label, str):
            spellings.setdefault(re.sub(r"\.+0*$", "", fold(label)), []).append(repr(label))
    if twins := [" and ".join(found) for found in spellings.values() if len(found) > 1]:
        warnings.warn(f"these labels look alike, but count as different classes: {listing(twins)}", stacklevel=3)
