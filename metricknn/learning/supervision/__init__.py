"""The kinds of supervision: class labels, pairs, triplets and numbers."""

from typing import Any

from metricknn.data.arrays import to_numpy
from metricknn.data.data import Data
from metricknn.data.tasks import Classification, Task, read_targets
from metricknn.data.units import Units
from metricknn.data.validation import check_choice
from metricknn.learning.supervision.base import Batch, Relations, Supervision
from metricknn.learning.supervision.classes import Classes, UnseenClasses, class_supervision
from metricknn.learning.supervision.numbers import Numbers
from metricknn.learning.supervision.pairs import RowPairs, TwoRowClasses
from metricknn.learning.supervision.triplets import RowTriplets

__all__ = ["Batch", "Classes", "Relations", "Supervision", "UnseenClasses", "supervision_of"]


def supervision_of(
    data: Data,
    labels: Any,
    *,
    pairs: Any,
    similar: Any,
    triplets: Any,
    task: str | None,
    validate: str,
    score: str | None,
    takes_classes: bool,
) -> Supervision:
    """The supervision that these keywords of `learn` stand for."""
    if labels is None and pairs is None and triplets is None:
        labels = data.labels
    offered = {"labels": labels, "`pairs`": pairs, "`triplets`": triplets}
    given = [name for name, value in offered.items() if value is not None]
    if len(given) != 1:
        found = " and ".join(given) or "none"
        advice = f'; without labels, name the method as `method="{labels}"`' if isinstance(labels, str) else ""
        raise ValueError(f"learning takes one of labels, `pairs` and `triplets`, but was given {found}{advice}")
    if similar is not None and pairs is None:
        raise ValueError("`similar` says which of the pairs are alike; give `pairs` too, as row numbers")
    check_choice("validate", validate, ("rows", "classes"))
    # A chain knows rows by their content, so here copies stay together even in a discrete table.
    units = Units(len(data), data.group_codes, data.copies, data.moments)
    if labels is not None:
        if task is None and not takes_classes and _are_numbers(labels):
            task = "regression"
        labels = read_targets(labels, task, rows=len(data))
    if takes_classes and isinstance(labels, Classification):
        classes = class_supervision(labels, units, validate, score)
        if score is None and type(classes) is Classes and TwoRowClasses.suit(labels.codes):
            return TwoRowClasses(labels, units)
        return classes
    if validate != "rows" or score is not None:
        raise ValueError("`validate` and `score` apply only to class labels; leave them out")
    if labels is not None:
        return Numbers.of(labels, units)
    return RowTriplets.of(triplets, units) if pairs is None else RowPairs.of(pairs, similar, units)


def _are_numbers(labels: Any) -> bool:
    """Whether labels that nobody has given a task can be read as numbers."""
    try:
        return not isinstance(labels, Task) and bool(to_numpy(labels).astype(float).size)
    except (TypeError, ValueError):
        return False
