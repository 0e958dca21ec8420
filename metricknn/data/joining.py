"""Two sets of rows as one, with their labels, groups and items; and the matching of their ids."""

from dataclasses import replace
from typing import Any

import numpy as np

from metricknn.data.anonymous import as_saved, digest
from metricknn.data.arrays import to_numpy
from metricknn.data.data import Data
from metricknn.data.labels import Labels, appended, as_text
from metricknn.data.names import listing
from metricknn.data.stacked import stack


def joined(first: Data, later: Data, kind: str) -> Data:
    """Aligned rows as one. If the later rows' names would be ambiguous, each gets the word ``kind`` before it."""
    ids = later.row_names
    names = set(map(as_text, ids.tolist()))
    if len(names) < len(ids):
        ids = np.arange(len(ids))
    are_numbered_apart = first.ids is None and ids.dtype.kind == "i"
    if len(names) < len(ids) or are_numbered_apart or not names.isdisjoint(map(as_text, first.row_names.tolist())):
        ids = np.array([f"{kind} {as_text(name)}" for name in ids.tolist()])
    return replace(followed_by(first, later, ids), rows=stack([first.rows, later.rows]))


def followed_by(old: Data, new: Data, ids: Any, next_id: int = 0) -> Data:
    """All that is known of the old rows and then of the new, but for ``rows`` itself, which the caller joins."""
    old.schema.check_encoder(new.schema.encoder, "rows", with_prompt=True)
    all_ids = _ids_with(old.row_names, ids, len(new), next_id)
    labels = old.labels and old.task.followed_by(new.task)
    data = replace(old, labels=labels, ids=all_ids, groups=_groups_with(old, new, all_ids))
    if old.items is not None or new.items is not None:
        items = [np.full(len(part), "", object) if part.items is None else part.items for part in (old, new)]
        data = replace(data, items=np.concatenate(items))
    if old.moments is not None:
        data = replace(data, moments=np.r_[old.moments, old.moments.max() + 1 + np.arange(len(new))])
    return data


def _groups_with(old: Data, new: Data, ids: np.ndarray) -> Labels | None:
    """The groups of the old rows and then of the new. Where only one side has any, each other row is a group."""
    if old.groups is None and new.groups is None:
        return None

    def alone(some: np.ndarray) -> list[str]:
        return [f"id {digest(name)}" for name in some.tolist()]

    known = old.groups or Labels.encode(alone(ids[: len(old)]))
    return known.followed_by(known.aligned(new.groups or alone(ids[len(old) :])))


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


def marked(known: np.ndarray, ids: Any) -> np.ndarray:
    """Whether each of the known ids is among these, all of which must be known."""
    given = _checked(ids, None).classes
    marks, found = _match(known, given)
    if not found.all():
        raise ValueError(f"the model lacks {_some(given[~found])}; it has, for example, {_some(known[:3])}")
    return marks


def _checked(ids: Any, rows: int | None) -> Labels:
    is_collection = isinstance(ids, list | tuple | set | frozenset | range)
    given = Labels.encode(list(ids) if is_collection else np.atleast_1d(to_numpy(ids)), "ids", rows=rows)
    if given.classes.dtype == bool:
        raise TypeError("ids are numbers or text, but these are booleans; for a mask, give model.reference_ids[mask]")
    return given


def _match(known: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the known are given, and which of the given are known. As with labels, ``"7"`` meets ``7``."""
    if known.dtype.kind != given.dtype.kind or known.dtype.kind == "O":
        numbered = Labels.encode(known, "ids")
        given = numbered.aligned(as_saved(given, known), "ids").codes if len(given) else np.arange(0)
        known = numbered.codes
    marks = np.isin(known, given)
    return marks, np.isin(given, known[marks])


def _some(ids: np.ndarray) -> str:
    return f"the id{'s' * (len(ids) > 1)} {listing(map(repr, ids.tolist()))}"
