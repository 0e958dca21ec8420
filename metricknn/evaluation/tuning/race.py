"""Candidates run fold by fold on the same rows, and those that fall behind are dropped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from metricknn.evaluation.intervals import standard_error
from metricknn.evaluation.scores import Outcome, score_each
from metricknn.evaluation.tuning.candidates import Candidate
from metricknn.evaluation.tuning.trial import Arena, OutOfTime, Task, Trial, run_trial
from metricknn.progress import Progress
from metricknn.projection import Projection

BASELINE = Candidate()
_TRAINED_AFTER_FOLD = (3, 2)
"""How many trained learners go on after the first fold, and after each later one."""
_OTHERS_ON_MANY_ROWS = 4
_MANY_ROWS = 2000


@dataclass(eq=False)
class Entry:
    """A candidate's run so far: predictions for each fold, its latest projection, and why it stopped, if it did."""

    candidate: Candidate
    folds: list[np.ndarray] = field(default_factory=list)
    projection: Projection | None = None
    seconds: float = 0.0
    stopped: str = ""


class Standing(NamedTuple):
    """A candidate at its best vote and K on some folds. ``vote`` is a place in `VOTES`, and ``curve`` is by K."""

    candidate: Candidate
    vote: int
    k: int
    curve: np.ndarray
    outcome: Outcome

    @property
    def value(self) -> float:
        """Its score."""
        return float(self.curve[self.k - 1])


@dataclass(eq=False)
class Race:
    """All that has been tried. It is whole between trials, so that it can be stopped at any time."""

    arena: Arena
    score: str
    deadline: float
    scheduler: object
    progress: Progress
    entries: dict[Candidate, Entry] = field(default_factory=dict)

    def run(self, candidates: Sequence[Candidate]) -> None:
        """Take new candidates through the folds, against each other and against those that have finished."""
        new = [self.entries.setdefault(candidate, Entry(candidate)) for candidate in dict.fromkeys(candidates)]
        folds, stage = len(self.arena.splits), "learners" if candidates[0].method else "distances"
        for fold in range(folds):
            tasks = self._tasks([entry.candidate for entry in new if not entry.stopped], fold)
            label, late = f"{stage}: fold {fold + 1} of {folds}", False
            for done, trial in enumerate(self._trials(tasks), 1):
                late = late or trial is None
                if trial is not None:
                    self._enter(trial)
                self.progress(label, done, len(tasks))
            if late:
                raise OutOfTime
            if fold + 1 < folds:
                self._drop(new, fold + 1)

    def standing(self, candidate: Candidate, folds: int | None = None, *, uniform: bool = False) -> Standing:
        """The candidate on the first ``folds`` folds, or on all that it ran; ``uniform`` allows no other vote."""
        parts = self.entries[candidate].folds[:folds]
        held = np.concatenate([rows for _, rows in self.arena.splits[: len(parts)]])
        truth, groups = self.arena.labels.codes[held], None if self.arena.groups is None else self.arena.groups[held]
        predictions = np.concatenate(parts, axis=-1)[: 1 if uniform else None]
        curves = np.array([score_each(truth, by_k, self.score) for by_k in predictions])
        vote, place = np.unravel_index(np.argmax(curves), curves.shape)
        outcome = Outcome(truth, predictions[vote, place].astype(np.int32), groups)
        return Standing(candidate, int(vote), int(place) + 1, curves[vote], outcome)

    def winner(self, metrics: Sequence[str] | None = None) -> Standing:
        """The simplest of the candidates still in that are within one standard error of the leader.

        They are compared on the folds that all of them ran. With ``metrics``, dropped candidates count too.
        """
        entries = [entry for entry in self.entries.values() if entry.folds and not entry.stopped]
        if metrics is not None:
            entries = [entry for entry in self.entries.values() if entry.folds and entry.candidate.metric in metrics]
        folds = min(len(entry.folds) for entry in entries)
        plain, standings = self.standing(BASELINE, folds, uniform=True), self._ranked(entries, folds)
        level = [other for other in (*standings, plain) if self._deficit(other, standings[0]) <= 1]
        return plain if level[-1] is plain else min(level, key=lambda other: other.candidate.complexity)

    def _tasks(self, candidates: Sequence[Candidate], fold: int) -> list[Task]:
        """A learner's candidates share a task. The baseline's first fold has no deadline: something must win."""
        fits: dict[object, list[Candidate]] = {}
        for candidate in candidates:
            fits.setdefault(candidate.method or candidate, []).append(candidate)
        return [
            Task(tuple(fit), fold, inf if (fit, fold) == ([BASELINE], 0) else self.deadline) for fit in fits.values()
        ]

    def _trials(self, tasks: list[Task]) -> Iterator[Trial | None]:
        if self.scheduler is None:
            return (run_trial(task, self.arena, self.progress) for task in tasks)
        from metricknn.search.cluster import spread

        return (trial for _, trial in spread(run_trial, tasks, self.scheduler, shared=(self.arena,)))

    def _enter(self, trial: Trial) -> None:
        for candidate, answer in trial.answers.items():
            entry = self.entries[candidate]
            entry.seconds += trial.seconds
            if not isinstance(answer, str):
                entry.projection = trial.projection
                entry.folds.append(answer)
            elif candidate == BASELINE:
                raise ValueError(answer)
            else:
                entry.stopped = f"failed: {answer}"

    def _drop(self, new: Sequence[Entry], folds: int) -> None:
        """Drop what is two standard errors behind the leader, and what is too far down to be worth its cost."""
        ranked = self._ranked([entry for entry in self.entries.values() if not entry.stopped], folds)
        ranked_new = [standing for standing in ranked if self.entries[standing.candidate] in new]
        ahead: dict[bool, list[object]] = {True: [], False: []}
        for standing in ranked_new:
            candidate = standing.candidate
            trained, fit = candidate.complexity == 4, candidate.method or candidate
            if fit not in ahead[trained]:
                ahead[trained].append(fit)
            places = _OTHERS_ON_MANY_ROWS if len(standing.outcome.truth) >= _MANY_ROWS else inf
            places = _TRAINED_AFTER_FOLD[min(folds, len(_TRAINED_AFTER_FOLD)) - 1] if trained else places
            if candidate != BASELINE and (
                self._deficit(standing, ranked[0]) > 2 or ahead[trained].index(fit) >= places
            ):
                self.entries[candidate].stopped = f"dropped after fold {folds}"

    def _ranked(self, entries: Sequence[Entry], folds: int) -> list[Standing]:
        return sorted((self.standing(entry.candidate, folds) for entry in entries), key=lambda other: -other.value)

    def _deficit(self, standing: Standing, leader: Standing) -> float:
        """How far it is behind, in standard errors of the paired difference."""
        return (leader.value - standing.value) / standard_error(standing.outcome, leader.outcome, self.score)
