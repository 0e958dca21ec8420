"""The kinds of supervision: class labels, pairs, triplets and numbers."""

from typing import Any

from metricknn.data.copies import copy_groups
from metricknn.data.labels import Labels
from metricknn.data.rows import Rows
from metricknn.data.targets import Targets, encode_targets
from metricknn.data.validation import check_choice
from metricknn.learning.supervision.base import Batch, Relations, Supervision
from metricknn.learning.supervision.classes import Classes, UnseenClasses, class_supervision
from metricknn.learning.supervision.numbers import Numbers
from metricknn.learning.supervision.pairs import RowPairs, TwoRowClasses
from metricknn.learning.supervision.triplets import RowTriplets

__all__ = ["Batch", "Classes", "Relations", "Supervision", "UnseenClasses", "supervision_of"]


def supervision_of(
    features: Rows,
    labels: Any,
    *,
    pairs: Any,
    similar: Any,
    triplets: Any,
    groups: Any,
    task: str | None,
    validate: str,
    score: str | None,
) -> Supervision:
    """The supervision that these keywords of `learn` stand for."""
    offered = {"labels": labels, "`pairs`": pairs, "`triplets`": triplets}
    given = [name for name, value in offered.items() if value is not None]
    if len(given) != 1:
        found = " and ".join(given) or "none"
        advice = f'; without labels, name the method as `method="{labels}"`' if isinstance(labels, str) else ""
        raise ValueError(f"learning takes one of labels, `pairs` and `triplets`, but was given {found}{advice}")
    if similar is not None and pairs is None:
        raise ValueError("`similar` says which of the pairs are alike; give `pairs` too, as row numbers")
    check_choice("validate", validate, ("rows", "classes"))
    count = features.shape[0]
    if groups is not None:
        groups = Labels.encode(groups, "groups", rows=count).codes
    copies = copy_groups(features)
    known = None if labels is None else encode_targets(labels, task, rows=count)
    if known is not None and not isinstance(known, Targets):
        classes = class_supervision(known, groups, copies, validate, score)
        if score is None and not isinstance(classes, UnseenClasses) and TwoRowClasses.suit(known.codes):
            return TwoRowClasses(known.codes, groups, copies)
        return classes
    if validate != "rows" or score is not None:
        raise ValueError("`validate` and `score` apply only to class labels; leave them out")
    if known is not None:
        return Numbers.of(known, groups, copies)
    if pairs is not None:
        return RowPairs.of(pairs, similar, count, groups, copies)
    return RowTriplets.of(triplets, count, groups, copies)
