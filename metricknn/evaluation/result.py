"""The record of one evaluation."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from metricknn import report
from metricknn.evaluation.findings import Findings
from metricknn.evaluation.intervals import Estimate, estimate
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.scores import TASK_SCORES, Outcome
from metricknn.evaluation.target_scores import TargetOutcome
from metricknn.model import Calibration, Model, Pipeline
from metricknn.model.calibrating import NeedsFreshRows
from metricknn.search import Engine, Metric, Vote
from metricknn.transforms.projection import Projection


class Validation(NamedTuple):
    """How K was chosen, and the score on the training rows at K = 1, 2, ..."""

    name: str
    curve: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Result(Findings):
    """One pipeline's scores on the test rows or, without any, by leave-one-out.

    Attributes:
        pipeline: What was scored, with its vote and K; ``projection`` is its transforms as they were fitted.
        accuracy: ``accuracy[K - 1]`` is the share classified rightly at K. Empty for regression.
        curve: The same for ``score``.
        outcome: The predictions at ``k``. None without a K, or if the same rows chose it.
        top5: The share of rows whose class is among the five with most votes at ``k``.
        retrieval: ``precision_at_1``, ``r_precision`` and ``map_at_r``, if they were asked for.
        device: Where the search ran, and ``path`` the kernels that it used.
        seconds: The time of each stage; ``search_seconds`` divides the searches' time by kernel.
        calibration: That of `model`, if the evaluation made one.
        engine: How it searched.
        goal: What pipelines are compared by. It is ``score``, except under ``map-at-r``, where ``score`` is accuracy.
        average_precisions: Each scored row's part in MAP@R, and ``validation_map_at_r`` that score on training rows.
        training: The training rows, where ``problem`` holds test rows of unseen classes, scored among themselves.
    """

    view_name = "result"

    problem: Problem
    pipeline: Pipeline
    projection: Projection
    score: str
    accuracy: np.ndarray
    curve: np.ndarray
    validation: Validation | None = None
    outcome: Outcome | TargetOutcome | None = None
    top5: Estimate | None = None
    retrieval: dict[str, Estimate] = field(default_factory=dict)
    device: str = ""
    path: str = ""
    seconds: dict[str, float] = field(default_factory=dict)
    search_seconds: dict[str, float] = field(default_factory=dict)
    calibration: Calibration | None = None
    engine: Engine = field(default_factory=Engine)
    goal: str = ""
    average_precisions: np.ndarray | None = None
    validation_map_at_r: float | None = None
    training: Problem | None = None

    @property
    def name(self) -> str:
        """The pipeline in a few words."""
        return Pipeline(self.projection, self.metric, self.vote).name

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
    def validation_score(self) -> float:
        """The ``goal`` on the training rows, at the K that they chose; NaN if they chose none."""
        if self.validation_map_at_r is not None:
            return self.validation_map_at_r
        return float(self.validation.curve[self.k - 1]) if self.validation and self.k else np.nan

    @property
    def test_accuracy(self) -> float | None:
        """The accuracy at ``k``, where there is a headline."""
        return None if self.outcome is None or self.task == "regression" else self.outcome.score("accuracy")

    @property
    def test_score(self) -> float | None:
        """The same for ``score``."""
        return None if self.outcome is None else self.outcome.score(self.score)

    @property
    def task(self) -> str:
        """``classification``, ``regression`` or ``multilabel``."""
        return self.problem.labels.task

    @property
    def answers(self) -> Outcome | TargetOutcome:
        """The ``outcome``, for what cannot do without one."""
        if self.outcome is None:
            raise ValueError(f"{self.name} has no predictions at one K; evaluate it with `k`, or with queries and `cv`")
        return self.outcome

    @property
    def scores(self) -> dict[str, Estimate]:
        """Each score at ``k`` with its 95% interval, by name; empty without a headline."""
        names = dict.fromkeys([*TASK_SCORES[self.task], self.score])
        return {} if self.outcome is None else {name: estimate(self.outcome, name) for name in names}

    @property
    def per_class(self) -> list[dict[str, Any]]:
        """For each class that is present or predicted at ``k``: its label, rows, recall, precision and F1."""
        if self.outcome is None or self.task == "regression":
            return []
        counts = self.outcome.counts
        columns = {"rows": counts.support, "recall": counts.recall, "precision": counts.precision, "f1": counts.f1}
        return [
            {"label": self.problem.class_names[code]} | {name: values[code].item() for name, values in columns.items()}
            for code in np.flatnonzero(counts.support + counts.predicted)
        ]

    @property
    def model(self) -> Model:
        """The pipeline at ``k``, ready to predict and to be saved."""
        if self.k is None:
            raise ValueError("a model needs a K; give `k`, or let `cv` choose one")
        problem = self.training or self.problem
        parts = (problem.references, problem.labels, self.projection, self.metric, self.k, self.vote)
        return Model(*parts, problem.feature_names, calibration=self.calibration)

    @cached_property
    def calibrated_model(self) -> Model | None:
        """`model`, calibrated on training rows that it did not learn from; None without such rows, or classes."""
        model = self.model
        if model.calibration is not None:
            return model
        if self.task != "classification":
            return None
        here = replace(self.engine, scheduler=None)  # the cluster may be gone by now
        try:
            return model.calibrate(groups=(self.training or self.problem).groups, **here.options)
        except NeedsFreshRows:
            return None

    @property
    def rows_name(self) -> str:
        """What the scores were measured on."""
        if self.training is not None:
            return "unseen-class"
        return "leave-one-out" if self.problem.queries is None else "test"

    def entry(self) -> dict[str, Any]:
        """This result's item in the ``results`` of the JSON."""
        return report.view(self.view_name).entry(self)
