"""The stages of one evaluation: fitting, calibrating, choosing K and testing."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from metricknn.data.data import Data
from metricknn.data.split import Split
from metricknn.data.validation import check_count
from metricknn.evaluation.doubts import warn_near_copies
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.validation import Judging, Validator
from metricknn.model import Calibration, Model, Pipeline
from metricknn.model.calibrating import Calibrator, NeedsFreshRows
from metricknn.model.calibration import ClassCalibration
from metricknn.progress import Progress, named
from metricknn.scoring import Score, read_searches, score_named
from metricknn.scoring.outcome import MUTUAL_OVERLAP
from metricknn.scoring.probabilities import Softmax
from metricknn.scoring.retrieval import FIRST_RANKS
from metricknn.scoring.score import Ballot, check_vote
from metricknn.search import Engine, Vote, most_neighbors
from metricknn.search.reducers.copies import CopyFinder
from metricknn.transforms import Fitter, Projection

_USUAL_K_MAX = 100


def checked_k_max(k: int | None, k_max: int | None, most: int, what: str) -> int:
    """The largest K to score, by default 100, where a row meets at ``most`` so many of ``what``."""
    for name, value in (("k", k), ("k_max", k_max)):
        if value is not None and check_count(name, value) > most:
            raise ValueError(f"{name} is {value}, but there are only {most} {what}; lower `{name}`")
    if k and k_max and k > k_max:
        raise ValueError(f"k is {k}, but k_max is only {k_max}; raise `k_max` or lower `k`")
    return k_max or max(min(_USUAL_K_MAX, most), k or 1)


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Makes a `Result` from checked input, and times its stages.

    Attributes:
        goal: The score that was asked for.
        own_split: If the scored rows are predicted from each other, their split. They are the training rows where
            there are no test rows, and test rows of classes that the training rows lack.
        retrieval: Whether precision@1, R-precision and MAP@R are measured too.
    """

    training: Data
    test: Data | None
    goal: Score
    engine: Engine
    progress: Progress
    seed: int
    own_split: Split | None
    retrieval: bool
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def most_neighbors(self) -> int:
        """The references that every scored row is sure to meet."""
        if self.own_split:
            return min(fold.most_neighbors for fold in self.own_split.searches)
        if self.test and self.test.groups and self.training.groups:
            return most_neighbors(self.training.groups.codes, self.test.groups.codes)
        return len(self.training)

    def fit(self, pipeline: Pipeline) -> Projection:
        """The pipeline's transforms, fitted on all training rows."""
        with self._stage("fitting"):
            return self._fitter.fit(pipeline.transforms)[0]

    def unscored(
        self,
        pipeline: Pipeline,
        projection: Projection,
        calibration: Calibration | None = None,
        split: Split | None = None,
    ) -> Result:
        """A result that has its model's parts, but no scores yet.

        A ``calibration`` stands in for that on the references, where they cannot give one. ``split`` is the
        validation's, whose folds may have to calibrate.
        """
        projection = projection.under(pipeline.metric)
        result = Result(self.training, pipeline, projection, self.goal, self.engine, self.training, self.seconds)
        result = replace(result, split=split or self.own_split, seed=self.seed, spot_check=self.training.spot_check())
        vote = result.vote
        check_vote(vote, self.training.task)
        if self.goal.needs_calibration:
            calibration = calibration or self._calibrate(result)
            if vote.name == "uniform":  # it classifies badly at the large K that gives the best probabilities
                vote = replace(vote, name="softmax", temperature=_softmax(calibration).temperature)
            pipeline = replace(pipeline, vote=vote)
        return replace(result, pipeline=pipeline, calibration=calibration)

    def scored(self, result: Result, k_max: int, split: Split | None = None, *, copies: bool) -> Result:
        """Choose K on the split, if there is one, and then score the test rows.

        With ``copies``, it warns of near copies that the search of the test rows meets.
        """
        projection = result.projection
        result.vote.weighting.check_use(result.metric, k_max)
        if self.test:
            projection.check_test_rows(self.test, self.training)
        validator = Validator(result.pipeline, projection, self._fitter)
        choosing = split and validator.for_choosing(split)
        if split:
            result = self._with_k(result, choosing or validator.before_learning(split), k_max)
        if self.test:
            return self._tested(result, validator.of_test(self.test, self.own_split), k_max, result.k, copies)

        # Rows that chose K cannot also give the headline, and nor can rows that told a learner when to stop.
        assert self.own_split
        testing = None if split else validator.for_testing(self.own_split)
        if not (split or testing):
            message = "rows or groups that a metric has read cannot judge it, so there is no test score; give test rows"
            warnings.warn(message, stacklevel=3)
        own = testing or (choosing if projection.lessons else None) or validator.for_choosing(self.own_split)
        if own is None:
            return result
        k = result.k if testing else None
        return self._tested(result, own, max(min(k_max, own.most_neighbors), k or 1), k, copies)

    def _with_k(self, result: Result, judging: Judging, k_max: int) -> Result:
        """The result with the K that does best in these searches, or with the score of its own K in them.

        The smallest K wins a tie.
        """
        most = judging.most_neighbors
        if (result.k or 0) > most:
            raise ValueError(f"k is {result.k}, but a fold has only {most} references; leave out `cv`")
        goal = self.goal
        with self._stage("choosing K") as progress:
            reading = read_searches(judging.searches, [goal.by_k, goal], _ballot(result, min(k_max, most)), progress)
        curve = reading.curve(goal.by_k)
        k = result.k or int((goal.by_k.sign * curve).argmax()) + 1
        return replace(
            result,
            pipeline=replace(result.pipeline, k=k),
            k_was_given=bool(result.k),
            validation=Validation(judging.name, curve),
            validation_score=float(curve[k - 1]) if goal.by_k is goal else goal.value(reading.outcome),
        )

    def _tested(self, result: Result, judging: Judging, k_max: int, k: int | None, copies: bool) -> Result:
        """The result with its curves, and its outcome at ``k``."""
        usual = score_named("accuracy", self.training.task)
        scores = [usual, self.goal.by_k, self.goal]
        if self.retrieval or self.goal in FIRST_RANKS:
            scores += FIRST_RANKS
        first, *others = judging.searches
        finder = CopyFinder(result.metric, len(first.truth.targets), len(first.known.targets), k_max)
        riders = [finder] if copies and not others else []
        with self._stage("testing") as progress:
            reading = read_searches(judging.searches, scores, _ballot(result, k_max, k), progress, riders)
        rows_name = judging.name if self.test else _own_rows_name(judging, self.training)
        # Among several folds, the judges of one are references in another.
        are_independent = rows_name in ("test", "held-out") and not others
        result = replace(
            result,
            scored=judging.judges,
            rows_name=rows_name,
            accuracy=reading.curve(usual) if usual.name == "accuracy" else np.empty(0),
            curve=reading.curve(self.goal.by_k),
            measured=replace(reading.outcome, overlap=1.0 if are_independent else MUTUAL_OVERLAP),
            device=first.searcher.device,
            path=first.searcher.path,
            search_seconds=dict(first.searcher.seconds),
        )
        if riders and not self.training.is_discrete:
            warn_near_copies(finder, result)
        return result

    def _calibrate(self, result: Result) -> Calibration:
        model = Model.of(self.training, result.projection, result.metric, 1, Vote())
        try:
            with self._stage("calibrating") as progress:
                return result.calibration_by(Calibrator(model, self.engine, progress))
        except NeedsFreshRows as error:
            remedy = "choose another `score`" + (", or learn with a `holdout`" if result.projection.lessons else "")
            raise ValueError(f"{self.goal.title} needs a calibration, but {error.args[0]}; {remedy}") from None

    @property
    def _fitter(self) -> Fitter:
        return Fitter(self.training, self.seed, self.engine, self.progress)

    @contextmanager
    def _stage(self, name: str) -> Iterator[Progress]:
        """Time a stage, and report any progress within it under its name."""
        start = time.perf_counter()
        yield named(self.progress, name)
        self.seconds[name] = time.perf_counter() - start


def _own_rows_name(judging: Judging, training: Data) -> str:
    if len(judging.judges) < len(training):
        return "held-out"
    return "leave-one-out" if judging.name.startswith("leave-one") and len(judging.searches) == 1 else "cross-validated"


def _ballot(result: Result, k_max: int, k: int | None = None) -> Ballot:
    return Ballot(result.vote, k_max, k, _softmax(result.calibration) if result.goal.needs_calibration else None)


def _softmax(calibration: Calibration | None) -> Softmax:
    """That of a calibration of classes, without its lean towards any vote."""
    return replace(cast(ClassCalibration, calibration).softmax, lean=0.0)
