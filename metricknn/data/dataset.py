"""Training rows and test rows, from the files that a user names.

`load_dataset` reads what is to be scored or learned from, and splits it. `read_data` reads rows as they stand, for
``neighbors``, ``predict``, ``transform``, ``update`` and ``calibrate``. Both give a `Dataset`.
"""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from metricknn.data.cell_values import GAP
from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.names import LABEL_NAMES, fold, listing
from metricknn.data.readers import npz_arrays, read_file, text_column_names
from metricknn.data.readers.awa2 import SPLITS
from metricknn.data.readers.contents import Dataset, dataset_of
from metricknn.data.readers.items import EMBEDDED
from metricknn.data.readers.options import FileOptions, ReadOptions
from metricknn.data.readers.signatures import check_layout
from metricknn.data.readers.source import Source
from metricknn.data.readers.vectors import Vector, open_groups, open_vector
from metricknn.data.rows import read
from metricknn.data.sparse import is_sparse, read_as_stored
from metricknn.data.tasks import Classification
from metricknn.data.time_order import TimeOrder
from metricknn.data.units import Units
from metricknn.data.unlabelled import by_label, without_labels

__all__ = ["Dataset", "load_dataset", "read_data"]

_TEST_SIZE = 0.4
_ROWS_TO_DOUBT = 10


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
    unlabelled: FilePath | None = None,
    seed: int = 0,
    **layout: Unpack[FileOptions],
) -> Dataset:
    """Read features and labels as the command line does. Without a path, scikit-learn's digits.

    Args:
        path: A file of any supported format, or a folder of Parquet parts or of AwA2.
        labels: A file of labels, where ``path`` does not hold them.
        test: A file of test rows, with ``test_labels`` if it does not hold theirs.
        test_size: Where the files give no test rows, the share to hold out: 0.4, or 0 for none.
        split: With False, no rows are held out, and only test rows that the files give are kept.
        need_labels: With False, labels and identifiers are read only if the file names them as such.
        groups: A file, or a column or array of ``path``, whose groups the split keeps whole.
        unlabelled: A file of more rows, whose labels are not read. They become `Dataset.unlabelled`, as do rows with
            an empty label under ``partly_labelled=True``. Labels are then too few to hold any out unasked.
        seed: Seeds the split.
        layout: The fields of `ReadOptions`, such as ``label_column``, ``id_column``, ``time_column`` and ``memory``.
    """
    if test_size is not None and not 0 <= test_size < 1:
        raise ValueError(f"`test_size` must be at least 0 and below 1, but is {test_size}")
    options = ReadOptions(**layout, labelled=need_labels, by_name=not need_labels, joins=bool(test_labels and not test))
    options, grouping = _prepared(options, groups, [path, test, unlabelled], [labels, test_labels])
    if path and test and Path(test).name == SPLITS and Path(test).resolve().parent == Path(path).resolve().parent:
        path = test  # that file picks the training rows too
        test = None
    if unlabelled:
        options = replace(options, partly_labelled=True)
        if EMBEDDED in npz_arrays(unlabelled):  # then the other texts or images get its encoder
            options = replace(options, like=read_file(unlabelled, ReadOptions(memory=options.memory)).training)
        elif options.categorical is True and Path(unlabelled).is_file():
            options = replace(options, categories=text_column_names(unlabelled, options))
    found = _digits(labels, options) if path is None else _read(path, labels, options)
    if found.training.labels is None:
        if test:
            raise ValueError("`test` rows are scored by labels, but the data has none; give `labels`, or no `test`")
        if found.test:
            found = replace(found, test=None).noting(f"{found.name}: left out its {len(found.test):,} test rows.")
        split = False
    else:
        found = _with_test(found, test, test_labels, options)
    found = _with_groups(found, grouping)
    if found.training.groups and found.training.groups.sizes.max() == 1:
        warnings.warn("every row is in a group of its own, so nothing is kept together; check `groups`", stacklevel=2)
    if unlabelled or (options.partly_labelled and need_labels):
        found = _with_unlabelled(found, unlabelled, options)
    if (test_size and found.test) or (test_size is not None and test):
        raise ValueError("the files give the test rows; leave out `test_size`")
    if test_size and not split:
        raise ValueError("nothing is held out without labels, or under `split=False`; leave out `test_size`")
    if test_size == 0:
        found = replace(found, test=None)
    elif test_size is None and split and not (found.test or found.unlabelled):
        test_size = _TEST_SIZE
    if isinstance(classes := found.training.labels, Classification):
        _check_classes(classes, to_split=bool(test_size))
    if found.times is not None:
        found = _in_time_order(found, found.times, test_size, options)
    elif test_size:
        found = _split(found, test_size, seed, options)
    found = _with_test_aligned(found)
    if test and found.test:
        _check_categories(found.training, found.test, Path(test).name)
    return found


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

    With ``like``, ``training`` holds the rows (of a split file, its test part), aligned to ``like``. The columns
    that gave ``like`` its labels, ids and groups give them here too, unless ``layout`` names others.
    """
    options, grouping = _prepared(ReadOptions(**layout, labelled=need_labels), groups, [path], [labels])
    if like is None:
        return _with_test_aligned(_with_groups(_read(path, labels, options), grouping))
    as_queries = replace(options.for_queries(like), partly_labelled=options.partly_labelled)
    found = _with_groups(_read(path, labels, as_queries), grouping)
    if not options.label_column:
        _check_label_column(like, found)
    rows = like.aligned(found.training, name=found.name)
    _check_categories(like, rows, found.name)
    return _with_test_aligned(replace(found, training=rows))


def _check_label_column(like: Data, found: Dataset) -> None:
    """Refuse labels that were found in another column than the references', unless those had a usual name.

    Even then, this column needs a usual name too, or one of their classes.
    """
    known, taken = (set(map(fold, data.columns.get("labels", ()))) for data in (like, found.training))
    if not (known and taken) or known == taken:
        return
    labels = found.training.labels
    shares_a_class = like.labels and labels and not like.task.is_foreign(labels)
    if not ((known <= set(LABEL_NAMES) or not like.labels) and (shares_a_class or taken <= set(LABEL_NAMES))):
        raise ValueError(
            f"{found.name} lacks {listing(map(repr, like.columns['labels']))}, which held the references' labels; "
            "name the column that holds them with `label_column`"
        )


def _prepared(
    options: ReadOptions, groups: FilePath | None, files: list[FilePath | None], side_files: list[FilePath | None]
) -> tuple[ReadOptions, Vector | None]:
    """The checked options for these files of rows, and the ``groups`` if those name a file and not a column."""
    if not (groups and Path(str(groups)).is_file()):
        check_layout(options, files, side_files)
        return replace(options, group_column=str(groups) if groups else None), None
    check_layout(options, files, [*side_files, groups])
    vector = open_groups(groups, options)
    return vector.joining(options), vector


def _digits(labels: FilePath | None, options: ReadOptions) -> Dataset:
    from sklearn.datasets import load_digits

    if labels or options.column_names or options.asks_for_items:
        raise ValueError(
            "the built-in digits lack the file, column, array or texts that were named; give a file of data"
        )
    rows, classes = load_digits(return_X_y=True)
    found = dataset_of(Source.of("digits", options), rows, {"labels": classes})
    return found.noting("No DATA was given, so this runs on scikit-learn's digits.")


def _read(path: FilePath, labels: FilePath | None, options: ReadOptions) -> Dataset:
    """A file's rows with their labels, which are its own or those of the file ``labels``."""
    if labels is None:
        found = read_file(
            path, replace(options, labelled=options.labelled or bool(options.label_column and not options.like))
        )
    else:
        vector = open_vector(labels, options)
        unlabelled = replace(options, label_column=None, labelled=False, rows=len(vector.values))
        found = read_file(path, vector.joining(unlabelled))
        if Path(path).is_dir() and found.training.items is not None and found.training.texts is None:
            # Nobody chose the order of a folder's images, so names must meet them.
            vector = replace(vector, asked=any(not str(ids[0]).isdecimal() for ids in vector.ids.values()))
        training, notes = _labelled(found.training, vector, options)
        found = replace(found, training=training).noting(*notes)
    return replace(found, name=Path(path).resolve().name)


def _labelled(data: Data, vector: Vector, options: ReadOptions) -> tuple[Data, list[str]]:
    values, notes = vector.for_rows(data)
    labels = options.read_labels(values, f"the array of labels in {vector.file}", len(data))
    return replace(data, labels=labels), notes


def _with_test(found: Dataset, path: FilePath | None, labels: FilePath | None, options: ReadOptions) -> Dataset:
    options = replace(options.for_queries(found.training), labelled=True, by_name=False)
    if path:
        return found.with_test(_read(path, labels, options))
    if labels:
        if not found.test:
            raise ValueError("`test_labels` needs test rows; give them with `test`")
        rows, notes = _labelled(found.test, open_vector(labels, options), options)
        return replace(found, test=rows).noting(*notes)
    if found.test and found.test.labels is None:
        raise ValueError("the test rows have no labels; give a file of them with `test_labels`")
    return found


def _with_groups(found: Dataset, vector: Vector | None) -> Dataset:
    """A file of groups covers the training rows, or those and then the test rows."""
    if vector is None:
        return found
    training, test = found.training, found.test
    count = len(training)
    if test and len(vector.values) >= count + len(test):
        groups, notes = vector.for_rows(training, test)
        groups, later = np.split(groups, [count])
        test = test.labelled(None, groups=later)
    else:
        groups, notes = vector.for_rows(training)
    return replace(found, training=training.labelled(None, groups=groups), test=test).noting(*notes)


def _with_unlabelled(found: Dataset, path: FilePath | None, options: ReadOptions) -> Dataset:
    """The dataset with the rows whose label is empty set apart, and with those of the file ``path`` after them."""
    training = found.training
    parts = []
    if isinstance(training.labels, Classification):
        # Blanks hid whether the labels look measured, so only then is that asked again.
        task = options.task if "" in training.labels.class_names else Classification.name
        training, blank = by_label(training, training.labels.values, task)
        parts += [blank] if blank else []
    if path:
        like = replace(options.for_queries(training), labelled=False, label_column=None, partly_labelled=True)
        more = _read(path, None, like)
        found = found.noting(*more.notes)
        if not training.schema.names:  # a sheet from select has no room for the names of sparse columns
            training = replace(training, schema=replace(training.schema, names=more.feature_names))
        training = training.ready_for(more.training)
        parts.append(more.training)
    if not parts:
        return found
    if found.times is not None:
        raise ValueError("rows without labels would let later rows teach earlier ones; leave them or `time_column` out")
    return replace(found, training=training, unlabelled=without_labels(training, parts))


def _check_classes(labels: Classification, to_split: bool) -> None:
    """Labels stay as written, but a slip of the hand should not make a class unnoticed, nor leave one untested."""
    spellings: dict[str, list[str]] = {}
    for label in labels.classes.tolist():
        if isinstance(label, str):
            spellings.setdefault(re.sub(r"^'|\.+0*$", "", fold(label)), []).append(repr(label))
    if twins := [" and ".join(found) for found in spellings.values() if len(found) > 1]:
        warnings.warn(f"these labels look alike, but count as different classes: {listing(twins)}", stacklevel=3)
    single = labels.classes[labels.sizes == 1].tolist() if to_split else []
    if len(single) == len(labels.codes):
        raise ValueError(
            "every row has a label of its own, so none can be tested; check `label_column` or `labels`, "
            'or predict numbers with `task="regression"`'
        )
    if single and not labels.look_measured:  # scoring warns of labels that look measured
        names = listing(map(repr, single))
        warnings.warn(f"classes of one row are too small to split, and are not tested: {names}", stacklevel=3)


def _check_categories(known: Data, later: Data, file: str) -> None:
    """Warn of a column none of whose categories the references have: two programs may write them differently."""
    schema = known.schema
    if not schema.text or min(len(known), len(later)) < _ROWS_TO_DOUBT:
        return
    ours, theirs = read(known.rows), read(later.rows)
    for place in schema.text:
        codes = theirs[theirs[:, place] != GAP, place]
        if len(codes) and not np.isin(codes, ours[:, place]).any():
            warnings.warn(
                f"{schema.title(place)} of {file} has none of the references' categories, so it counts for "
                "nothing; check that both files write them alike",
                stacklevel=3,
            )


def _split(found: Dataset, share: float, seed: int, options: ReadOptions) -> Dataset:
    data = found.training
    kept, held = Units(len(data), data.group_codes).hold_out(data.task.strata, share, seed)
    whole = ", in whole groups" if data.groups else ""
    note = f"Held out {len(held) / len(data):.0%} of the rows for testing (stratified{whole}, seed {seed})."
    return replace(found, training=_part(data, kept, options), test=_part(data, held, options)).noting(note)


def _in_time_order(found: Dataset, times: np.ndarray, share: float | None, options: ReadOptions) -> Dataset:
    """The training rows sorted by time, less the latest ``share`` of them, which become the test rows."""
    data = found.training
    kept = np.argsort(times, kind="stable")
    if share:
        kept, held = TimeOrder(times).hold_out(share)
        note = f"Held out the latest {len(held) / len(data):.0%} of the rows for testing, from {times[held[0]]}."
        found = replace(found, test=_part(data, held, options)).noting(note)
        if data.groups and (shared := np.isin(data.groups.codes[kept], data.groups.codes[held])).any():
            if shared.all():
                raise ValueError(
                    "every group has rows among the latest, so no split in time order can keep the groups whole; "
                    "leave out `groups` or `time_column`"
                )
            kept = kept[~shared]
            found = found.noting(f"Left out {shared.sum():,} earlier rows, since their groups have test rows.")
    training = replace(_part(data, kept, options), moments=np.unique(times[kept], return_inverse=True)[1])
    return replace(found, training=training, times=times[kept])


def _part(data: Data, numbers: np.ndarray, options: ReadOptions) -> Data:
    """Some rows as if they alone had been read. They are copied, unless they are on disk or memory is bounded."""
    part = replace(data, ids=data.row_names).select(numbers)
    is_copied = is_sparse(data.rows) or (isinstance(data.rows, np.ndarray) and options.memory is None)
    rows = read_as_stored(part.rows) if is_copied else part.rows
    labels = part.labels and part.labels.compacted()
    return replace(part, rows=rows, labels=labels, groups=part.groups and part.groups.compacted())


def _with_test_aligned(found: Dataset) -> Dataset:
    if found.test is None:
        return found
    training = found.training.ready_for(found.test)
    test = training.aligned(found.test if training.labels else replace(found.test, labels=None), name="the test rows")
    if training.schema.text:
        test = replace(test, schema=replace(test.schema, spellings=found.test.schema.spellings))
    if training.groups and test.groups and (shared := np.sum(test.groups.codes < len(training.groups.classes))):
        warnings.warn(
            f"{shared:,} test rows are in groups that also have training rows; none meets a row of its own group",
            stacklevel=3,
        )
    return replace(found, training=training, test=test)
