"""Candidates run fold by fold on the same rows, and those that fall behind are dropped."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from metricknn.evaluation.intervals import standard_error
from metricknn.evaluation.scores import Outcome, score_each
from metricknn.progress import Progress
from metricknn.search.shards.cluster import spread
from metricknn.transforms import Projection
from metricknn.tuning.candidates import BASELINE, Candidate
from metricknn.tuning.folds import Folds
from metricknn.tuning.trial import OutOfTime, Trial, TrialResult, run_trial

_SMOOTHING = 0.5
_MOST_KS = 60
_PLACES = ((4000, 1, 2), (2000, 2, 4), (0, 3, inf))
"""Once this many rows have been predicted: how many trained learners go on, and how many other fits."""


class Standing(NamedTuple):
    """A candidate at its best vote and K on the first ``folds``. ``vote`` is a place in its `Candidate.votes`."""

    candidate: Candidate
    folds: int
    vote: int
    k: int
    curve: np.ndarray
    outcome: Outcome

    @property
    def value(self) -> float:
        """Its score."""
        return float(self.curve[self.k - 1])


@dataclass(eq=False)
class Entry:
    """A candidate's run so far: predictions for each fold, its latest projection, and why it stopped, if it did."""

    candidate: Candidate
    predictions: list[np.ndarray] = field(default_factory=list)
    projection: Projection | None = None
    seconds: float = 0.0
    stopped: str = ""
    standings: dict[tuple[int, bool], Standing] = field(default_factory=dict)

    @property
    def folds(self) -> int:
        return len(self.predictions)


@dataclass(eq=False)
class Race:
    """All that has been tried. It is whole between trials, so that it can be stopped at any time.

    Attributes:
        truth: Each training row's class code; ``groups`` joins the rows that are not independent.
    """

    folds: Folds
    truth: np.ndarray
    groups: np.ndarray | None
    score: str
    k_max: int
    ties: str
    deadline: float
    scheduler: object
    progress: Progress
    entries: dict[Candidate, Entry] = field(default_factory=dict)

    def run(self, candidates: Sequence[Candidate], stage: str) -> None:
        """Take new candidates through the folds, against each other and against those that have finished."""
        new = [self.entries.setdefault(candidate, Entry(candidate)) for candidate in dict.fromkeys(candidates)]
        count = len(self.folds.splits)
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
        parts = entry.predictions[:folds]
        if known := entry.standings.get((len(parts), first_vote)):
            return known
        held = np.concatenate([fold.held for fold in self.folds.splits[: len(parts)]])
        predictions = np.concatenate([part[:1] if first_vote else part for part in parts], axis=-1)
        curves = np.array([score_each(self.truth[held], by_k, self.score) for by_k in predictions])
        vote, k = _peak(curves, candidate.pipeline.k)
        groups = None if self.groups is None else self.groups[held]
        outcome = Outcome(self.truth[held], predictions[vote, k - 1].astype(np.int32), groups)
        entry.standings[len(parts), first_vote] = Standing(candidate, len(parts), vote, k, curves[vote], outcome)
        return entry.standings[len(parts), first_vote]

    def winner(self, only: Callable[[Candidate], bool] = lambda _: True) -> Standing:
        """The simplest pipeline still in that is within one standard error of the best.

        A race that was stopped leaves some with fewer folds, so any two are compared on all the folds that both ran.
        If that leaves none, those with the fewest folds give way.
        """
        entries = [entry for entry in self.entries.values() if entry.folds and not entry.stopped]
        entries = [entry for entry in entries if only(entry.candidate)]
        while not (level := [standing for entry in entries for standing in self._level(entry, entries)]):
            fewest = min(entry.folds for entry in entries)
            entries = [entry for entry in entries if entry.folds > fewest]
        return min(level, key=lambda own: (own.candidate.complexity, own.vote > 0, -own.folds, -own.value))

    def _level(self, entry: Entry, entries: Sequence[Entry]) -> Iterator[Standing]:
        """Its standings, under its best vote and under its simplest, that no rival clearly leads."""
        rivals: dict[int, list[Entry]] = {}
        for rival in entries:
            rivals.setdefault(min(entry.folds, rival.folds), []).append(rival)
        leaders = [self._ranked(group, folds)[0] for folds, group in rivals.items()]
        for first_vote in (False, True):
            shared = (self.standing(entry.candidate, leader.folds, first_vote=first_vote) for leader in leaders)
            if max(map(self._deficit, shared, leaders)) <= 1:
                yield self.standing(entry.candidate, first_vote=first_vote)

    def _trials(self, candidates: Sequence[Candidate], fold: int) -> list[Trial]:
        """A learner's candidates share a trial. The baseline's first fold has no deadline: something must win."""
        fits: dict[Hashable, list[Candidate]] = {}
        for candidate in candidates:
            fits.setdefault(candidate.fit, []).append(candidate)
        return [
            Trial(fit, fold, self.k_max, self.ties, inf if fit == [BASELINE] and fold == 0 else self.deadline)
            for fit in fits.values()
        ]

    def _results(self, trials: list[Trial]) -> Iterator[tuple[Trial, TrialResult | None]]:
        if self.scheduler is None:
            return ((trial, run_trial(trial, self.folds, self.progress)) for trial in trials)
        return spread(run_trial, trials, self.scheduler, shared=(self.folds,))

    def _enter(self, trial: Trial, result: TrialResult) -> None:
        for candidate, answer in zip(trial.candidates, result.answers, strict=True):
            entry = self.entries[candidate]
            entry.seconds += result.seconds
            if not isinstance(answer, str):
                entry.projection = result.projection
                entry.predictions.append(answer)
            elif candidate == BASELINE:
                raise ValueError(answer)
            else:
                entry.stopped = f"failed: in fold {entry.folds + 1}, {answer}"

    def _drop(self, new: Sequence[Entry], folds: int) -> None:
        """Drop what is two standard errors behind the leader, and what is too far down to be worth its cost.

        The baseline stays, and so does the best start for a learner.
        """
        ranked = self._ranked([entry for entry in self.entries.values() if not entry.stopped], folds)
        leader = ranked[0]
        best_start = next(standing.candidate for standing in ranked if standing.candidate.starts_learning)
        _, trained_places, other_places = next(row for row in _PLACES if len(leader.outcome.truth) >= row[0])
        for trained, places in ((True, trained_places), (False, other_places)):
            fits: dict[Hashable, int] = {}
            for standing in ranked:
                candidate = standing.candidate
                if candidate.trained != trained or self.entries[candidate] not in new:
                    continue
                behind = fits.setdefault(candidate.fit, len(fits)) >= places or self._deficit(standing, leader) > 2
                if behind and candidate not in (BASELINE, best_start):
                    self.entries[candidate].stopped = f"dropped after fold {folds}"

    def _ranked(self, entries: Sequence[Entry], folds: int) -> list[Standing]:
        return sorted((self.standing(entry.candidate, folds) for entry in entries), key=lambda other: -other.value)

    def _deficit(self, standing: Standing, leader: Standing) -> float:
        """How far it is behind, in standard errors of the paired difference."""
        return (leader.value - standing.value) / standard_error(standing.outcome, leader.outcome, self.score)


def _peak(curves: np.ndarray, k: int | None) -> tuple[int, int]:
    """The best vote and K of curves shaped (votes, K), smoothed over log K: a broad peak outlasts a lucky spike."""
    if k is not None:
        return int(curves[:, k - 1].argmax()), k
    ks = np.arange(1, curves.shape[1] + 1)
    choices = np.unique(np.geomspace(1, ks[-1], _MOST_KS).round().astype(int))
    weights = np.exp(-0.5 * (np.log(ks[:, None] / choices) / _SMOOTHING) ** 2) / ks[:, None]
    smooth = (curves @ (weights / weights.sum(axis=0))).round(12)  # so that equal scores tie, and the simplest wins
    vote, choice = divmod(int(smooth.argmax()), len(choices))
    return vote, int(choices[choice])
