"""Candidates run fold by fold on the same rows, and those that fall behind are dropped."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from metricknn.progress import Progress
from metricknn.scoring import paired
from metricknn.search.shards.cluster import spread
from metricknn.transforms import Projection
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.choice import Choice, choose
from metricknn.tuning.folds import Folds
from metricknn.tuning.trial import Answer, OutOfTime, Rules, Trial, TrialResult, run_trial


class _Cut(NamedTuple):
    """From this many predicted ``rows``, so many fits go on, if within so many standard ``errors`` of the leader."""

    rows: int
    places: float
    errors: float


_MUCH_LOWER_LOSS = 0.05
"""In nats a row."""
_CUTS_OF_TRAINED = (_Cut(4000, 1, 1), _Cut(2000, 2, 1), _Cut(1000, 3, 1), _Cut(0, 3, 2))
_CUTS_OF_OTHERS = (_Cut(4000, 2, 2), _Cut(2000, 4, 2), _Cut(0, inf, 2))


class Standing(NamedTuple):
    """A candidate at its best vote and K on the first ``folds``, which hold this many ``rows``."""

    candidate: Candidate
    folds: int
    rows: int
    choice: Choice


@dataclass(eq=False)
class Entry:
    """A candidate's run so far: an answer for each fold, its latest projection, and why it stopped, if it did."""

    candidate: Candidate
    answers: list[Answer] = field(default_factory=list)
    projection: Projection | None = None
    seconds: float = 0.0
    stopped: str = ""
    standings: dict[tuple[int, bool], Standing] = field(default_factory=dict)

    @property
    def folds(self) -> int:
        return len(self.answers)


@dataclass(eq=False)
class Race:
    """All that has been tried. It is whole between trials, so that it can be stopped at any time.

    Attributes:
        baselines: The usual baseline, and the one that takes its place if that has been run and is clearly better.
    """

    folds: Folds
    rules: Rules
    baselines: tuple[Candidate, Candidate]
    deadline: float
    scheduler: object
    progress: Progress
    entries: dict[Candidate, Entry] = field(default_factory=dict)

    def run(self, candidates: Sequence[Candidate], stage: str) -> None:
        """Take new candidates through the folds, against each other and against those that have finished."""
        new = [self.entries.setdefault(candidate, Entry(candidate)) for candidate in dict.fromkeys(candidates)]
        count = len(self.folds.split.folds) if new else 0
        for fold in range(count):
            trials = self._trials([entry.candidate for entry in new if not entry.stopped], fold)
            late = False
            for done, (trial, result) in enumerate(self._results(trials), 1):
                if result is None:
                    late = True
                else:
                    self._enter(trial, result)
                self.progress(f"{stage}: fold {fold + 1} of {count}", done, len(trials))
            if late:
                raise OutOfTime
            if fold + 1 < count:
                self._drop(new, fold + 1)

    def standing(self, candidate: Candidate, folds: int | None = None, *, first_vote: bool = False) -> Standing:
        """The candidate on the first ``folds`` folds, or on all that it ran; ``first_vote`` allows no other."""
        entry = self.entries[candidate]
        records = [answer.record for answer in entry.answers[:folds]]
        key = (len(records), first_vote)
        if key not in entry.standings:
            votes = self.rules.votes_of(candidate)[: 1 if first_vote else None]
            choice = choose(records, votes, candidate.pipeline.k)
            entry.standings[key] = Standing(candidate, len(records), len(choice.outcome.truth), choice)
        return entry.standings[key]

    @property
    def baseline(self) -> Candidate:
        """What the winner is measured against, under the plainest vote."""
        usual, other = self.baselines
        if other not in self.entries or self.entries[other].stopped or not self.entries[other].folds:
            return usual
        shared = min(self.entries[one].folds for one in self.baselines)
        first, second = (self.standing(one, shared, first_vote=True) for one in self.baselines)
        return other if self._leads(second, first, errors=1) else usual

    def winner(self) -> Standing:
        """The best pipeline still in; or the baseline, unless that is over one standard error behind it.

        Where there is a finer loss, that picks among those which are not clearly behind the best. A standard error is
        then several points, so the baseline also gives way to a pick that scores no worse at a much lower loss.
        """
        running = [entry.candidate for entry in self.entries.values() if entry.folds and not entry.stopped]
        best = self.best(running)
        pick = best if self.standing(best).choice.loss == inf else self._surest(best, running)
        baseline = self.baseline
        saved = self.standing(baseline).choice.loss - self.standing(pick).choice.loss
        is_surer = _MUCH_LOWER_LOSS < saved < inf and self.gap(pick, baseline, first_vote=True) >= 0
        if is_surer or self.leads(best, baseline, first_vote=True):
            return self.standing(pick)
        return self.standing(baseline, first_vote=True)

    def _surest(self, best: Candidate, running: Sequence[Candidate]) -> Candidate:
        """The one with the least finer loss, of those that ran as many folds as the best and are not clearly behind."""
        finished = [self.standing(one) for one in running if self.entries[one].folds == self.entries[best].folds]
        level = [one for one in finished if not self._leads(self.standing(best), one, errors=2)]
        return min([self.standing(best), *level], key=lambda standing: standing.choice.loss).candidate

    def best(self, candidates: Sequence[Candidate]) -> Candidate:
        """The one that no other beats on the folds that both ran; of equals, the simplest.

        If a race that was stopped leaves no such one, those with the fewest folds give way.
        """
        while True:
            unbeaten = [one for one in candidates if all(self.gap(other, one) <= 0 for other in candidates)]
            if unbeaten:
                return min(unbeaten, key=lambda one: (one.complexity, -self.entries[one].folds))
            fewest = min(self.entries[one].folds for one in candidates)
            candidates = [one for one in candidates if self.entries[one].folds > fewest]

    def gap(self, one: Candidate, other: Candidate, *, first_vote: bool = False) -> float:
        """How much better the one is on the folds that both ran. ``first_vote`` is as in `standing`, for the other."""
        own, rival = self._side_by_side(one, other, first_vote)
        return self._merit(own) - self._merit(rival)

    def leads(self, one: Candidate, other: Candidate, *, first_vote: bool = False) -> bool:
        """Whether the one is ahead of the other by more than a standard error, on the folds that both ran."""
        return self._leads(*self._side_by_side(one, other, first_vote), errors=1)

    def _side_by_side(self, one: Candidate, other: Candidate, first_vote: bool) -> tuple[Standing, Standing]:
        shared = min(self.entries[one].folds, self.entries[other].folds)
        return self.standing(one, shared), self.standing(other, shared, first_vote=first_vote)

    def _trials(self, candidates: Sequence[Candidate], fold: int) -> list[Trial]:
        """A learner's candidates share a trial. The baseline's first fold has no deadline: something must win."""
        fits: dict[Hashable, list[Candidate]] = {}
        for candidate in candidates:
            fits.setdefault(candidate.fit, []).append(candidate)
        unhurried = [self.baselines[0]] if fold == 0 else None
        return [Trial(fit, fold, inf if fit == unhurried else self.deadline) for fit in fits.values()]

    def _results(self, trials: list[Trial]) -> Iterator[tuple[Trial, TrialResult | None]]:
        if self.scheduler is None:
            return ((trial, run_trial(trial, self.folds, self.rules, self.progress)) for trial in trials)
        return spread(run_trial, trials, self.scheduler, shared=(self.folds, self.rules))

    def _enter(self, trial: Trial, result: TrialResult) -> None:
        for candidate, answer in zip(trial.candidates, result.answers, strict=True):
            entry = self.entries[candidate]
            entry.seconds += result.seconds
            if not isinstance(answer, str):
                entry.projection = result.projection
                entry.answers.append(answer)
            elif candidate == self.baselines[0]:
                raise ValueError(answer)
            else:
                entry.stopped = f"failed: in fold {entry.folds + 1}, {answer}"

    def _drop(self, new: Sequence[Entry], folds: int) -> None:
        """Drop what is clearly behind the leader, and what is too far down to be worth its cost.

        The baseline stays, and so do the best start for a learner and the leader under its other votes.
        """
        running = [self.standing(entry.candidate, folds) for entry in self.entries.values() if not entry.stopped]
        ranked = sorted(running, key=self._merit, reverse=True)
        leader = ranked[0]
        best_start = next(standing.candidate for standing in ranked if standing.candidate.starts_learning)
        twins = [one.candidate for one in ranked if one.candidate.search == leader.candidate.search]
        contenders = [standing for standing in ranked if self.entries[standing.candidate] in new]
        for trained, cuts in ((True, _CUTS_OF_TRAINED), (False, _CUTS_OF_OTHERS)):
            cut = next(cut for cut in cuts if leader.rows >= cut.rows)
            alike = [standing for standing in contenders if standing.candidate.trained == trained]
            fits = list(dict.fromkeys(standing.candidate.fit for standing in alike))
            for standing in alike:
                candidate = standing.candidate
                behind = fits.index(candidate.fit) >= cut.places or self._leads(leader, standing, cut.errors)
                if behind and candidate not in (self.baselines[0], self.baseline, best_start, *twins):
                    self.entries[candidate].stopped = f"dropped after fold {folds}"

    def _merit(self, standing: Standing) -> float:
        return self.rules.score.sign * standing.choice.value

    def _leads(self, one: Standing, other: Standing, errors: float) -> bool:
        """Whether it is ahead by more than so many standard errors of the paired difference."""
        return self._merit(one) > self._merit(other) and paired(
            self.rules.score, other.choice.outcome, one.choice.outcome
        ).leads(errors)
