"""The kinds of supervision: class labels, pairs, triplets, judgements and numbers."""

from typing import Any

from metricknn.data.arrays import to_numpy
from metricknn.data.data import Data
from metricknn.data.tasks import Classification, Task, read_targets
from metricknn.data.units import Units
from metricknn.data.validation import check_choice
from metricknn.learning.supervision.base import Batch, Relations, Supervision
from metricknn.learning.supervision.classes import Classes, class_supervision
from metricknn.learning.supervision.constraints import USUAL_SCORE
from metricknn.learning.supervision.judgements import Judgements
from metricknn.learning.supervision.numbers import Numbers
from metricknn.learning.supervision.pairs import RowPairs, TwoRowClasses
from metricknn.learning.supervision.triplets import RowTriplets

__all__ = ["Batch", "Classes", "Relations", "Supervision", "supervision_of"]

_ONE_KIND = "learning takes one of labels, `pairs`, `triplets` and `relevant`, but was given"


def supervision_of(
    data: Data,
    labels: Any,
    *,
    pairs: Any,
    similar: Any,
    triplets: Any,
    queries: Any,
    relevant: Any,
    task: str | None,
    validate: str,
    score: str | None,
    takes_classes: bool,
) -> tuple[Data, Supervision]:
    """The rows to learn from, which take in any queries, and the supervision that these keywords of `learn` give."""
    known = data.labels if labels is None else labels
    kinds = {"`pairs`": pairs, "`triplets`": triplets, "`relevant`": queries if relevant is None else relevant}
    stated = [name for name, value in kinds.items() if value is not None]
    if len(stated) > 1 or (not stated and known is None):
        raise ValueError(f"{_ONE_KIND} {' and '.join(stated) or 'none'}")
    if similar is not None and pairs is None:
        raise ValueError("`similar` says which of the pairs are alike; give `pairs` too, as row numbers")
    # A chain knows rows by their content, so here copies stay together even in a discrete table.
    units = Units(len(data), data.group_codes, data.copies, data.moments)
    supervision: Supervision
    if stated == ["`relevant`"]:
        data, supervision = Judgements.of(data, queries, relevant)
    elif stated:
        supervision = RowTriplets.of(triplets, units) if pairs is None else RowPairs.of(pairs, similar, units)
    else:
        supervision = _of_labels(known, task, units, takes_classes)
    if check_choice("validate", validate, ("rows", "classes")) == "classes":
        supervision = supervision.for_new_classes(known)
    elif stated and labels is not None:
        advice = f'; without labels, name the method as `method="{labels}"`' if isinstance(labels, str) else ""
        raise ValueError(f"{_ONE_KIND} labels and {stated[0]}{advice}")
    return data, supervision if score is None else supervision.scored_by(score)


def _of_labels(labels: Any, task: str | None, units: Units, takes_classes: bool) -> Supervision:
    if task is None and not takes_classes and _are_numbers(labels):
        task = "regression"
    labels = read_targets(labels, task, rows=units.count)
    if not (takes_classes and isinstance(labels, Classification)):
        return Numbers.of(labels, units)
    classes = class_supervision(labels, units)
    as_pairs = type(classes) is Classes and TwoRowClasses.suit(labels.codes)
    return TwoRowClasses(labels, units, USUAL_SCORE) if as_pairs else classes


def _are_numbers(labels: Any) -> bool:
    """Whether labels that nobody has given a task can be read as numbers."""
    try:
        return not isinstance(labels, Task) and bool(to_numpy(labels).astype(float).size)
    except (TypeError, ValueError):
        return False
