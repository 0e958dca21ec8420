"""Training rows and test rows, from the files that a user names.

`load_dataset` reads what is to be scored or learned from, and splits it. `read_data` reads rows as they stand, for
``neighbors``, ``predict``, ``transform``, ``update`` and ``calibrate``. Both give a `Dataset`. Side files are read by the
functions that `metricknn.data.readers` exports.
"""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.labels import Labels
from metricknn.data.names import fold, listing
from metricknn.data.readers import FileRows, ReadOptions, open_vector, read_table
from metricknn.data.readers.awa2 import SPLITS
from metricknn.data.readers.options import FileOptions
from metricknn.data.rows import Rows, Selected
from metricknn.data.schema import Schema
from metricknn.data.sparse import SparseRows
from metricknn.data.tables import WIDEST_TABLE, ColumnTypes, TableRows
from metricknn.data.tasks import read_targets as encode_targets
from metricknn.data.units import Units

_TEST_SIZE = 0.4


@dataclass(frozen=True, eq=False)
class Dataset:
    """What was read.

    Attributes:
        name: The file's name, or ``digits``.
        training: The rows; of a file that is split, its training part.
        test: The test rows, with their columns, classes and groups aligned to ``training``; or None.
        notes: How the files were understood, as sentences.
        times: Under ``time_column``, each training row's time. They rise.
        column_titles: What messages call each feature, for the narrow tables of which they may speak.
    """

    name: str
    training: Data
    test: Data | None = None
    notes: tuple[str, ...] = ()
    times: np.ndarray | None = None
    column_titles: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        rows, features = self.training.shape
        if self.training.labels is None:
            return f"{self.name}: {rows:,} rows, {features:,} features, no labels"
        test = "no" if self.test is None else f"{len(self.test):,}"
        return f"{self.name}: {rows:,} training rows, {test} test rows, {features:,} features, {self.training.task.summary}"

    references = property(lambda self: _rows(self.training))
    queries = property(lambda self: self.test and _rows(self.test))
    labels = property(lambda self: self.training.labels and self.training.labels.values)
    query_labels = property(lambda self: self.test and self.test.labels and self.test.labels.values)
    groups = property(lambda self: self.training.group_codes)
    query_groups = property(lambda self: self.test and self.test.group_codes)
    ids = property(lambda self: self.training.ids)
    query_ids = property(lambda self: self.test and self.test.ids)
    feature_names = property(lambda self: self.training.schema.names)


def _rows(data: Data) -> Any:
    return Data(data.rows, data.schema) if data.schema.is_coded else data.rows


def read_data(
    path: FilePath,
    *,
    like: Data | None = None,
    labels: FilePath | None = None,
    need_labels: bool = False,
    groups: FilePath | None = None,
    **layout: Unpack[FileOptions],
) -> Dataset:
    """A file's rows as they stand: nothing is held out, and labels and ids are read only if they are asked for.

    With ``like``, ``training`` holds the rows (of a split file, its test part), aligned to ``like``.
    """
    options = ReadOptions(**layout)
    if like is not None:
        schema = like.schema
        types = ColumnTypes(schema.text, schema.missing) if schema.is_coded else None
        options = replace(options, task=like.labels and like.labels.name).for_queries(schema.width, schema.names, types)
    table = read_labelled(path, labels, options) if need_labels or labels else read_table(path, options)
    return _dataset(Path(path).name, _with_groups(table, groups, options) if groups else table, options.task, like)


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
    table = replace(table, test=None)
    if groups and not options.group_column:
        table = _with_groups(table, groups, options)
    return _dataset(name, table, None)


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
        vector = open_vector(labels, options.label_column, options)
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
        test = replace(test, labels=open_vector(labels, options.label_column, options).for_rows(test.count, test.ids))
    if not test:
        return table
    if test.labels is None:
        raise ValueError("the test rows have no labels; give a file of them with `test_labels`")
    _labels(test, options, "the array of test labels")
    return replace(table, test=test).noting(*test.notes)


def _with_groups(table: FileRows, path: FilePath, options: ReadOptions) -> FileRows:
    """A file of groups covers the training rows, or those and then the test rows."""
    vector = open_vector(path, None, options)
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


def _data(table: FileRows, task: str | None, like: Data | None) -> Data:
    rows = table.features
    types = rows.types if isinstance(rows, TableRows) else ColumnTypes()
    schema = Schema(rows.shape[1], table.feature_names, types.text, types.missing, types.optional)
    data = Data(rows.source if isinstance(rows, TableRows) else rows, schema, ids=table.ids)
    if like is not None:
        return like.aligned(data, table.labels, table.groups)
    return data.labelled(table.labels, task or "classification", table.groups)


def _dataset(name: str, table: FileRows, task: str | None, like: Data | None = None) -> Dataset:
    training = _data(table, task, like)
    titles = tuple(map(table.column_title, range(min(training.shape[1], WIDEST_TABLE))))
    test = table.test and _data(table.test, task, training)
    return Dataset(name, training, test, tuple(dict.fromkeys(table.notes)), None, titles)


def _warn_of_near_twins(table: FileRows) -> None:
    """Labels stay as written, but a slip of the hand should not make a class unnoticed."""
    spellings: dict[str, list[str]] = {}
    for label in Labels.encode(table.labels).classes.tolist():
        if isinstance(label, str):
            spellings.setdefault(re.sub(r"\.+0*$", "", fold(label)), []).append(repr(label))
    if twins := [" and ".join(found) for found in spellings.values() if len(found) > 1]:
        warnings.warn(f"these labels look alike, but count as different classes: {listing(twins)}", stacklevel=3)
