"""The learners that `tune` tries, with settings that suit the rows, and the transforms that they start from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from metricknn.data.validation import check_choice
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.scores import MAP_AT_R
from metricknn.learning import METHODS
from metricknn.learning.pipeline_step import Learner
from metricknn.model import Pipeline
from metricknn.transforms import Transform
from metricknn.transforms.encoding import encoding_of
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.race import Race

NETWORK = "network"
DEFAULT_METHODS = ("whiten", "lda", "cosine-nca", "nca", NETWORK)
_FOR_TARGETS = ("mlkr", NETWORK)
_NETWORK_LOSSES = {True: "cosine-nca", False: "mlkr"}
_HIDDEN = (256, 256)
_WIDEST_TABLE = 128
"""Wider rows are taken for embeddings. There angles matter more than lengths, and a network gets a short try."""
_SHORT_EPOCHS = 10
_FEW_IN_A_CLASS = 10
_FEWEST_FOR_A_NETWORK = 400
_RIDGES = (3.0, 1.0, 0.03)
"""In units of features / (rows - classes), at which a covariance from that many rows is about half noise."""
_ROWS_A_FEATURE = 10


def learners_for(methods: Sequence[str], problem: Problem, validate: str, score: str) -> list[Learner]:
    """The learners of each method. The defaults leave out those that cannot pay on these rows."""
    count, width = problem.references.shape
    by_class = problem.labels.task == "classification"
    few = by_class and np.median(np.bincount(problem.labels.codes)) <= _FEW_IN_A_CLASS
    if methods is DEFAULT_METHODS:
        needless = {NETWORK: few or count < _FEWEST_FOR_A_NETWORK, "nca": width > _WIDEST_TABLE}
        methods = [method for method in (methods if by_class else _FOR_TARGETS) if not needless.get(method)]
    common: dict[str, Any] = {"norm": "none"}
    if validate == "classes":
        common["validate"] = validate
    if score == MAP_AT_R:
        common["score"] = score
    # The folds validate a learner. It holds out rows of its own only where it needs them to stop in time.
    long_table = by_class and validate == "rows" and width <= min(_WIDEST_TABLE, count / _ROWS_A_FEATURE)
    trained = common | {"holdout": 0} if long_table else common
    learners = []
    for method in methods:
        if check_choice("method", method, [*METHODS, NETWORK]) == NETWORK:
            learners.append(Learner(_NETWORK_LOSSES[by_class], **trained, **_network(count, width)))
        elif METHODS[method].trained:
            learners.append(Learner(method, **trained))
        elif few and validate == "rows" and "ridge" in METHODS[method].settings:
            unit = width / max(count - len(problem.labels.classes), 1)
            learners += [Learner(method, **common, holdout=0, ridge=float(f"{unit * r:.2g}")) for r in _RIDGES]
        else:
            learners.append(Learner(method, **common))
    return learners


def _network(count: int, width: int) -> dict[str, Any]:
    if width > _WIDEST_TABLE:
        return {"hidden": _HIDDEN[:1], "epochs": _SHORT_EPOCHS}
    return {"hidden": _HIDDEN}


def best_start(race: Race) -> tuple[Transform, ...]:
    """The transforms that served Euclidean distance best."""
    entries = [entry for entry in race.entries.values() if not entry.stopped]
    return race.best([entry.candidate for entry in entries if entry.candidate.starts_learning]).euclidean_transforms


def table_start(race: Race) -> tuple[Transform, ...] | None:
    """A network's start on a table: standard columns, after roots if those clearly help. None if they were not tried.

    What suits Euclidean distance may not suit a network: unit rows, say, lose the lengths for good.
    """
    if encoding_of(best_start(race)):
        return Pipeline("categorical-zscore").transforms
    plain = Candidate(Pipeline("zscore"))
    roots = Candidate(Pipeline("sqrt+zscore"))
    tried = [entry.candidate for entry in race.entries.values() if entry.folds]
    if race.folds.training.rows.shape[1] > _WIDEST_TABLE or plain not in tried:
        return None
    return (roots if roots in tried and race.leads(roots, plain) else plain).pipeline.transforms


def learned_candidates(learner: Learner, start: Sequence[Transform]) -> list[Candidate]:
    """The learner after ``start``. One fit serves two candidates: its embeddings as they are, and by angle."""
    metrics = ["euclidean"] if METHODS[str(learner.method)].cosine else ["euclidean", "cosine"]
    return [Candidate(Pipeline([*start, learner], metric)) for metric in metrics]
