"""Candidates run fold by fold on the same rows, and those that fall behind are dropped."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from metricknn.evaluation.intervals import standard_error
from metricknn.evaluation.scores import Outcome, score_each
from metricknn.progress import Progress
from metricknn.transforms.projection import Projection
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.trial import Arena, OutOfTime, Task, Trial, run_trial

BASELINE = Candidate()
_SMOOTHING = 0.5
_MOST_KS = 60
_PLACES = ((4000, 1, 2), (2000, 2, 4), (0, 3, inf))
"""Once this many rows have been predicted: how many trained learners go on, and how many other fits."""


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
        vote, place = _peak(curves)
        outcome = Outcome(truth, predictions[vote, place].astype(np.int32), groups)
        return Standing(candidate, vote, place + 1, curves[vote], outcome)

    def winner(self, only: Callable[[Candidate], bool] = lambda _: True) -> Standing:
        """The simplest pipeline still in that is within one standard error of the leader, on the folds that all ran.

        A simpler candidate comes first, then a uniform vote, and then the higher score.
        """
        entries = [entry for entry in self.entries.values() if entry.folds and not entry.stopped]
        entries = [entry for entry in entries if only(entry.candidate)]
        folds = min(len(entry.folds) for entry in entries)
        ranked = self._ranked(entries, folds)
        uniform = [self.standing(entry.candidate, folds, uniform=True) for entry in entries]
        level = [standing for standing in (*ranked, *uniform) if self._deficit(standing, ranked[0]) <= 1]
        best = min(level, key=lambda standing: (standing.candidate.complexity, standing.vote > 0, -standing.value))
        return self.standing(best.candidate, uniform=best.vote == 0)  # it may have run more folds than the others

    def _tasks(self, candidates: Sequence[Candidate], fold: int) -> list[Task]:
        """A learner's candidates share a task. The baseline's first fold has no deadline: something must win."""
        fits: dict[object, list[Candidate]] = {}
        for candidate in candidates:
            fits.setdefault(candidate.fit, []).append(candidate)
        return [
            Task(tuple(fit), fold, inf if (fit, fold) == ([BASELINE], 0) else self.deadline) for fit in fits.values()
        ]

    def _trials(self, tasks: list[Task]) -> Iterator[Trial | None]:
        if self.scheduler is None:
            return (run_trial(task, self.arena, self.progress) for task in tasks)
        from metricknn.search.shards.cluster import spread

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
                entry.stopped = f"failed: in fold {len(entry.folds) + 1}, {answer}"

    def _drop(self, new: Sequence[Entry], folds: int) -> None:
        """Drop what is two standard errors behind the leader, and what is too far down to be worth its cost.

        The baseline stays, and so does the best start for a learner.
        """
        ranked = self._ranked([entry for entry in self.entries.values() if not entry.stopped], folds)
        kept = (BASELINE, next(standing.candidate for standing in ranked if standing.candidate.starts_learning))
        _, *places = next(row for row in _PLACES if len(ranked[0].outcome.truth) >= row[0])
        fits: list[dict[object, int]] = [{}, {}]
        for standing in ranked:
            candidate, kind = standing.candidate, int(not standing.candidate.trained)
            if self.entries[candidate] in new:
                place = fits[kind].setdefault(candidate.fit, len(fits[kind]))
                if candidate not in kept and (place >= places[kind] or self._deficit(standing, ranked[0]) > 2):
                    self.entries[candidate].stopped = f"dropped after fold {folds}"

    def _ranked(self, entries: Sequence[Entry], folds: int) -> list[Standing]:
        return sorted((self.standing(entry.candidate, folds) for entry in entries), key=lambda other: -other.value)

    def _deficit(self, standing: Standing, leader: Standing) -> float:
        """How far it is behind, in standard errors of the paired difference."""
        return (leader.value - standing.value) / standard_error(standing.outcome, leader.outcome, self.score)


def _peak(curves: np.ndarray) -> tuple[int, int]:
    """The best place in curves shaped (votes, K), once smoothed over log K: a broad peak outlasts a lucky spike."""
    ks = np.arange(1, curves.shape[1] + 1)
    choices = np.unique(np.geomspace(1, ks[-1], _MOST_KS).round().astype(int))
    weights = np.exp(-0.5 * (np.log(ks[:, None] / choices) / _SMOOTHING) ** 2) / ks[:, None]
    smooth = (curves @ (weights / weights.sum(axis=0))).round(12)  # so that equal scores tie, and the simplest wins
    vote, choice = divmod(int(smooth.argmax()), len(choices))
    return vote, int(choices[choice]) - 1
