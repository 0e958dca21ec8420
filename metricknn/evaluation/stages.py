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
from metricknn.scoring import Score, Space, read_searches, score_named
from metricknn.scoring.outcome import MUTUAL_OVERLAP
from metricknn.scoring.probabilities import Softmax
from metricknn.scoring.retrieval import MAP_AT_R
from metricknn.scoring.score import Ballot, check_vote
from metricknn.search import Engine, Vote, most_neighbors
from metricknn.search.reducers.copies import CopyFinder
from metricknn.transforms import Fitter, Projection

DEFAULT_K_MAX = 100


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Makes a `Result` from checked input, and times its stages.

    Attributes:
        goal: The score that was asked for.
        own_split: If the scored rows are predicted from each other, their split. They are the training rows where
            there are no test rows, and test rows of classes that the training rows lack.
    """

    training: Data
    test: Data | None
    goal: Score
    engine: Engine
    progress: Progress
    seed: int = 0
    own_split: Split | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.test and self.own_split and self.goal.needs_calibration:
            raise ValueError(f"{self.goal.title} needs classes that the references have; choose another `score`")

    @property
    def most_neighbors(self) -> int:
        """The references that every scored row is sure to meet."""
        if self.own_split:
            return min(fold.most_neighbors for fold in self.own_split.searches)
        if self.test and self.test.groups and self.training.groups:
            return most_neighbors(self.training.groups.codes, self.test.groups.codes)
        return len(self.training)

    def checked_k_max(self, k: int | None, k_max: int | None) -> int:
        """The largest K to score: ``k_max`` if the rows allow it, and by default 100 or as many as they do."""
        most = self.most_neighbors
        what = "references" if most == len(self.training) else "other references for a row to meet"
        for name, value in (("k", k), ("k_max", k_max)):
            if value is not None and check_count(name, value) > most:
                raise ValueError(f"{name} is {value}, but there are only {most} {what}; lower `{name}`")
        if k is not None and k_max is not None and k > k_max:
            raise ValueError(f"k is {k}, but k_max is only {k_max}; raise `k_max` or lower `k`")
        return k_max or max(min(DEFAULT_K_MAX, most), k or 1)

    def fit(self, pipeline: Pipeline) -> Projection:
        """The pipeline's transforms, fitted on all training rows."""
        with self._stage("fitting"):
            return self._fitter.fit(pipeline.transforms)[0]

    def unscored(self, pipeline: Pipeline, projection: Projection, calibration: Calibration | None) -> Result:
        """A result that has its model's parts, but no scores yet."""
        vote = pipeline.vote or Vote()
        check_vote(vote, self.training.task)
        if self.goal.needs_calibration:
            calibration = calibration or self._calibrate(pipeline, projection)
            # A uniform vote classifies badly at the large K that gives the best probabilities.
            pipeline = replace(pipeline, vote=_softmax(calibration).vote(vote) if vote.name == "uniform" else vote)
        result = Result(self.training, pipeline, projection, self.goal, self.engine, self.training)
        return replace(result, calibration=calibration, seconds=self.seconds)

    def result(
        self,
        pipeline: Pipeline,
        projection: Projection,
        k_max: int,
        *,
        split: Split | None = None,
        retrieval: bool = False,
        copies: bool = False,
        calibration: Calibration | None = None,
    ) -> Result:
        """Choose K on the split, if there is one, and then score the test rows.

        A ``calibration`` stands in for that on the references, where they cannot give one. With ``copies``, it
        warns of near copies that the search of the test rows meets.
        """
        (pipeline.vote or Vote()).weighting.check_use(pipeline.metric, k_max)
        if self.test is not None:
            projection.check_test_rows(self.test, self.training)
        result = self.unscored(pipeline, projection, calibration)
        space = Space(self.training, projection.view(self.training.rows), pipeline.metric, self.engine)
        validator = Validator(pipeline, projection, self._fitter, space)
        choosing = None if split is None else validator.for_choosing(split)
        if split is not None:
            result = self._with_k(result, choosing or validator.before_learning(split), k_max)
        if self.test is not None:
            judging = self._of_test_rows(self.test, projection, space)
            return self._tested(result, judging, Ballot(result.vote, k_max, result.k), retrieval, copies)

        # Rows that chose K cannot also give the headline, and nor can rows that told a learner when to stop.
        assert self.own_split is not None
        testing = validator.for_testing(self.own_split) if split is None or not projection.lessons else None
        if split is None and testing is None:
            message = "rows that a metric was learned from cannot judge it, so there is no test score; give test rows"
            warnings.warn(message, stacklevel=3)
        own = testing or choosing or validator.for_choosing(self.own_split)
        if own is None:
            return result
        k = result.k if testing and split is None else None
        return self._tested(
            result, own, Ballot(result.vote, max(min(k_max, own.most_neighbors), k or 1), k), retrieval, copies
        )

    def _of_test_rows(self, test: Data, projection: Projection, space: Space) -> Judging:
        """The search of the test rows: among the training rows or, if their classes are unseen, among themselves."""
        rows = projection.view(test.rows)
        if self.own_split is None:
            return Judging("test", [space.of_test(test, rows)], test)
        return Judging.of(self.own_split, replace(space, data=test, rows=rows))._replace(name="unseen-class")

    def _with_k(self, result: Result, judging: Judging, k_max: int) -> Result:
        """The result with the K that does best in these searches, or with the score of its own K in them.

        The smallest K wins a tie.
        """
        if (result.k or 0) > judging.most_neighbors:
            raise ValueError(
                f"k is {result.k}, but a fold has only {judging.most_neighbors} references; leave out `cv`"
            )
        score = self.goal.by_k
        ballot = _calibrated(Ballot(result.vote, min(k_max, judging.most_neighbors)), result)
        with self._stage("choosing K") as progress:
            reading = read_searches(judging.searches, [score, self.goal], ballot, progress)
        curve = reading.curve(score)
        best = result.k - 1 if result.k else int((score.sign * curve).argmax())
        reached = reading.curve(self.goal)
        return replace(
            result,
            pipeline=replace(result.pipeline, k=best + 1),
            k_was_given=result.k is not None,
            validation=Validation(judging.name, curve),
            validation_score=float(reached[min(best, len(reached) - 1)]),
        )

    def _tested(self, result: Result, judging: Judging, ballot: Ballot, retrieval: bool, copies: bool) -> Result:
        """The result with its curves, and its outcome at the ballot's K."""
        usual = score_named("accuracy", self.training.task)
        scores = [usual, self.goal.by_k, self.goal, *([MAP_AT_R] if retrieval else [])]
        searches = judging.searches
        first = searches[0]
        finder = CopyFinder(result.metric, len(first.truth.targets), len(first.known.targets), ballot.k_max)
        riders = [finder] if copies and len(searches) == 1 else []
        with self._stage("testing") as progress:
            reading = read_searches(searches, scores, _calibrated(ballot, result), progress, riders)
        rows_name = judging.name if self.test else _own_rows_name(judging, self.training)
        result = replace(
            result,
            scored=judging.judges,
            rows_name=rows_name,
            accuracy=reading.curve(usual) if usual.name == "accuracy" else np.empty(0),
            curve=reading.curve(self.goal.by_k),
            measured=replace(reading.outcome, overlap=1.0 if rows_name in ("test", "held-out") else MUTUAL_OVERLAP),
            device=first.searcher.device,
            path=first.searcher.path,
            search_seconds=dict(first.searcher.seconds),
        )
        if riders and not self.training.is_discrete:
            warn_near_copies(finder, self.test is None or first.queries is None, result)
        return result

    def _calibrate(self, pipeline: Pipeline, projection: Projection) -> Calibration:
        model = Model.of(self.training, projection, pipeline.metric, 1, Vote())
        try:
            with self._stage("calibrating") as progress:
                return Calibrator(model, self.engine, progress).on_own_rows()
        except NeedsFreshRows as error:
            remedy = "choose another `score`" + (", or learn with a `holdout`" if projection.lessons else "")
            raise ValueError(f"{self.goal.title} needs a calibration, but {error.cause}; {remedy}") from None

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


def _calibrated(ballot: Ballot, result: Result) -> Ballot:
    return ballot._replace(softmax=_softmax(result.calibration) if result.goal.needs_calibration else None)


def _softmax(calibration: Calibration | None) -> Softmax:
    """That of a calibration of classes, without its lean towards any vote."""
    return replace(cast(ClassCalibration, calibration).softmax, lean=0.0)
