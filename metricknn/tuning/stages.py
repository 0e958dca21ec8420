"""The stages of a run: the two races, the refit, the test and the probe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from math import inf
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.sparse import is_sparse
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.stages import Evaluator
from metricknn.learning.pipeline_step import Learner
from metricknn.model import Calibration
from metricknn.progress import silent
from metricknn.scoring import Space
from metricknn.scoring.score import Ballot
from metricknn.search import Index
from metricknn.transforms import PCA, Projection, Transform, TruncatedSVD
from metricknn.transforms.linear import needs_svd
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.extensions import ExtendedFolds, Extensions
from metricknn.tuning.fold_calibration import from_folds, unit_of
from metricknn.tuning.importance import losses, sample_of
from metricknn.tuning.learners import COMPONENTS, WIDEST, learned_candidates, starts
from metricknn.tuning.probe import ProbeScores, score_probe
from metricknn.tuning.race import Race, Standing
from metricknn.tuning.trial import OutOfTime, until
from metricknn.tuning.votes import with_ridge


@dataclass(eq=False)
class Stages:
    """The stages of a run. Each can be cut short, and then leaves a note."""

    race: Race
    evaluator: Evaluator
    retrieval: bool
    extensions: Extensions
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
            if self.interrupted or not self.race.entries[self.race.baselines[0]].folds:
                raise
            self.interrupted = True
            self.notes.append(f"Interrupted, so {consequence}.")

    def run_races(self, candidates: Sequence[Candidate], learners: Sequence[Learner], *, ridge: bool) -> None:
        """The fixed distances first: they are cheap, and they settle how the learners' rows are normalised.

        With ``ridge``, the best of them and each learner also get the ridge vote, which costs more than a search.
        """
        rules = self.race.rules

        def and_ridge(candidate: Candidate) -> list[Candidate]:
            return [candidate, *(with_ridge(candidate, rules.votes, rules.k_max) if ridge else ())]

        with self._stoppable("the winner is the best so far"):
            self.race.run([candidate for candidate in candidates if not candidate.learner], "distances")
            for_matrix, for_network = starts(self.race)
            self.start = for_matrix.euclidean_transforms
            self.extensions.enter(self.race, ridge=ridge)
            self.race.run(and_ridge(for_matrix)[1:], "ridge vote")
            learned = [candidate for candidate in candidates if candidate.learner]
            start = self._prepare_to_learn() if learners else ()
            for learner in learners:
                apart = learner.has_network and for_network != for_matrix
                for candidate in learned_candidates(learner, for_network.euclidean_transforms if apart else start):
                    learned += and_ridge(candidate)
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
        """The winner refitted on all training rows and then, unless that is the winner, the baseline."""
        finalists = [(winner, self._refit(winner.candidate, deadline))]
        baseline = self.race.baseline
        if winner.candidate != baseline or winner.choice.vote > 0:
            finalists.append((self.race.standing(baseline, first_vote=True), self._refit(baseline, inf)))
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

    def importance(self, winner: Standing, result: Result, deadline: float) -> dict[str, float] | None:
        """What the winner loses without each column of a table: on the test rows, or else on its last fold's."""
        race = self.race
        data = race.folds.data
        if self.interrupted or race.folds.split.by_class or self.evaluator.own_split:
            return None
        if not data.schema.is_table or is_sparse(data.rows) or winner.candidate.extension:
            return None
        entry = race.entries[winner.candidate]
        test = self.evaluator.test
        projection = result.projection if test else cast(Projection, entry.projection)
        space = Space(data, projection.view(data.rows), result.metric, race.folds.fitter.engine)
        vote = result.vote
        if test:
            judges = test.select(sample_of(len(test), data.shape[1]))
            search = space.of_test(judges, judges.rows)
        else:
            fold = race.folds.split.folds[entry.folds - 1]
            fold = fold._replace(judge=fold.judge[sample_of(len(fold.judge), data.shape[1])])
            judges = data.select(fold.judge)
            search = space.of_fold(fold)
            vote = entry.answers[-1].record.ballots[winner.choice.vote].vote
        ballot = Ballot(vote, winner.choice.k, winner.choice.k)
        with self._stoppable("the columns' importance was not measured"):
            progress = until(deadline, race.progress, "shuffling columns")
            found = list(losses(judges, projection, search, race.rules.score.by_vote, ballot, progress))
            return {data.schema.label(place): found[place] for place in np.argsort(found, kind="stable")[::-1]}
        return None

    def _refit(self, candidate: Candidate, deadline: float) -> Projection:
        race = self.race
        transforms = candidate.pipeline.transforms
        if candidate.learner is None:
            return race.folds.extended(candidate.extension).fit(transforms, None, silent)[0]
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
        candidate = standing.candidate
        folds = self.race.folds.extended(candidate.extension)
        rules = self.race.rules
        evaluator = replace(self.evaluator, seconds={})
        if candidate.extension:
            evaluator = replace(
                evaluator, training=folds.data, test=evaluator.test and folds.data.aligned(evaluator.test)
            )
        choice = standing.choice
        vote = rules.votes_of(candidate)[choice.vote]
        if vote.name == "softmax" and candidate.pipeline.vote is None:
            index = Index(projection.view(folds.data.rows), candidate.pipeline.metric, folds.fitter.engine)
            vote = rules.votes_of(candidate, index)[choice.vote]
        pipeline = replace(candidate.pipeline, vote=vote, k=choice.k)
        calibration = self._calibration(standing, projection)
        if evaluator.test is None:
            result = evaluator.unscored(pipeline, projection, calibration)
        else:
            # One finalist is always the baseline, and that one warns of copies.
            plain = candidate == self.race.baseline and choice.vote == 0
            k_max = choice.k if vote.weighting.usual_k else rules.k_max
            result = evaluator.result(
                pipeline, projection, k_max, retrieval=self.retrieval, copies=plain, calibration=calibration
            )
        rows = "rows of held-out classes" if folds.split.by_class else "training rows"
        validation = Validation(f"validation on {standing.rows:,} {rows}", choice.curve)
        return replace(result, validation=validation, validation_score=choice.value, one_answer=True)

    def _calibration(self, standing: Standing, projection: Projection) -> Calibration | None:
        """The folds' calibration of a metric that was learned from every row. Any other model calibrates itself."""
        answers = self.race.entries[standing.candidate].answers
        folds = self.race.folds.extended(standing.candidate.extension)
        if isinstance(folds, ExtendedFolds):
            return folds.calibration([answer.record for answer in answers], standing)
        if answers[0].unit is None or projection.may_validate(folds.data).any():
            return None
        unit = unit_of(projection.view(folds.data.rows), standing.candidate.pipeline.metric, folds.fitter.engine)
        scales = [unit / (answer.unit or unit) for answer in answers]
        return from_folds([answer.record for answer in answers], scales, standing.choice, folds.data.task)
