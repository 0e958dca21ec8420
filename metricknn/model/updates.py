"""Adding and removing a model's references, with their labels, ids and groups."""

from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.data import Data
from metricknn.data.labels import Labels, appended, as_text
from metricknn.data.rows import block_rows, spans
from metricknn.data.sparse import read_as_stored, values_per_row
from metricknn.search import Segments

if TYPE_CHECKING:
    from metricknn.model.model import Model

_MOST_DIGITS = 18


def added(model: "Model", new: Data, ids: Any) -> "Model":
    """The model with more rows after its own, to which they have been aligned."""
    old = model.data
    all_ids = _ids_with(old.row_names, new.ids if ids is None else ids, len(new), _next_id(model))
    projected = model.projection.view(new.rows)
    for span in spans(0, len(new), block_rows(ceil(values_per_row(projected)) or 1)):
        block: Any = read_as_stored(projected, span)
        model.segments.metric.check_range(block, "rows", span.start)
    data = replace(old, labels=old.task.followed_by(new.task), ids=all_ids, groups=_groups_with(old, new, all_ids))
    if old.items is not None or new.items is not None:
        items = [np.full(len(part), "", object) if part.items is None else part.items for part in (old, new)]
        data = replace(data, items=np.concatenate(items))
    if old.moments is not None:
        data = replace(data, moments=np.r_[old.moments, old.moments.max() + 1 + np.arange(len(new))])
    return _updated(model, data, model.segments.with_rows(new.rows), model.added + len(new))


def removed(model: "Model", ids: Any) -> "Model":
    """The model without the references that have these ids."""
    gone = _marked(model.reference_ids, ids)
    kept = np.flatnonzero(~gone)
    if len(kept) < model.k:
        raise ValueError(f"that would leave {len(kept)} references, but the model's K is {model.k}; remove fewer")
    data = model.data.select(kept)
    groups = data.groups and data.groups.compacted()
    data = replace(data, labels=data.task.compacted(), ids=model.reference_ids[kept], groups=groups)
    return _updated(model, data, model.segments.without(gone), int(np.sum(kept >= len(gone) - model.added)))


def _updated(model: "Model", data: Data, segments: Segments, added: int) -> "Model":
    """The model with the rows of these segments, which ``data`` describes."""
    data = replace(data, rows=segments.rows())
    calibration = model.calibration
    if calibration is not None:
        changes = calibration.changes + abs(len(data) - len(model.data))
        calibration = replace(calibration, changes=changes, by_size=True)
    return replace(model, data=data, segments=segments, calibration=calibration, next_id=_next_id(model), added=added)


def _groups_with(old: Data, new: Data, ids: np.ndarray) -> Labels | None:
    """The groups of the old rows and then of the new. Where only one side has any, each other row is a group."""
    if old.groups is None and new.groups is None:
        return None

    def alone(some: np.ndarray) -> list[str]:
        return [f"id {as_text(name)}" for name in some.tolist()]

    known = old.groups or Labels.encode(alone(ids[: len(old)]))
    return known.followed_by(known.aligned(new.groups or alone(ids[len(old) :])))


def _next_id(model: "Model") -> int:
    return max(model.next_id, _next_number(model.reference_ids))


def _next_number(ids: np.ndarray) -> int:
    """One more than the largest of the ids that are whole numbers, or that read as such."""
    if ids.dtype.kind in "iuf":
        return max(int(ids.max()) + 1, 0)
    texts = map(as_text, ids.tolist())
    return max((int(text) for text in texts if text.isdecimal() and len(text) <= _MOST_DIGITS), default=-1) + 1


def _ids_with(known: np.ndarray, ids: Any, rows: int, next_id: int) -> np.ndarray:
    """The known ids and then these, which must be new; for None, the numbers from ``next_id``."""
    if ids is None:
        return appended(known, np.array(range(next_id, next_id + rows)))
    given = _checked(ids, rows)
    if len(given.classes) < rows:
        repeated = given.classes[np.bincount(given.codes) > 1]
        raise ValueError(f"the ids of the new rows repeat {_some(repeated)}; give each row its own")
    _, taken = _match(known, given.classes)
    if taken.any():
        raise ValueError(f"the model already has {_some(given.classes[taken])}; remove first, or give other ids")
    return appended(known, given.classes)


def _marked(known: np.ndarray, ids: Any) -> np.ndarray:
    """Whether each of the known ids is among these, all of which must be known."""
    given = _checked(ids, None).classes
    marks, found = _match(known, given)
    if not found.all():
        raise ValueError(f"the model lacks {_some(given[~found])}; it has, for example, {_some(known[:3])}")
    return marks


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
