"""The stages of a run: the two races, the refit, the test and the probe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from metricknn.evaluation import Result, Validation
from metricknn.evaluation.confidence import with_models_shares
from metricknn.evaluation.stages import Evaluator
from metricknn.learning.pipeline_step import Learner
from metricknn.model.calibrating import unit_of
from metricknn.progress import silent
from metricknn.search import Index
from metricknn.transforms import PCA, Projection, Transform, TruncatedSVD
from metricknn.tuning.candidates import Candidate, menu_for
from metricknn.tuning.extensions import ExtendedFolds, Extensions
from metricknn.tuning.fold_calibration import from_folds
from metricknn.tuning.importance import importance
from metricknn.tuning.learners import COMPONENTS, WIDEST, learned_candidates, starts
from metricknn.tuning.probe import ProbeScores, score_probe
from metricknn.tuning.race import Entry, Race
from metricknn.tuning.trial import FEW_HELD_OUT, OutOfTime, until
from metricknn.tuning.votes import in_units_of


@dataclass(eq=False)
class Stages:
    """The stages of a run. Each can be cut short, and then adds to the ``notes``.

    Attributes:
        start: The normalisation from which the learners and the probe start.
    """

    race: Race
    evaluator: Evaluator
    notes: list[str]
    start: tuple[Transform, ...] = ()
    interrupted: bool = False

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

    def run_races(self, candidates: Sequence[Candidate], extensions: Extensions, learners: Sequence[Learner]) -> None:
        """The fixed distances first: they are cheap, and they settle how the learners' rows are normalised."""
        race = self.race
        with self._stoppable("the winner is the best so far"):
            race.run([candidate for candidate in candidates if not candidate.learner], "distances")
            for_matrix, for_network = starts(race)
            self.start = for_matrix.euclidean_transforms
            extensions.enter(race)
            race.run(race.rules.under_ridge(for_matrix), "ridge vote")
            learned = [candidate for candidate in candidates if candidate.learner]
            start = self._prepare_to_learn() if learners else ()
            for learner in learners:
                apart = learner.has_network and for_network != for_matrix
                for candidate in learned_candidates(learner, for_network.euclidean_transforms if apart else start):
                    learned += [candidate, *race.rules.under_ridge(candidate)]
            race.run(learned, "learners")

    def _prepare_to_learn(self) -> tuple[Transform, ...]:
        """The transforms before each learner. Wide rows are reduced once, for every learner and fold."""
        race = self.race
        until(race.deadline, race.progress, "preparing to learn")
        count, width = race.folds.data.shape
        if self._narrowing or (width > WIDEST and count > COMPONENTS):
            reducing = (*self.start, *(self._narrowing or [PCA(COMPONENTS)]))
            with suppress(ValueError):  # too wide even for that; each learner will give its own reason
                race.folds = race.folds.sharing(reducing)
                return reducing
        return self.start

    @property
    def _narrowing(self) -> tuple[Transform, ...]:
        """What the rows must go through after the ``start``, before a learner or the probe."""
        is_narrow = any(isinstance(step, TruncatedSVD) for step in self.start)
        return () if is_narrow else menu_for(self.race.folds.data).narrowing

    def finish(self, winner: Entry, deadline: float) -> list[Result]:
        """The winner refitted on all training rows and then, unless that is the winner, the baseline."""
        baseline = self.race.baseline
        is_baseline = winner.candidate == baseline.candidate and not winner.choice.place
        entries = [winner] if is_baseline else [winner, baseline]
        # The last is always the baseline, and only that one warns of copies.
        finalists = [(entry, self._refit(entry, deadline), entry is entries[-1]) for entry in entries]
        with self._stoppable("only the test rows were still scored"):
            return [self._result(*finalist) for finalist in finalists]
        return [self._result(*finalist) for finalist in finalists]

    def score_probe(self, deadline: float) -> ProbeScores | None:
        """The probe's scores, unless there is no time or memory for it. It cannot retrieve, or meet new classes."""
        folds = self.race.folds
        score = self.evaluator.goal
        if self.interrupted or folds.split.by_class or score.by_k is not score:
            return None
        with self._stoppable("there is no linear probe"), threadpool_limits(self.evaluator.engine.threads, "blas"):
            progress = until(deadline, self.race.progress, "linear probe")
            try:
                probe = score_probe(folds, self.evaluator.test, (*self.start, *self._narrowing), score, progress)
                self.notes += menu_for(folds.data).probe_notes
                return probe
            except ValueError as error:
                self.notes.append(f"There is no linear probe: {error}.")
        return None

    def importance(self, winner: Entry, result: Result, deadline: float) -> dict[str, float] | None:
        """What the winner loses without each column of a table."""
        folds = self.race.folds
        if self.interrupted or folds.split.by_class or winner.candidate.extension or not folds.data.is_table:
            return None
        with self._stoppable("the columns' importance was not measured"):
            return importance(winner, result, folds, until(deadline, self.race.progress, "shuffling columns"))
        return None

    def _refit(self, entry: Entry, deadline: float) -> Projection:
        candidate = entry.candidate
        folds = self.race.folds.extended(candidate.extension)
        if candidate.learner is None:
            return folds.fit(candidate.pipeline.transforms, None, silent)[0]
        kept = "the winner keeps the metric learned on its last fold, with all training rows as references"
        if self.interrupted:
            self.notes.append(f"To save time, {kept}.")
        else:
            with self._stoppable(kept):
                progress = until(deadline, self.race.progress, f"refitting: {candidate.method}")
                return folds.fit(candidate.pipeline.transforms, None, progress)[0]
        assert entry.projection is not None
        return entry.projection

    def _result(self, entry: Entry, projection: Projection, copies: bool) -> Result:
        pipeline = entry.candidate.pipeline
        choice = entry.choice
        folds = self.race.folds.extended(entry.candidate.extension)
        data = folds.data
        rows = projection.view(data.rows)
        evaluator = replace(self.evaluator, seconds={})
        # A splitter's folds calibrate, as do those of a metric that has learned from nearly every row.
        few = min(FEW_HELD_OUT, len(data))
        calibration = split = None
        if isinstance(folds, ExtendedFolds):
            evaluator = replace(evaluator, training=data, test=evaluator.test and data.aligned(evaluator.test))
            calibration = folds.calibration(entry, rows)
        elif folds.split.calibrates or (entry.records[0].unit and projection.may_validate(data).sum() < few):
            source = "references, each under the metric that was learned without its fold"
            if folds.split.calibrates:
                split = folds.split
                source = f"references in {split.name}"
            unit = unit_of(rows, pipeline.metric, folds.fitter.engine)
            calibration = from_folds(entry.records, choice, folds, unit, source)
        vote = entry.votes[choice.place]
        if vote.temperature and pipeline.vote is None:
            (vote,) = in_units_of(Index(rows, pipeline.metric, folds.fitter.engine), [vote])
        result = evaluator.unscored(replace(pipeline, vote=vote, k=choice.k), projection, calibration, split)
        judges = "rows of held-out classes" if folds.split.by_class else "training rows"
        validation = Validation(f"validation on {len(folds.first_turns(entry.folds)):,} {judges}", choice.curve)
        result = replace(result, validation=validation, validation_score=choice.value, one_answer=True)
        if evaluator.test is None:
            return result
        k_max = choice.k if vote.weighting.usual_k else self.race.rules.k_max
        return with_models_shares(evaluator.scored(result, k_max, copies=copies))
