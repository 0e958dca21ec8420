"""Adding and removing a model's references, with their labels and ids."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.labels import Labels, as_text
from metricknn.data.rows import Rows, blocks
from metricknn.data.sparse import SparseRows, is_sparse, read_sparse
from metricknn.data.targets import Targets
from metricknn.search import Segments

if TYPE_CHECKING:
    from metricknn.model.model import Model

_MOST_DIGITS = 18


def with_parts(model: "Model", segments: Segments, **parts: Any) -> "Model":
    """The model with other parts, its frozen statistics, and segments that may have been packed already."""
    changed = replace(model, statistics=model._statistics, **parts)
    vars(changed)["segments"] = segments
    return changed


def added(model: "Model", rows: Rows, labels: Any, ids: Any) -> "Model":
    """The model with these checked rows after its own."""
    count = rows.shape[0]
    all_labels = _labels_with(model.labels, labels, count)
    all_ids = _ids_with(model.reference_ids, ids, count, _next_id(model))
    projected = model.projection.view(rows)
    parts: Any = [(0, SparseRows(read_sparse(projected)))] if is_sparse(projected) else blocks(projected)
    for start, block in parts:
        model.fitted_metric.check_range(block, "rows", start)
    return _updated(model, model.segments.with_rows(rows), all_labels, all_ids, (model.added or 0) + count)


def removed(model: "Model", ids: Any) -> "Model":
    """The model without the references that have these ids."""
    gone = _marked(model.reference_ids, ids)
    left = int(np.sum(~gone))
    if left < model.k:
        raise ValueError(f"that would leave {left} references, but the model's K is {model.k}; remove fewer")
    still_added = int(np.sum(~gone[len(gone) - (model.added or 0) :]))
    labels = _labels_without(model.labels, gone)
    return _updated(model, model.segments.without(gone), labels, model.reference_ids[~gone], still_added)


def _updated(model: "Model", segments: Segments, labels: Labels, ids: np.ndarray, added: int) -> "Model":
    calibration = model.calibration
    if calibration is not None:
        changes = abs(len(ids) - len(model.labels.codes))
        calibration = replace(calibration, changes=calibration.changes + changes)
    projection = model.projection
    if projection.held_out_fingerprints is None and len(projection.held_out_among(model.references)):
        projection = projection.learned_from(model.references)  # row numbers would not outlast a removal
    return with_parts(
        model,
        segments,
        references=segments.rows(),
        labels=labels,
        projection=projection,
        ids=ids,
        calibration=calibration,
        next_id=_next_id(model),
        added=added or None,
    )


def _next_id(model: "Model") -> int:
    return max(model.next_id or 0, _next_number(model.reference_ids))


def _labels_with(known: Labels, labels: Any, rows: int) -> Labels:
    """The known labels and then these, of which there must be ``rows``. New classes get the next codes."""
    if np.isscalar(labels):
        labels = np.atleast_1d(labels)
    if isinstance(known, Targets):
        return _targets_with(known, known.align(labels, "labels", rows=rows))
    given = Labels.encode(labels, rows=rows)
    codes = known.codes_of(given.classes, "labels")
    distinct, firsts = np.unique(codes, return_index=True)
    new_classes = given.classes[firsts[distinct >= len(known.classes)]]
    return Labels(np.concatenate([known.codes, codes[given.codes]]), _appended(known.classes, new_classes))


def _labels_without(known: Labels, gone: np.ndarray) -> Labels:
    """The labels of the rows that are not marked. A class with no row left is dropped."""
    renumbered = Labels.encode(known.codes[~gone])
    return replace(known, codes=renumbered.codes, classes=known.classes[renumbered.classes])


def _next_number(ids: np.ndarray) -> int:
    """One more than the largest of the ids that are whole numbers, or that read as such."""
    if ids.dtype.kind in "iuf":
        return max(int(ids.max()) + 1, 0)
    texts = map(as_text, ids.tolist())
    return max((int(text) for text in texts if text.isdecimal() and len(text) <= _MOST_DIGITS), default=-1) + 1


def _ids_with(known: np.ndarray, ids: Any, rows: int, next_id: int) -> np.ndarray:
    """The known ids and then these, which must be new; for None, the numbers from ``next_id``."""
    if ids is None:
        return _appended(known, np.array(range(next_id, next_id + rows)))
    given = _checked(ids, rows)
    if len(given.classes) < rows:
        repeated = given.classes[np.bincount(given.codes) > 1]
        raise ValueError(f"the ids of the new rows repeat {_some(repeated)}; give each row its own")
    _, taken = _match(known, given.classes)
    if taken.any():
        raise ValueError(f"the model already has {_some(given.classes[taken])}; remove first, or give other ids")
    return _appended(known, given.classes)


def _marked(known: np.ndarray, ids: Any) -> np.ndarray:
    """Whether each of the known ids is among these, all of which must be known."""
    given = _checked(ids, None).classes
    marks, found = _match(known, given)
    if not found.all():
        raise ValueError(f"the model lacks {_some(given[~found])}; it has, for example, {_some(known[:3])}")
    return marks


def _appended(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Both vectors as one. The known values keep their type, and the new ones take it if they can without loss."""
    if not len(new):
        return known
    if known.dtype.kind == new.dtype.kind:
        return np.concatenate([known, new])
    texts = np.array([as_text(value) for value in new.tolist()])
    if known.dtype.kind in "SU":
        return np.concatenate([known, np.char.encode(texts) if known.dtype.kind == "S" else texts])
    if known.dtype.kind in "iuf":
        for dtype in (known.dtype, np.promote_types(known.dtype, np.int64)):
            with suppress(OverflowError, TypeError, ValueError), np.errstate(invalid="ignore", over="ignore"):
                numbers = new.astype(dtype)
                if numbers.tolist() == new.tolist() or np.array_equal(numbers.astype(str), texts):
                    return np.concatenate([known, numbers])
    return np.concatenate([known.astype(object), new.astype(object)])


def _targets_with(known: Targets, given: Targets) -> Targets:
    values = known.values
    if known.task == "multilabel":
        values = np.pad(values, ((0, 0), (0, given.values.shape[1] - values.shape[1])))
    return Targets.of(np.concatenate([values, given.values]), known.task, given.names)


def _checked(ids: Any, rows: int | None) -> Labels:
    if isinstance(ids, set | frozenset | range):
        ids = list(ids)
    elif not isinstance(ids, list | tuple):
        ids = np.atleast_1d(to_numpy(ids))
    given = Labels.encode(ids, "ids", rows=rows)
    if given.classes.dtype == bool:
        raise TypeError("ids are numbers or text, but these are booleans; for a mask, give model.reference_ids[mask]")
    return given


def _match(known: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the known are given, and which of the given are known. As with labels, ``"7"`` meets ``7``."""
    if known.dtype.kind != given.dtype.kind or known.dtype.kind == "O":
        numbered = Labels.encode(known, "ids")
        given = numbered.codes_of(given, "ids") if len(given) else np.arange(0)
        known = numbered.codes
    marks = np.isin(known, given)
    return marks, np.isin(given, known[marks])


def _some(ids: np.ndarray) -> str:
    shown = ", ".join(map(repr, ids[:3].tolist()))
    more = f" and {len(ids) - 3:,} more" if len(ids) > 3 else ""
    return f"the id{'s' * (len(ids) > 1)} {shown}{more}"
