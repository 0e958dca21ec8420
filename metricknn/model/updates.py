"""Adding and removing a model's references, with their labels, ids and groups."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.data import Data
from metricknn.data.joining import followed_by, marked
from metricknn.data.labels import as_text
from metricknn.data.rows import block_rows, spans
from metricknn.data.sparse import read_as_stored, values_per_row
from metricknn.data.tasks import Classification, Task
from metricknn.search import Segments

if TYPE_CHECKING:
    from metricknn.model.model import Model

_MOST_DIGITS = 18


def added(model: "Model", new: Data, ids: Any) -> "Model":
    """The model with more rows after its own, to which they have been aligned."""
    data = followed_by(model.data, new, new.ids if ids is None else ids, _next_id(model))
    projected = model.projection.view(new.rows)
    for span in spans(0, len(new), block_rows(ceil(values_per_row(projected)) or 1)):
        block: Any = read_as_stored(projected, span)
        model.segments.metric.check_range(block, "rows", span.start)
    _warn_of_outvoted(model, data.task)
    if model.data.groups and not new.groups:
        message = "the references have groups but the new rows have none, so each counts as a group; give `groups`"
        warnings.warn(message, stacklevel=3)
    if model.folds is not None:
        model = replace(model, folds=np.r_[model.folds, model.folds.max() + 1 + np.arange(len(new))])
    return _updated(model, data, model.segments.with_rows(new.rows), model.added + len(new))


def removed(model: "Model", ids: Any) -> "Model":
    """The model without the references that have these ids."""
    gone = marked(model.reference_ids, ids)
    kept = np.flatnonzero(~gone)
    if len(kept) < model.k:
        raise ValueError(f"that would leave {len(kept)} references, but the model's K is {model.k}; remove fewer")
    data = model.data.select(kept)
    groups = data.groups and data.groups.compacted()
    data = replace(data, labels=data.task.compacted(), ids=model.reference_ids[kept], groups=groups)
    if model.folds is not None:
        model = replace(model, folds=model.folds[kept])
    return _updated(model, data, model.segments.without(gone), int(np.sum(kept >= len(gone) - model.added)))


def _updated(model: "Model", data: Data, segments: Segments, added: int) -> "Model":
    """The model with the rows of these segments, which ``data`` describes."""
    data = replace(data, rows=segments.rows)
    if isinstance(weights := model.vote.class_weight, Mapping):
        # With every class named, the weight of one that has gone is not taken for a misspelling.
        named = {**dict.fromkeys(data.task.share_columns.tolist(), 1), **weights}
        model = replace(model, vote=replace(model.vote, class_weight=named))
    calibration = model.calibration
    if calibration is not None:
        changes = calibration.changes + abs(len(data) - len(model.data))
        calibration = replace(calibration, changes=changes, by_size=True)
    return replace(model, data=data, segments=segments, calibration=calibration, next_id=_next_id(model), added=added)


def _warn_of_outvoted(model: "Model", task: Task) -> None:
    """Warn of new classes that have too few rows for a majority, even where all of them are neighbours."""
    if not isinstance(task, Classification) or (model.vote.name, model.vote.class_weight) != ("uniform", None):
        return
    known = len(model.classes)
    for name, size in zip(task.class_names[known:], task.sizes[known:], strict=True):
        if 2 * size < model.k:
            warnings.warn(
                f"the new class {name!r} has only {size:,} of the {model.k} equal votes for a row, so it will seldom "
                "be predicted; add more rows of it, or make a model with a smaller K or a weighted vote",
                stacklevel=4,
            )
            return


def _next_id(model: "Model") -> int:
    return max(model.next_id, _next_number(model.reference_ids))


def _next_number(ids: np.ndarray) -> int:
    """One more than the largest of the ids that are whole numbers, or that read as such."""
    if ids.dtype.kind in "iuf":
        return max(int(ids.max()) + 1, 0)
    texts = map(as_text, ids.tolist())
    return max((int(text) for text in texts if text.isdecimal() and len(text) <= _MOST_DIGITS), default=-1) + 1
