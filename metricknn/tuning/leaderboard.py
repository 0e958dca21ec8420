"""The record that `tune` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from metricknn.evaluation.findings import Findings
from metricknn.evaluation.result import Result
from metricknn.evaluation.scores import Outcome
from metricknn.model import Model
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.race import Race, Standing
from metricknn.tuning.trial import VOTES


class Row(NamedTuple):
    """A line of the leaderboard.

    Attributes:
        status: ``winner``, ``finished``, or why it stopped or never ran.
        validation: Its score on the ``rows`` training rows that it got to predict, at its best ``vote`` and ``k``.
        gap: That score minus the winner's, on the rows that both predicted.
    """

    candidate: Candidate
    status: str
    vote: str | None = None
    k: int | None = None
    validation: float | None = None
    gap: float | None = None
    rows: int = 0
    seconds: float = 0.0


class ProbeScores(NamedTuple):
    """The linear probe's C, and its answers on the first fold and on the test rows."""

    strength: float
    validation: Outcome
    test: Outcome | None


def leaderboard(race: Race, winner: Standing, fixed: Mapping[Candidate, Candidate]) -> list[Row]:
    """The winner, the others by their gap to it, and then the candidates without a score."""
    rows, ran = [], len(race.entries[winner.candidate].folds)
    for candidate, entry in race.entries.items():
        if not entry.folds:
            rows.append(Row(candidate, entry.stopped or "not reached", seconds=entry.seconds))
            continue
        won, shared = candidate == winner.candidate, min(ran, len(entry.folds))
        own = winner if won else race.standing(candidate)
        rival = race.standing(winner.candidate, shared, uniform=winner.vote == 0)
        gap = 0.0 if won else race.standing(candidate, shared).value - rival.value
        finished = len(entry.folds) == len(race.arena.splits)
        status = "winner" if won else entry.stopped or ("finished" if finished else "cut short")
        figures = (VOTES[own.vote][0], own.k, own.value, gap, len(own.outcome.truth), entry.seconds)
        rows.append(Row(candidate, status, *figures))
    rows.sort(key=lambda row: (row.status != "winner", -row.rows, inf if row.gap is None else -row.gap))
    return rows + [Row(twin, f"same as {run.name}") for twin, run in fixed.items() if twin != run]


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Findings):
    """What `tune` found.

    Attributes:
        winner: Refitted on all training rows; its curves are empty if there were no test rows.
        baseline: Plain Euclidean k-NN with its own K. It is ``winner`` itself if nothing did better.
        notes: What a time limit or Ctrl-C cut short.
    """

    view_name = "tuning"

    winner: Result
    baseline: Result
    leaderboard: Sequence[Row]
    probe: ProbeScores | None
    notes: tuple[str, ...]
    seconds: float

    @property
    def model(self) -> Model:
        """The winning pipeline, ready to predict and to be saved."""
        return self.winner.model
