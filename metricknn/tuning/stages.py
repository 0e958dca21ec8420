"""The stages of a run: the two races, the refit, the test and the probe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from math import inf

from threadpoolctl import threadpool_limits

from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.stages import Evaluator
from metricknn.learning.pipeline_step import Learner
from metricknn.model import Calibration
from metricknn.progress import silent
from metricknn.search import Index
from metricknn.transforms import PCA, Projection, Transform, TruncatedSVD
from metricknn.transforms.linear import needs_svd
from metricknn.tuning.calibration import from_folds
from metricknn.tuning.candidates import BASELINE, Candidate
from metricknn.tuning.learners import learned_candidates, starts
from metricknn.tuning.probe import ProbeScores, score_probe
from metricknn.tuning.race import Race, Standing
from metricknn.tuning.trial import OutOfTime, until

WIDEST = 768
COMPONENTS = 384
"""Learners see rows wider than `WIDEST` through this many principal components."""


@dataclass(eq=False)
class Stages:
    """The stages of a run. Each can be cut short, and then leaves a note."""

    race: Race
    evaluator: Evaluator
    retrieval: bool
    start: tuple[Transform, ...] = ()
    interrupted: bool = False
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def _stoppable(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except OutOfTime:
            self.notes.append(f"The time limit was reached, so {consequence}.")
        except KeyboardInterrupt:
            if self.interrupted or not self.race.entries[BASELINE].folds:
                raise
            self.interrupted = True
            self.notes.append(f"Interrupted, so {consequence}.")

    def run_races(self, candidates: Sequence[Candidate], learners: Sequence[Learner]) -> None:
        """The fixed distances first: they are cheap, and they settle how the learners' rows are normalised."""
        with self._stoppable("the winner is the best so far"):
            self.race.run([candidate for candidate in candidates if not candidate.learner], "distances")
            for_matrix, for_network = starts(self.race)
            self.start = for_matrix.euclidean_transforms
            learned = [candidate for candidate in candidates if candidate.learner]
            start = self._prepare_to_learn() if learners else ()
            for learner in learners:
                apart = learner.has_network and for_network != for_matrix
                learned += learned_candidates(learner, for_network.euclidean_transforms if apart else start)
            if learned:
                self.race.run(learned, "learners")

    def _prepare_to_learn(self) -> tuple[Transform, ...]:
        """The transforms before each learner. Wide rows are reduced once, for every learner and fold."""
        race = self.race
        until(race.deadline, race.progress, "preparing to learn")
        count, width = race.folds.data.shape
        svd = self._svd
        if svd or (width > WIDEST and count > COMPONENTS):
            reducing = (*self.start, *(svd or [PCA(COMPONENTS)]))
            with suppress(ValueError):  # too wide even for that; each learner will give its own reason
                race.folds = race.folds.sharing(reducing)
                return reducing
        return self.start

    @property
    def _svd(self) -> tuple[Transform, ...]:
        """What wide sparse rows go through before a learner or the probe."""
        narrowed = any(isinstance(step, TruncatedSVD) for step in self.start)
        return (TruncatedSVD(),) if needs_svd(self.race.folds.data.rows) and not narrowed else ()

    def finish(self, winner: Standing, deadline: float) -> list[Result]:
        """The winner refitted on all training rows and then, unless that is the winner, plain Euclidean k-NN."""
        finalists = [(winner, self._refit(winner.candidate, deadline))]
        if winner.candidate != BASELINE or winner.choice.vote > 0:
            finalists.append((self.race.standing(BASELINE, first_vote=True), self._refit(BASELINE, inf)))
        with self._stoppable("only the test rows were still scored"):
            return [self._result(*finalist) for finalist in finalists]
        return [self._result(*finalist) for finalist in finalists]

    def score_probe(self, deadline: float) -> ProbeScores | None:
        """The probe's scores, unless there is no time or memory for it. It cannot retrieve, or meet new classes."""
        race = self.race
        score = race.rules.score
        if self.interrupted or race.folds.split.by_class or score.by_k is not score:
            return None
        with self._stoppable("there is no linear probe"), threadpool_limits(self.evaluator.engine.threads, "blas"):
            progress = until(deadline, race.progress, "linear probe")
            try:
                probe = score_probe(race.folds, self.evaluator.test, (*self.start, *self._svd), score, progress)
                if self._svd:
                    self.notes.append("The linear probe saw the sparse rows through a truncated SVD, as learners do.")
                return probe
            except ValueError as error:
                self.notes.append(f"There is no linear probe: {error}.")
        return None

    def _refit(self, candidate: Candidate, deadline: float) -> Projection:
        race = self.race
        transforms = candidate.pipeline.transforms
        if candidate.learner is None:
            return race.folds.fit(transforms, None, silent)[0]
        kept = "the winner keeps the metric learned on its last fold, with all training rows as references"
        if self.interrupted:
            self.notes.append(f"To save time, {kept}.")
        else:
            with self._stoppable(kept):
                progress = until(deadline, race.progress, f"refitting: {candidate.method}")
                return race.folds.fit(transforms, None, progress)[0]
        projection = race.entries[candidate].projection
        assert projection is not None
        return projection

    def _result(self, standing: Standing, projection: Projection) -> Result:
        folds = self.race.folds
        rules = self.race.rules
        evaluator = replace(self.evaluator, seconds={})
        candidate = standing.candidate
        choice = standing.choice
        vote = rules.votes_of(candidate)[choice.vote]
        if vote.name == "softmax":
            index = Index(projection.view(folds.data.rows), candidate.pipeline.metric, folds.fitter.engine)
            vote = rules.votes_of(candidate, index)[choice.vote]
        pipeline = replace(candidate.pipeline, vote=vote, k=choice.k)
        calibration = self._calibration(standing, projection)
        if evaluator.test is None:
            result = evaluator.unscored(pipeline, projection, calibration)
        else:
            plain = candidate == BASELINE and choice.vote == 0  # one finalist always is, and it warns of copies
            result = evaluator.result(
                pipeline, projection, rules.k_max, retrieval=self.retrieval, copies=plain, calibration=calibration
            )
        rows = "rows of held-out classes" if folds.split.by_class else "training rows"
        validation = Validation(f"validation on {standing.rows:,} {rows}", choice.curve)
        return replace(result, validation=validation, validation_score=choice.value)

    def _calibration(self, standing: Standing, projection: Projection) -> Calibration | None:
        """The folds' calibration of a metric that was learned from every row. Any other model calibrates itself."""
        answers = self.race.entries[standing.candidate].answers
        parts = [answer.evidence for answer in answers if answer.evidence is not None]
        folds = self.race.folds
        if not parts or projection.may_validate(folds.data).any():
            return None
        rows = projection.view(folds.data.rows)
        classes = len(folds.data.task.share_columns)
        return from_folds(parts, rows, standing.candidate.pipeline.metric, classes, folds.fitter.engine)
