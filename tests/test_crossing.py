"""Every entry point against every task, kind of rows, grouping and kind of step.

Each combination works, or is refused with a message that names the cause. Permuting a table's columns changes nothing,
and on random labels nothing beats chance.
"""

import itertools
import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import ShuffleSplit

import metricknn as mk

ROWS = 200
WIDTH = 100
TRAIN = np.arange(ROWS) < 120
CHANCE = {"classification": 0.5, "regression": 0.0, "multilabel": 0.25}
LUCK = 0.3
"""A leak gives nearly 1 in each task's own score."""
CAUSES = "one class a row|a value for each row|one value for each row|fresh labelled rows|learned from|learned already"


@dataclass(frozen=True, eq=False)
class Memorise(mk.Transform):
    """The worst step that a user could write: it fits the targets exactly, and says nothing of having read them."""

    matrix: np.ndarray | None = None

    def fitted_to(self, training):
        targets = training.labels.targets.reshape(training.rows.shape[0], -1)
        rows = np.asarray(training.rows)
        return Memorise(np.linalg.lstsq(rows, targets - targets.mean(axis=0))[0])

    def width(self, features):
        return self.matrix.shape[1]

    def apply(self, block):
        return block @ self.matrix


def draw(task, kind, together, seed):
    """Noise with random targets. Rows that belong ``together`` are nearly or wholly equal, and share their target."""
    random = np.random.default_rng(seed)
    units = np.arange(ROWS) // (1 if together == "alone" else 2)
    noise = random.normal(size=(ROWS, WIDTH))[units] + (together == "groups") * 0.01 * random.normal(size=(ROWS, WIDTH))
    targets = {
        "classification": np.array(["no", "yes"])[random.permutation(ROWS) % 2],
        "regression": random.normal(size=ROWS),
        "multilabel": random.random((ROWS, 2)) < 0.5,
    }[task][units]
    frame = pd.DataFrame(noise, columns=[f"size_{place}" for place in range(WIDTH)])
    rows = {
        "array": noise,
        "sparse": sparse.csr_array(np.where(noise > 1.4, noise, 0)),
        "frame": frame,
        "table": frame.assign(site=random.choice(["north", "south"], ROWS)[units]).mask(
            frame.abs().gt(3).reindex(columns=[*frame, "site"], fill_value=False)
        ),
    }[kind]
    return rows, targets, units if together == "groups" else None


def pipeline_of(step, task, rows, targets, options):
    learner = "lda" if task == "classification" else "mlkr"
    settings = {"ridge": 0.001} if learner == "lda" else {"epochs": 2}
    if step == "learned from all":
        return mk.Pipeline(mk.learn(rows, targets, learner, holdout=0, norm="none", **settings, **options), k=3)
    transforms = {
        "fixed": ["l2", mk.PCA(5)],
        "learner": mk.Learner(learner, norm="none", holdout=0.5, **settings),  # enough judges to tell luck from a leak
        "own": Memorise(),
    }
    return mk.Pipeline(transforms[step], k=3)


def reverse(rows):
    return rows[rows.columns[::-1]] if isinstance(rows, pd.DataFrame) else rows


def evaluate_on_test_rows(pipeline, rows, targets, options):
    scores = [
        mk.evaluate(rows[TRAIN], targets[TRAIN], queries, targets[~TRAIN], pipeline=pipeline, **options).test_score
        for queries in (rows[~TRAIN], reverse(rows[~TRAIN]))
    ]
    assert scores[0] == scores[1]
    return scores[0]


def evaluate_alone(pipeline, rows, targets, options):
    return max(mk.evaluate(rows[TRAIN], targets[TRAIN], pipeline=pipeline, k_max=3, **options).curve, default=-1)


def choose_k(cv):
    def validate(pipeline, rows, targets, options):
        open_k = mk.Pipeline(pipeline.transforms)
        return mk.evaluate(
            rows[TRAIN], targets[TRAIN], pipeline=open_k, cv=cv, k_max=3, **options
        ).validation.curve.max()

    return validate


def tune(pipeline, rows, targets, options):
    tuning = mk.tune(rows[TRAIN], targets[TRAIN], pipelines=[pipeline], cv=2, k_max=3, probe=False, **options)
    assert not [row.status for row in tuning.leaderboard if row.status.startswith("failed")]
    np.testing.assert_array_equal(tuning.model.predict(rows[~TRAIN]), tuning.model.predict(reverse(rows[~TRAIN])))
    return max(row.validation for row in tuning.leaderboard)


def calibrate(pipeline, rows, targets, options):
    model = pipeline.fit(rows[TRAIN], targets[TRAIN], **options).calibrate()
    seen = model.assess(reverse(rows[~TRAIN]), coverage=0.8)
    np.testing.assert_equal(tuple(seen), tuple(model.assess(rows[~TRAIN], coverage=0.8)))
    if options["task"] == "regression":  # a leak would make the intervals too narrow
        return 0.8 - np.mean((seen.low <= targets[~TRAIN]) & (targets[~TRAIN] <= seen.high))
    return seen.confidence.mean()


def audit(pipeline, rows, targets, options):
    task = options.pop("task")
    projection = pipeline.fit(rows[TRAIN], targets[TRAIN], task=task, **options).projection
    found = mk.audit(reverse(rows[TRAIN]), targets[TRAIN], projection=projection, **options)
    return np.mean(found.suggested == targets[TRAIN]) if task == "classification" else -1


ENTRY_POINTS = {
    "evaluate": evaluate_on_test_rows,
    "evaluate-alone": evaluate_alone,
    "loo": choose_k("loo"),
    "splitter": choose_k(ShuffleSplit(2, test_size=0.4, random_state=0)),
    "tune": tune,
    "calibrate": calibrate,
    "audit": audit,
}
CROSSINGS = list(
    itertools.product(
        ENTRY_POINTS,
        CHANCE,
        ["array", "sparse", "frame", "table"],
        ["alone", "groups", "copies"],
        ["fixed", "learner", "own", "learned from all"],
    )
)
QUICK = set(np.random.default_rng(0).permutation(len(CROSSINGS))[:60].tolist())


@pytest.mark.parametrize(
    ("seed", "entry", "task", "kind", "together", "step"),
    [pytest.param(seed, *one, marks=() if seed in QUICK else pytest.mark.slow) for seed, one in enumerate(CROSSINGS)],
)
def test_on_random_labels_nothing_beats_chance(seed, entry, task, kind, together, step):
    rows, targets, groups = draw(task, kind, together, seed)
    options = {"task": task} | ({"categorical": True, "missing": "median"} if kind == "table" else {})
    with warnings.catch_warnings(action="ignore"):
        pipeline = pipeline_of(step, task, rows, targets, options)
        try:
            score = ENTRY_POINTS[entry](
                pipeline, rows, targets, options | {"groups": None if groups is None else groups[TRAIN]}
            )
        except (TypeError, ValueError) as refusal:
            may_refuse = step == "learned from all" or entry in ("calibrate", "audit")
            assert may_refuse and re.search(CAUSES, str(refusal)), refusal
        else:
            assert (entry, step) != ("evaluate", "learned from all")
            assert score < CHANCE[task] + LUCK
