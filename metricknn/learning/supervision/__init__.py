"""The kinds of supervision: class labels, numbers, pairs, triplets and judgements."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from metricknn.data.arrays import to_numpy
from metricknn.data.data import Data
from metricknn.data.tasks import Classification, read_targets
from metricknn.data.units import Units
from metricknn.data.validation import check_choice
from metricknn.learning.supervision.base import Batch, Relations, Supervision
from metricknn.learning.supervision.classes import Classes, UnseenClasses
from metricknn.learning.supervision.judgements import Judgements
from metricknn.learning.supervision.numbers import Numbers
from metricknn.learning.supervision.pairs import PairedClasses, RowPairs
from metricknn.learning.supervision.triplets import RowTriplets

__all__ = ["Batch", "Relations", "Supervision", "supervision_of"]

_ONE_KIND = "learning takes one of labels, `pairs`, `triplets` and `relevant`, but was given"


def supervision_of(
    data: Data,
    labels: Any,
    pairs: Any,
    similar: Any,
    triplets: Any,
    queries: Any,
    relevant: Any,
    task: str | None,
    score: str | None,
    by_class: bool,
    takes_classes: bool,
) -> tuple[Data, Supervision, Supervision]:
    """The rows to learn from, which take in any queries, and the teacher and the judge that `learn`'s keywords give."""
    known = data.labels if labels is None else labels
    kinds = {"`pairs`": pairs, "`triplets`": triplets, "`relevant`": queries if relevant is None else relevant}
    stated = [name for name, value in kinds.items() if value is not None]
    if len(stated) > 1 or (not stated and known is None):
        raise ValueError(f"{_ONE_KIND} {' and '.join(stated) or 'none'}")
    if stated and labels is not None and not by_class:
        advice = f'; without labels, name the method as `method="{labels}"`' if isinstance(labels, str) else ""
        raise ValueError(f"{_ONE_KIND} labels and {stated[0]}{advice}")
    if stated and task not in (None, Classification.name):
        raise ValueError(f"`task` says how labels are read, but the learning is from {stated[0]}; leave it out")
    if similar is not None and pairs is None:
        raise ValueError("`similar` says which of the pairs are alike; give `pairs` too, as row numbers")

    # A chain knows rows by their content, so here copies stay together even in a discrete table.
    units = Units(len(data), data.group_codes, data.copies, data.moments)
    teacher: Supervision
    if not stated:
        teacher = _of_labels(units, known, task, takes_classes)
    elif pairs is not None:
        teacher = RowPairs.of(units, pairs, similar)
    elif triplets is not None:
        teacher = RowTriplets.of(units, triplets)
    else:
        data, teacher = Judgements.of(data, queries, relevant)

    judge = teacher.for_new_classes(known) if by_class else _usual_judge(teacher, score)
    if score is None:
        return data, teacher, judge
    if not judge.scores:
        raise ValueError(f"{judge.kind} have a score of their own; leave `score` out")
    return data, teacher, replace(judge, score=check_choice("score", score, judge.scores))


def _of_labels(units: Units, labels: Any, task: str | None, takes_classes: bool) -> Supervision:
    if not (task or takes_classes):
        with suppress(TypeError, ValueError):  # labels that are not numbers get a column for each class
            to_numpy(labels).astype(float)
            task = "regression"
    labels = read_targets(labels, task, rows=units.count)
    if not (takes_classes and isinstance(labels, Classification)):
        return Numbers.of(units, labels)
    if len(labels.classes) == 1:
        raise ValueError(f"every label is {labels.classes.tolist()[0]!r}, but learning needs at least two classes")
    if len(labels.classes) == units.count:
        raise ValueError(
            "every row has a label of its own, but learning needs rows that share one; check them, "
            "or learn from numbers with the method mlkr"
        )
    return Classes(units, labels)


def _usual_judge(teacher: Supervision, score: str | None) -> Supervision:
    """The teacher itself, unless it has classes whose rows cannot be held out one by one."""
    if not isinstance(teacher, Classes):
        return teacher
    if teacher.lie_within_groups:
        return UnseenClasses.of(teacher)
    paired = PairedClasses.of_classes(teacher)
    return paired if paired and score in (None, *paired.scores) else teacher
