"""The learners that `tune` tries, with settings that suit the rows, and the transforms that they start from."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np

from metricknn.data.data import Data
from metricknn.data.tasks import Classification
from metricknn.data.validation import check_choice
from metricknn.learning import METHODS
from metricknn.learning.pipeline_step import Learner
from metricknn.learning.schedule import Schedule
from metricknn.learning.validation import score_for
from metricknn.model import Pipeline
from metricknn.scoring import Score
from metricknn.transforms import Transform
from metricknn.tuning.candidates import Candidate, with_categories
from metricknn.tuning.race import Race, best_of

NETWORK = "network"
DEFAULT_METHODS = ("whiten", "lda", "cosine-nca", "nca", NETWORK)
WIDEST = 768
COMPONENTS = 384
"""Learners see rows wider than `WIDEST` through this many principal components."""
_FOR_TARGETS = ("mlkr", NETWORK)
_HIDDEN = (256, 256)
_WIDEST_TABLE = 128
"""Wider rows are taken for embeddings. There angles matter more than lengths, and a network seldom pays."""
_SHORT_EPOCHS = 10
_NETWORK_EPOCHS = 80
_NETWORK_STEPS = (600, 1800)
_FEW_IN_A_CLASS = 10
_FEWEST_FOR_A_NETWORK = 400
_RIDGES = (3.0, 1.0, 0.03)
"""In units of features / (rows - classes), at which a covariance from that many rows is about half noise."""
_ROWS_A_FEATURE = 10
_BATCH_ROWS_A_CLASS = 20
_LARGEST_BATCH = 1500
_LARGE_BATCH_EPOCHS = 5
_LARGE_BATCH_STEPS = 45


def learners_for(methods: Sequence[str] | None, data: Data, by_class: bool, score: Score) -> list[Learner]:
    """The learners of each method, or of the usual ones for these rows. ``by_class`` holds whole classes out."""
    count, width = data.shape
    sizes = np.bincount(data.task.codes) if isinstance(data.task, Classification) else np.arange(0)
    few_in_a_class = bool(len(sizes) and np.median(sizes) <= _FEW_IN_A_CLASS)
    if methods is None:
        is_wide = width > _WIDEST_TABLE
        needless = {
            NETWORK: is_wide or few_in_a_class or count < _FEWEST_FOR_A_NETWORK,
            "nca": is_wide,
            "lda": is_wide and count >= _ROWS_A_FEATURE * min(width, COMPONENTS) and not few_in_a_class,
        }
        methods = [method for method in (DEFAULT_METHODS if len(sizes) else _FOR_TARGETS) if not needless.get(method)]
    common: dict[str, Any] = {"norm": "none"}
    if by_class:
        common["validate"] = "classes"
    if own_score := score_for(score):
        common["score"] = own_score
    # The folds validate a learner. It holds out rows of its own only where it needs them to stop in time.
    long_table = len(sizes) and not by_class and width <= min(_WIDEST_TABLE, count / _ROWS_A_FEATURE)
    trained = common | {"holdout": 0} if long_table else common
    ridges = [float(f"{ridge * width / max(count - len(sizes), 1):.2g}") for ridge in _RIDGES]
    learners = []
    for method in methods:
        if check_choice("method", method, [*METHODS, NETWORK]) == NETWORK:
            shape = _network(count, width, stops_early=not long_table)
            learners.append(Learner("cosine-nca" if len(sizes) else "mlkr", **trained, **shape))
        elif method == "cosine-nca" and width > _WIDEST_TABLE:
            learners.append(Learner(method, **trained, **_large_batches(count, len(sizes))))
        elif METHODS[method].trained:
            learners.append(Learner(method, **trained))
        elif few_in_a_class and not by_class and "ridge" in METHODS[method].settings:
            # The learner can spare no rows to choose its own ridge, so the folds choose.
            learners += [Learner(method, **common, holdout=0, ridge=ridge) for ridge in ridges]
        else:
            learners.append(Learner(method, **common))
    return learners


def _large_batches(count: int, classes: int) -> dict[str, Any]:
    """Among many classes a usual batch holds few of a row's own, and so is a poor model of its neighbours."""
    size = min(_BATCH_ROWS_A_CLASS * classes, _LARGEST_BATCH, count // 2)
    if size < 2 * Schedule().batch_rows(count):
        return {}
    return {"batch_size": size, "epochs": max(_LARGE_BATCH_EPOCHS, ceil(_LARGE_BATCH_STEPS * size / count))}


def _network(count: int, width: int, *, stops_early: bool) -> dict[str, Any]:
    if width > _WIDEST_TABLE:
        return {"hidden": _HIDDEN[:1], "epochs": _SHORT_EPOCHS}
    if stops_early:
        return {"hidden": _HIDDEN}
    per_epoch = Schedule().steps_per_epoch(count)
    steps = np.clip(_NETWORK_EPOCHS * per_epoch, *_NETWORK_STEPS)
    return {"hidden": _HIDDEN, "epochs": max(_SHORT_EPOCHS, int(steps // per_epoch))}


def starts(race: Race) -> tuple[Candidate, Candidate]:
    """The fixed pipelines from which a matrix and a network are learned.

    That is the one that served Euclidean distance best. On a table, though, standard columns suit learning better than
    they suit that distance. So a matrix takes them unless they are clearly worse, and a network always does: unit rows
    would lose the lengths for good.
    """
    best = best_of([entry for entry in race.running if entry.candidate.starts_learning])
    norms = ["zscore", "sqrt+zscore"]
    if any(step.encodes for step in best.candidate.pipeline.transforms):
        norms = [with_categories(norm) for norm in norms]
    tried = {candidate: entry for candidate, entry in race.entries.items() if entry.folds}
    standard, roots = (tried.get(Candidate(Pipeline(norm))) for norm in norms)
    if race.folds.data.shape[1] > _WIDEST_TABLE or not standard:
        return best.candidate, best.candidate
    if roots and roots.leads(standard):
        standard = roots
    for_matrix = best if best.leads(standard) else standard
    return for_matrix.candidate, standard.candidate


def learned_candidates(learner: Learner, start: Sequence[Transform]) -> list[Candidate]:
    """The learner after ``start``. One fit serves two candidates: its embeddings as they are, and by angle."""
    metrics = ["euclidean"] if METHODS[str(learner.loss)].cosine else ["euclidean", "cosine"]
    return [Candidate(Pipeline([*start, learner], metric)) for metric in metrics]
