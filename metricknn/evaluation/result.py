"""The record of one evaluation."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.data import Data
from metricknn.data.split import Split
from metricknn.evaluation.findings import Findings
from metricknn.evaluation.validation import Validator
from metricknn.model import Calibration, Model, Pipeline
from metricknn.model.calibrating import MOST_OWN, Calibrator, NeedsFreshRows
from metricknn.progress import silent
from metricknn.scoring import SCORES, Estimate, Outcome, Score
from metricknn.scoring.classes import TOP_5
from metricknn.scoring.retrieval import RANK_SCORES
from metricknn.scoring.terms import shares_of
from metricknn.search import Engine, Metric, Vote
from metricknn.transforms import Fitter, Projection


class Validation(NamedTuple):
    """How K was chosen, and the score on the training rows at K = 1, 2, ..."""

    name: str
    curve: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Result(Findings):
    """One pipeline's scores on the test rows or, without any, on training rows that can judge it fairly.

    Attributes:
        pipeline: What was scored, with its vote and K; ``projection`` is its transforms as they were fitted.
        goal: What pipelines are compared by.
        scored: The rows that the curves and the outcome describe, and ``rows_name`` what a sentence calls them.
        accuracy: ``accuracy[K - 1]`` is the share classified rightly at K. Empty for regression.
        curve: `score` at each K. Both curves are empty if no row could judge the pipeline. After `tune`, a headline
            of log loss or ROC AUC is that of `model`'s own probabilities, and so may lie off the curve.
        measured: What was measured for each scored row. It lacks predictions where there is no `outcome`.
        validation_score: The goal on the training rows, at ``k``; NaN without a ``validation``.
        k_was_given: Whether the ``validation`` only scored ``k``, and did not choose it.
        calibration: That of `model`, if the evaluation made one.
        split: The validation's, if there is one; ``seed`` is that of any learner in its folds.
        one_answer: Whether `calibrated_model` follows its vote, as the winner of `tune` does.
        main_columns: Those of `model`, if their importance was measured.
        spot_check: That of the ``training`` rows, as they were when they were scored.
        device: Where the search ran, and ``path`` the kernels that it used.
        seconds: The time of each stage; ``search_seconds`` divides the searches' time by kernel.
    """

    view_name = "result"

    training: Data
    pipeline: Pipeline
    projection: Projection
    goal: Score
    engine: Engine
    scored: Data
    seconds: dict[str, float]
    rows_name: str = "test"
    accuracy: np.ndarray = field(default_factory=lambda: np.empty(0))
    curve: np.ndarray = field(default_factory=lambda: np.empty(0))
    measured: Outcome | None = None
    validation: Validation | None = None
    validation_score: float = np.nan
    k_was_given: bool = False
    calibration: Calibration | None = None
    split: Split | None = None
    seed: int = 0
    one_answer: bool = False
    main_columns: tuple[str, ...] = ()
    spot_check: list[int] = field(default_factory=list)
    device: str = ""
    path: str = ""
    search_seconds: dict[str, float] = field(default_factory=dict)

    @property
    def fitted(self) -> Pipeline:
        """The pipeline with its transforms as they were fitted."""
        return Pipeline(self.projection, self.metric, self.vote, self.k)

    @property
    def name(self) -> str:
        """The pipeline in a few words."""
        return self.fitted.name

    @property
    def metric(self) -> Metric:
        return self.pipeline.metric

    @property
    def vote(self) -> Vote:
        return self.pipeline.vote or Vote()

    @property
    def k(self) -> int | None:
        """The K that was given or chosen on the training rows; None if neither."""
        return self.pipeline.k

    @property
    def task(self) -> str:
        """``classification``, ``regression`` or ``multilabel``."""
        return self.training.task.name

    @property
    def score(self) -> str:
        """The name of the score that the curve shows, and that K is chosen for."""
        return self.goal.by_k.name

    @cached_property
    def outcome(self) -> Outcome | None:
        """The predictions at ``k``. None without a K, or if the scored rows had a part in choosing it."""
        return self.measured if self.measured and self.measured.predictions.size else None

    @property
    def answers(self) -> Outcome:
        """The ``outcome``, for what cannot do without one."""
        if self.outcome is None:
            raise ValueError(f"{self.name} has no predictions at one K; evaluate it with `k`, or with queries and `cv`")
        return self.outcome

    @property
    def reported(self) -> list[Score]:
        """The scores that `scores` holds: those that need only the predictions, and that of the curve."""
        scores = SCORES[self.task] if self.outcome else ()
        return [score for score in scores if score.reader is scores[0].reader or score is self.goal.by_k]

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        """Each score at ``k`` with its 95% interval, by name, if there is a headline; and a goal that needs no K."""
        goal = self._estimates({self.goal.name: self.goal}) if self.goal.by_k is not self.goal else {}
        return {score.name: score.estimate(self.answers) for score in self.reported} | goal

    @property
    def test_accuracy(self) -> float | None:
        """The accuracy at ``k``, where there is a headline."""
        return float(self.answers.hits.mean()) if self.outcome and len(self.accuracy) else None

    @property
    def test_score(self) -> float | None:
        """`score` at ``k``, where there is a headline."""
        return self.goal.by_k.value(self.outcome) if self.outcome else None

    @property
    def top5(self) -> Estimate | None:
        """The share of rows whose class is among the five with most votes at ``k``."""
        return self._estimates({"top5": TOP_5}).get("top5")

    @property
    def retrieval(self) -> dict[str, Estimate]:
        """``precision_at_1``, ``r_precision`` and ``map_at_r``, if they were asked for; and any such goal."""
        return self._estimates({score.key: score for score in RANK_SCORES.values()})

    @property
    def per_class(self) -> list[dict[str, Any]]:
        """For each class that is present or predicted at ``k``: its label, rows, recall, precision and F1."""
        names = self.scored.task.class_names
        if self.outcome is None or not names:
            return []
        support, right, predicted = self.outcome.counts
        columns = {
            "rows": support,
            "recall": shares_of(right, support),
            "precision": shares_of(right, predicted),
            "f1": shares_of(2 * right, support + predicted),
        }
        return [
            {"label": names[code]} | {name: values[code].item() for name, values in columns.items()}
            for code in np.flatnonzero(support + predicted)
        ]

    @cached_property
    def model(self) -> Model:
        """The pipeline at ``k``, ready to predict and to be saved. It copies training rows that are in memory."""
        if self.k is None:
            raise ValueError("a model needs a K; give `k`, or let `cv` choose one")
        if self.training.spot_check() != self.spot_check:
            raise ValueError("the training rows have been changed since they were scored; take the model before that")
        calibration = self.calibration and replace(self.calibration, follows_vote=self.one_answer)
        folds = self.split.fold_numbers() if self.split and self.split.calibrates else None
        more = {"calibration": calibration, "main_columns": self.main_columns, "folds": folds}
        return Model.of(self.training.owned(), self.projection, self.metric, self.k, self.vote, **more)

    @property
    def tests_model(self) -> bool:
        """Whether the scored rows are new rows that met every reference, so that `model` gives them the same answers.

        A model cannot keep test rows from references of their own group, or score classes among themselves.
        """
        return self.rows_name == "test" and not self.scored.shares_groups_with(self.training)

    @cached_property
    def calibrated_model(self) -> Model | None:
        """`model`, calibrated on training rows that it did not learn from; None without such rows."""
        model = self.model
        here = replace(self.engine, scheduler=None)  # the cluster may be gone by now
        try:
            calibration = model.calibration or self.calibration_by(Calibrator(model, here, silent, self.one_answer))
        except NeedsFreshRows:
            return None
        return replace(model, calibration=calibration)

    def calibration_by(self, calibrator: Calibrator) -> Calibration:
        """What a calibrator makes of the training rows: in a splitter's folds, or else by leave-one-out."""
        if not (self.split and self.split.calibrates):
            return calibrator.on_own_rows()
        fitter = Fitter(self.training, self.seed, calibrator.engine, calibrator.progress)
        judging = Validator(self.pipeline, self.projection, fitter).for_choosing(self.split.judging_once(MOST_OWN))
        if judging is None:
            raise NeedsFreshRows("the metric was learned from every row that `cv` tests")
        return calibrator.on_folds(judging.searches, judging.spaces, f"references in {self.split.name}")

    def _estimates(self, scores: dict[str, Any]) -> dict[str, Estimate]:
        """The estimate of each of these scores that was measured."""
        measures = self.measured.measures if self.measured else {}
        return {key: score.estimate(self.measured) for key, score in scores.items() if score.name in measures}
