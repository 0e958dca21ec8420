"""What `evaluate`, `tune`, `audit` and `study` do first with a caller's test rows."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from metricknn.data.copies import copied_rows
from metricknn.data.data import Data
from metricknn.data.split import Split, is_splitter
from metricknn.data.units import Units
from metricknn.data.validation import check_count
from metricknn.evaluation.chance import equal_by_chance
from metricknn.model import Model, Pipeline
from metricknn.scoring import Score
from metricknn.search import FittedMetric
from metricknn.transforms import Projection

_MOST_INFLATION = 1.25
"""Copies among the test rows may raise a score's variance by this factor unremarked. Intervals then cover 92%."""


def checked_pipeline(pipeline: object) -> Pipeline:
    """Refuse anything else than a pipeline."""
    if not isinstance(pipeline, Pipeline):
        raise TypeError(f"a pipeline must be a metricknn.Pipeline, but is a {type(pipeline).__name__}")
    return pipeline


def in_order_of(cv: Any, training: Data) -> Data:
    """The rows, marked as being in time order if ``cv`` says so. Learners and calibration then keep that order too."""
    if training.moments is not None or not is_splitter(cv):
        return training
    from sklearn.model_selection import TimeSeriesSplit

    return replace(training, moments=np.arange(len(training))) if isinstance(cv, TimeSeriesSplit) else training


def read_test(training: Data, queries: Any, labels: Any, groups: Any) -> Data | None:
    """The test rows, aligned to the training rows; None if there are none."""
    if queries is None and labels is None:
        if groups is not None:
            raise ValueError("`query_groups` are those of the queries; give queries too, or leave them out")
        return None
    test = None if queries is None else training.aligned(queries, labels, groups)
    if test is None or test.labels is None:
        raise ValueError("queries and query_labels go together: give both, or neither for leave-one-out")
    training.schema.check_encoder(test.schema.encoder, "queries", with_prompt=True)
    return test


def with_own_split(training: Data, test: Data | None, by_class: bool, goal: Score) -> tuple[Data | None, Split | None]:
    """The test rows; and if no class of theirs is among the training rows', a split of them among themselves."""
    if by_class and goal.needs_calibration:
        raise ValueError(f"{goal.title} needs classes that the references have; choose another `score`")
    if test is None or not training.task.is_foreign(test.task):
        return test, None
    if not by_class:
        names = test.task.class_names
        raise ValueError(
            f"the test rows share no class with the training rows: they have {names[-1]!r}, and the training rows "
            f'{names[0]!r}; check that both write their labels alike, or give `validate="classes"` to score the '
            "test rows among themselves"
        )
    test = replace(test, labels=test.task.compacted())
    # The question is how other new classes would fare, so the classes are the sample, as they are in validation.
    return test, replace(Split.of("loo", test), units=Units(len(test), test.task.strata))


def warn_of_targets(training: Data, scored: Data | None) -> None:
    """Warn of targets that would make a score mislead, such as classes that no training row has."""
    for doubt in training.task.doubts((scored or training).task):
        warnings.warn(doubt, stacklevel=3)
    warn_of_marks(scored or training)


def warn_of_marks(data: Data) -> None:
    """Warn of classes such as -1 or ``NA``, which more often mark rows without a label."""
    for doubt in data.task.doubts_of_marks():
        warnings.warn(doubt, stacklevel=3)


def warn_of_copies(training: Data, test: Data | None, known: str = "training", new: str = "test") -> None:
    """Warn of test rows that equal a training row, if chance does not explain them. The words name the two sides."""
    if test is None:
        return
    copies = copied_rows(training.rows, test.rows)
    if len(copies) and not equal_by_chance(training, len(copies), len(test)):
        warnings.warn(
            f"{len(copies):,} of {len(test):,} {new} rows are exact copies of {known} rows (the first is {new} "
            f"row {copies[0]}, counted from 0), which can flatter the score; drop them, or split with `groups`",
            stacklevel=3,
        )


def warn_of_repeats(test: Data | None) -> None:
    """Warn if so many test rows copy each other that intervals, which count each of them, are too narrow."""
    if test is None or test.groups or test.copies is None or test.is_discrete:
        return
    sizes = np.unique(test.copies, return_counts=True)[1]
    if sizes @ sizes > _MOST_INFLATION * len(test):
        warnings.warn(
            f"the {len(test):,} test rows hold only {len(sizes):,} distinct ones, so intervals may be too narrow; "
            "drop the copies, or give `query_groups` that keep them together",
            stacklevel=3,
        )


def warn_of_own_copies(data: Data) -> None:
    """Warn of rows that will be scored against a copy of their own class, since no group keeps the two together."""
    if data.copies is None or data.is_discrete:
        return
    groups = np.arange(len(data)) if data.groups is None else data.groups.codes
    classes = data.task.targets
    count = int(np.sum((groups != groups[data.copies]) & (classes == classes[data.copies])))
    if count and not equal_by_chance(data, count, len(data)):
        warnings.warn(
            f"{count:,} of the {len(data):,} rows are exact copies of earlier ones of their class, which can flatter "
            "the score; drop them, or give `groups` that keep them together",
            stacklevel=3,
        )


def check_depths(at: int | Iterable[int]) -> list[int]:
    """The distinct values of K that ``at`` gives, rising."""
    depths = sorted({check_count("each K of `at`", k) for k in (at if isinstance(at, Iterable) else [at])})
    if not depths:
        raise ValueError("`at` is empty; give at least one K")
    return depths


def pipeline_under(learned: Projection | Model | None, space: dict[str, Any]) -> tuple[Pipeline, FittedMetric | None]:
    """The pipeline of a projection and the keywords of a ``space``; or a model's, with its metric as it was fitted."""
    if not isinstance(learned, Model):
        return Pipeline.of(projection=learned, **space), None
    if Pipeline.of(**space) != Pipeline.of():
        raise ValueError("a model has its own distance and transforms; leave out `metric`, `norm` and the like")
    return Pipeline.of(projection=learned.projection, metric=learned.metric), learned.segments.metric


def fair_rows(chain: Projection, data: Data, noun: str, references: Data) -> np.ndarray:
    """Whether each row may judge the chain. It warns that the others are left out, and calls the rows by the noun.

    Groups that are fewer than the classes within a group pass for cameras or shops, which give no row's class away.
    """
    groups, labels = references.groups, references.labels
    if groups and labels and len(np.unique(groups.codes)) < _classes_within(groups.codes, labels.strata):
        if chain.knows_groups(data, references, held_out=True).any():
            warnings.warn(
                "the metric was learned from these groups, which pass for cameras since each holds many classes; "
                "if a group's rows are much alike, that flatters it, so score groups that it has not read",
                stacklevel=3,
            )
        data = replace(data, groups=None)
    fair = chain.may_test(data, references)
    also = " or from their groups" if data.groups else ""
    read = f"the metric was learned from {np.sum(~fair):,} of the {len(data):,} {noun}{also}, so they cannot judge it"
    if not fair.any():
        raise ValueError(f"{read}; score {noun} that it has not read{also and ', or rename groups that are unrelated'}")
    if not fair.all():
        warnings.warn(f"{read}, and are left out", stacklevel=3)
    return fair


def _classes_within(groups: np.ndarray, classes: np.ndarray) -> float:
    """How many classes a group holds, in effect: one over the chance that two rows of a group have one class."""
    cells = np.unique(groups.astype(np.int64) * (classes.max() + 1) + classes, return_counts=True)[1]
    return np.square(np.bincount(groups)).sum() / np.square(cells).sum()
