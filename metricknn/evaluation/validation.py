"""Which training rows choose K, and which references they may meet."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from metricknn.data.copies import copy_groups
from metricknn.data.rows import Selected
from metricknn.data.splits import fold_numbers
from metricknn.data.validation import check_choice
from metricknn.evaluation.curves import Question
from metricknn.evaluation.data_warnings import warn_small_classes
from metricknn.evaluation.problem import Problem, truth_of
from metricknn.evaluation.scores import LOG_LOSS
from metricknn.search import Engine, Index, Metric, most_neighbors
from metricknn.transforms.projection import Projection

_MOST_COPIES = 10
"""Rows that come more often than this on average are the values of a discrete table, which new rows repeat too."""


@dataclass(frozen=True, eq=False)
class ValidationSplit:
    """One search among the training rows.

    Attributes:
        name: The method, as it reads in a sentence.
        projection: The rows are searched under it.
        groups: One for each training row. No row meets one of its own group.
        queries: The numbers of the rows that are scored, and ``references`` of those that they meet; None for all.
    """

    name: str
    projection: Projection
    groups: np.ndarray
    queries: np.ndarray | None = None
    references: np.ndarray | None = None

    @classmethod
    def of(cls, cv: str | int, problem: Problem, projection: Projection, seed: int) -> "ValidationSplit":
        """The split that ``cv`` names, except that rows which a metric was learned from never validate it."""
        codes = problem.labels.strata
        groups = problem.validation_groups
        problem.most_neighbors()
        held = projection.held_out_among(problem.references)
        if len(held):
            kept = np.setdiff1d(np.arange(len(codes)), held)
            # Where whole classes were held out, their rows must meet each other.
            meets_all = not np.isin(codes[held], codes[kept]).all() or most_neighbors(groups[kept], groups[held]) < 1
            name = f"{len(held):,} training rows held out of learning"
            return cls(name, projection, groups, held, np.arange(len(codes)) if meets_all else kept)
        if isinstance(cv, str):
            name = "leave-one-out" if problem.groups is None else "leave-one-group-out"
        else:
            name = f"{cv}-fold validation"
            groups = fold_numbers(codes, cv, seed=seed, groups=problem.groups, copies=problem.copies)
        warn_small_classes(problem, 2 if isinstance(cv, str) else cv)
        if problem.copies is not None:
            name += " with copies kept together"
        if projection.method is not None:
            some_held = projection.held_out is not None and len(projection.held_out)
            name += f" before learning, as {'none of these' if some_held else 'no'} rows were held out"
            projection = Projection(projection.features, projection.before)
        return cls(name, projection, groups)

    def question(self, problem: Problem, metric: Metric, engine: Engine, index: Index | None) -> Question:
        """The search itself. ``index`` holds all references under the projection, if that has been made already."""
        rows = self.projection.view(problem.references)
        labels = problem.labels
        truth = truth_of(labels)
        if self.queries is None or self.references is None:
            return Question(index or Index(rows, metric, engine), labels, None, truth, self.groups)
        return Question(
            Index(Selected(rows, self.references), metric, engine),
            replace(labels, codes=labels.codes[self.references]),
            Selected(rows, self.queries),
            truth[self.queries],
            self.groups[self.references],
            self.groups[self.queries],
        )


def unseen_classes(problem: Problem, validate: str, score: str) -> Problem | None:
    """The test rows as a problem of their own, if none of their classes is among the references'."""
    labels = problem.labels
    by_class = check_choice("`validate`", validate, ("rows", "classes")) == "classes"
    if by_class and (labels.task != "classification" or score == LOG_LOSS):
        raise ValueError('`validate="classes"` needs one class a row, and a `score` other than log-loss')
    if problem.queries is None or labels.task != "classification" or problem.truth.min() < len(labels.classes):
        return None
    names = problem.class_names
    if not by_class:
        raise ValueError(
            f"the test rows share no class with the training rows: they have {names[-1]!r}, and the training rows "
            f'{names[0]!r}; check that both write their labels alike, or give `validate="classes"` to score the '
            "test rows among themselves"
        )
    own = Problem.of(problem.queries, np.array(names)[problem.truth], groups=problem.truth_groups)
    return keep_copies_together(own, 2, 1)


def count_folds(cv: object) -> int:
    """The parts that the training rows must fill under ``cv``."""
    if isinstance(cv, Integral):
        return int(cv)
    if cv is not None and not (isinstance(cv, str) and cv == "loo"):
        raise ValueError(f"cv must be 'loo', a number of folds or None, but is {cv!r}")
    return 2


def keep_copies_together(problem: Problem, folds: int, neighbors: int) -> Problem:
    """The problem with its copies marked, if that leaves enough to fill the folds and to give each row neighbours."""
    copies = copy_groups(problem.references)
    if copies is None:
        return problem
    marked = replace(problem, copies=copies)
    sizes = np.bincount(marked.validation_groups)
    rows = len(copies)
    distinct = len(np.unique(copies))
    if np.count_nonzero(sizes) >= folds and rows - sizes.max() >= neighbors and rows <= _MOST_COPIES * distinct:
        return marked
    warnings.warn(
        f"the {rows:,} training rows hold only {distinct:,} distinct ones, too few to keep copies in one fold, so "
        "copies validate each other; unless new rows will be such copies too, drop them or give `groups`",
        stacklevel=3,
    )
    return problem
