"""Warnings about data that would make a score mislead."""

import warnings
from collections.abc import Sequence
from math import ceil

import numpy as np

from metricknn.data.copies import fingerprints
from metricknn.data.rows import Rows, Selected
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.scores import Outcome
from metricknn.search.reducers.copies import CopyFinder

_SAMPLED_COLUMNS = 32
_MOST_NAMED = 5
_FALSE_ALARMS = 0.001


def warn_absent_classes(problem: Problem) -> None:
    """Warn of test classes that no training row has."""
    known = len(problem.labels.classes)
    if problem.labels.task == "multilabel":
        known = problem.labels.classes.shape[1]
    if problem.labels.task != "regression" and (absent := problem.class_names[known:]):
        affected = problem.truth >= known if problem.truth.ndim == 1 else problem.truth[:, known:].any(axis=1)
        rows = int(affected.sum())
        _warn(
            f"{rows:,} of {len(problem.truth):,} test rows are in classes absent from the training rows "
            f"({_listed(absent)}) and count as errors; check that both sets write their labels alike"
        )


def warn_constant_targets(problem: Problem) -> None:
    """Warn where the numbers to predict are all the same, as those of one test row are."""
    if problem.labels.task == "regression" and (problem.truth == problem.truth[0]).all():
        _warn("the scored rows' targets do not vary, so R² has no meaning and is given as 0; go by RMSE and MAE")


def warn_small_classes(problem: Problem, folds: int) -> None:
    """Warn of classes with fewer training rows, or groups, than there are folds; leave-one-out needs two."""
    if problem.labels.task != "classification":
        return
    codes = problem.labels.codes
    unit = "rows" if problem.groups is None else "groups"
    if problem.groups is not None:
        codes = np.unique(np.c_[codes, problem.groups], axis=0)[:, 0]
    if small := [problem.class_names[code] for code in np.flatnonzero(np.bincount(codes) < folds)]:
        _warn(
            f"classes with fewer than {folds} training {unit} are too small to fold ({_listed(small)}), "
            "so validation says little about them; add rows or merge them"
        )


def warn_copies(problem: Problem) -> None:
    """Warn of test rows that equal a training row."""
    if problem.queries is not None and len(copies := copied_rows(problem.references, problem.queries)):
        _warn(
            f"{len(copies):,} of {len(problem.truth):,} test rows are exact copies of training rows (the first is test "
            f"row {copies[0]}, counted from 0), which can flatter the score; drop them, or split with `groups`"
        )


def warn_near_copies(problem: Problem, finder: CopyFinder, outcome: object) -> None:
    """Warn of scored rows that nearly equal a reference which they meet, and give the accuracy without them."""
    copied = finder.nearest <= finder.radii(_FALSE_ALARMS)
    near = np.flatnonzero(copied & (finder.nearest > 0))
    if not len(near):
        return
    rows = "rows" if problem.queries is None else "test rows"
    originals = "other rows" if problem.queries is None else "training rows"
    effect = "which can flatter the score"
    if isinstance(outcome, Outcome) and not copied.all():
        hits = outcome.hits
        effect += f" (accuracy is {hits.mean():.2%} with all copies and {hits[~copied].mean():.2%} without)"
    _warn(
        f"{len(near):,} of {len(copied):,} {rows} are near copies of {originals}, {effect}; "
        "audit lists them: drop them, or split with `groups`"
    )


def copied_rows(references: Rows, queries: Rows) -> np.ndarray:
    """The numbers of the queries that equal a reference. A few columns rule out most before any is hashed whole."""
    step = ceil(queries.shape[1] / _SAMPLED_COLUMNS)
    known = fingerprints(references, step)
    asked = fingerprints(queries, step)
    suspects = np.flatnonzero(np.isin(asked, known))
    originals = Selected(references, np.flatnonzero(np.isin(known, asked)))
    return suspects[np.isin(fingerprints(Selected(queries, suspects)), fingerprints(originals))]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
