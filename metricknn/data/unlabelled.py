"""Rows of which only some have labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from metricknn.data.arrays import is_frame, is_missing
from metricknn.data.data import Data
from metricknn.data.joining import joined
from metricknn.data.labels import NoLabels, as_number, as_text, as_vector, check_length
from metricknn.data.tasks import Classification, Task, task_named


def known_labels(labels: Any, rows: int) -> tuple[np.ndarray, Any]:
    """The numbers of the rows whose label is not None, NaN or empty text, and those labels.

    A table of labels comes back whole, for the task to read or refuse.
    """
    values = as_vector(labels)
    if values.ndim != 1:
        return np.arange(rows), labels
    check_length(values, "labels", rows)
    cells = _cells(labels) if values.dtype.kind == "f" else values.tolist()
    known = np.flatnonzero([not (is_missing(cell) or (isinstance(cell, str) and not cell)) for cell in cells])
    found = [cells[row] for row in known]
    _refuse_minus_one(found)
    return known, found


def by_label(data: Data, labels: Any, task: str | None) -> tuple[Data, Data | None]:
    """The rows that have a class, as `Data.labelled` gives them, and any that have none. Each keeps its name."""
    if labels is None or isinstance(labels, Task) or task_named(task) is not Classification:
        return data.labelled(labels, task), None
    known, values = known_labels(labels, len(data))
    if len(known) == len(data):
        return data.labelled(labels, task), None
    if not len(known):
        raise NoLabels("no row has a label yet; fill some in, such as those of the rows that select chooses")
    named = replace(data, ids=data.row_names, labels=None)
    labelled = named.select(known).labelled(values, task)
    labelled = replace(labelled, groups=labelled.groups and labelled.groups.compacted())
    return labelled, named.select(np.delete(np.arange(len(data)), known))


def without_labels(training: Data, parts: list[Any]) -> Data:
    """One set of rows of any kind, or two, aligned to the ``training`` rows. Any labels of theirs are not read."""
    bare = (replace(part, labels=None) if isinstance(part, Data) else part for part in parts)
    first, *others = (training.aligned(part, name="`unlabelled`") for part in bare)
    for other in others:
        first = joined(first, other, "other")
    return replace(first, ids=first.row_names)


def new_rows(rows: Data, *others: Data | None) -> np.ndarray:
    """The numbers of the distinct rows that are not among the ``others``, by their values or by their items."""
    is_new = np.ones(len(rows), bool) if rows.copies is None else rows.copies == np.arange(len(rows))
    for other in filter(None, others):
        is_new &= ~rows.among(other.hashes)
        if rows.items is not None and other.items is not None:
            # Our own CSV has a ' before a text such as @ann, lest a spreadsheet run it.
            items = {text for item in other.items.tolist() for text in (item, item.removeprefix("'"))} - {""}
            is_new &= np.array([item not in items for item in rows.items.tolist()])
    return np.flatnonzero(is_new)


def _cells(labels: Any) -> list[Any]:
    """A column's values in their own type. As an array, whole numbers with gaps would be floats."""
    if is_frame(labels):
        from metricknn.data.tables import columns_of

        labels = columns_of(labels)[0].cells
    if hasattr(labels, "to_pylist"):
        return labels.to_pylist()
    return labels.to_list() if hasattr(labels, "to_list") else as_vector(labels).tolist()


def _refuse_minus_one(labels: list[Any]) -> None:
    """scikit-learn marks a row without a label by -1. On most rows, it may be that or a class."""
    texts = [as_text(label).removesuffix(".0") for label in labels]
    classes = set(texts) - {"-1"}
    is_on_scale = any(as_number(name) and not name.isdecimal() for name in classes)
    if 2 * texts.count("-1") > len(texts) and len(classes) > 1 and not is_on_scale:
        raise ValueError(
            f"{texts.count('-1'):,} of the {len(texts):,} labels are -1, which may be a class, or scikit-learn's mark "
            "for a row without a label; put None or an empty cell for no label, or give that class another name"
        )
