"""Warnings of one column that decides a score alone, and of near copies that flatter it."""

import warnings

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import read
from metricknn.data.sparse import is_sparse
from metricknn.data.split import Split
from metricknn.evaluation.result import Result
from metricknn.model import Pipeline
from metricknn.search import Metric
from metricknn.search.reducers.copies import CopyFinder
from metricknn.transforms import Projection, TableEncoding
from metricknn.transforms.scaling import Center

_PAIRS = 128
_NEARLY_ALL = 0.9
_LEAST_ROWS = 30
_WIDEST = 4000
_FALSE_ALARMS = 0.001
_BY_COLUMN = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "correlation")
"""The distances that one column can decide."""


def warn_dominant_column(data: Data, projection: Projection, metric: Metric) -> None:
    """Warn if one column makes up nearly all of the distance between most pairs of references."""
    count, width = data.shape
    keeps_columns = all(step.encodes or type(step) is Center for step in projection.steps)
    if not keeps_columns or metric.name not in _BY_COLUMN:
        return
    if count < _LEAST_ROWS or not 1 < projection.dim <= _WIDEST or is_sparse(data.rows):
        return
    numbers = np.random.default_rng(0).integers(count, size=2 * _PAIRS)
    rows = read(projection.view(data.rows), numbers).astype(np.float64)
    power = metric.p or (1 if metric.name == "manhattan" else 2)
    with np.errstate(all="ignore"):
        gaps = np.abs(rows[:_PAIRS] - rows[_PAIRS:])
        parts = (gaps / gaps.max(axis=1, keepdims=True)) ** power
        shares = np.median(np.nan_to_num(parts / parts.sum(axis=1, keepdims=True)), axis=0)
    place = int(shares.argmax())
    # Of two or three columns, one often leads by chance.
    if shares[place] >= max(_NEARLY_ALL, 1 - 0.01 * (width - 1)):
        sources = [np.r_[step.numbers, step.sources] for step in _encodings(projection)] or [np.arange(width)]
        warnings.warn(
            f"{data.schema.title(sources[0][place])} makes up {shares[place]:.0%} of a typical difference between "
            "rows, so it decides nearly all of the distance; leave it out if it is an identifier, "
            'or scale the columns with `norm="zscore"`',
            stacklevel=3,
        )


def warn_telling_text(data: Data, projection: Projection) -> None:
    """Warn of an encoded column whose category always gives the label, as a second spelling of the labels would."""
    places = {place for step in _encodings(projection) for place in step.sources.tolist()}
    for place in sorted(places) if len(data) >= _LEAST_ROWS else ():
        pairs = np.unique(np.c_[read(data.rows)[:, place], data.task.targets], axis=0)
        if len(pairs) == len(np.unique(pairs[:, 0])) <= len(data) / 5:
            warnings.warn(
                f"{data.schema.title(place)} gives the label of every training row by itself; "
                "leave it out if it was derived from the labels",
                stacklevel=3,
            )


def warn_near_copies(finder: CopyFinder, result: Result) -> None:
    """Warn of scored rows that nearly equal a reference which they meet, with any accuracy without them."""
    copied = finder.nearest <= finder.radii(_FALSE_ALARMS)
    near = np.flatnonzero(copied & (finder.nearest > 0))
    if not len(near):
        return
    rows, originals = ("test rows", "training rows") if result.rows_name == "test" else ("rows", "other rows")
    effect = "which can flatter the score"
    if result.test_accuracy is not None and not copied.all():
        hits = result.answers.hits
        effect += f" (accuracy is {hits.mean():.2%} with all copies and {hits[~copied].mean():.2%} without)"
    has_audit = result.task == "classification"
    where = "audit lists them" if has_audit else f"the first is row {near[0]}, counted from 0"
    warnings.warn(
        f"{len(near):,} of {len(copied):,} {rows} are near copies of {originals}, {effect}; "
        f"{where}: drop them, or split with `groups`",
        stacklevel=4,
    )


def _encodings(projection: Projection) -> list[TableEncoding]:
    return [step for step in projection.steps[:1] if isinstance(step, TableEncoding)]


def warn_of_learned_folds(split: Split | None, pipeline: Pipeline, fitted: Projection, training: Data) -> None:
    """Warn if a splitter's test rows have taught a step that came fitted, and no groups say what that spoils."""
    if not (split and split.calibrates) or training.groups or not any(step.lessons for step in pipeline.transforms):
        return
    fair = fitted.may_validate(training)
    if any(0 < fair[fold.judge].sum() < len(fold.judge) for fold in split.folds):
        warnings.warn(
            "the projection was learned from some of the rows that `cv` tests, which flatters it on the others if "
            "those belong together; give `groups`, or a metricknn.Learner in its place, to be learned for each fold",
            stacklevel=3,
        )
