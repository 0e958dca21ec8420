"""The record that `tune` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from metricknn.evaluation.findings import Findings
from metricknn.evaluation.result import Result
from metricknn.model import Model
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.probe import ProbeScores
from metricknn.tuning.race import Entry, Race, Standing


class LeaderboardRow(NamedTuple):
    """A line of the leaderboard.

    Attributes:
        status: ``winner``, ``finished``, or why it stopped or never ran.
        validation: Its score on the ``rows`` training rows that it got to predict, at its best ``vote`` and ``k``.
        gap: How much better than the winner it is, on the rows that both predicted; below 0 where it is worse.
    """

    candidate: Candidate
    status: str
    vote: str | None = None
    k: int | None = None
    validation: float | None = None
    gap: float | None = None
    rows: int = 0
    seconds: float = 0.0


def leaderboard(race: Race, winner: Standing, fixed: Mapping[Candidate, Candidate]) -> list[LeaderboardRow]:
    """The winner, the others by their gap to it, and then the candidates without a score."""
    rows = [_row(entry, race, winner) for entry in race.entries.values()]
    rows.sort(key=lambda row: (row.status != "winner", -row.rows, inf if row.gap is None else -row.gap))
    twins = [twin for twin in fixed if twin not in race.entries]
    return rows + [LeaderboardRow(twin, f"same as {fixed[twin].name}") for twin in twins]


def _row(entry: Entry, race: Race, winner: Standing) -> LeaderboardRow:
    candidate = entry.candidate
    if not entry.folds:
        return LeaderboardRow(candidate, entry.stopped or "not reached", seconds=entry.seconds)
    if candidate == winner.candidate:
        own = winner
        status = "winner"
        gap = 0.0
    else:
        own = race.standing(candidate)
        status = entry.stopped or ("finished" if entry.folds == len(race.folds.split.folds) else "cut short")
        gap = race.gap(candidate, winner.candidate, first_vote=winner.choice.vote == 0)
    vote = race.rules.votes_of(candidate)[own.choice.vote]
    if race.rules.score.needs_calibration and vote.name == "uniform":
        vote = replace(vote, name="softmax")  # as the `Evaluator` will
    vote_name = f"{vote.name}" if vote.class_weight is None else f"{vote.name}, {vote.class_weight}"
    return LeaderboardRow(candidate, status, vote_name, own.choice.k, own.choice.value, gap, own.rows, entry.seconds)


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Findings):
    """What `tune` found.

    Attributes:
        winner: Refitted on all training rows; its curves are empty if there were no test rows.
        baseline: Euclidean k-NN with its own K, on a table's scaled and encoded columns or else on the rows as they
            are. It is ``winner`` itself if nothing did better.
        importance: For a table, what the winner's score loses when each column is shuffled, the most first.
        notes: What was cut short or left out, and why.
    """

    view_name = "tuning"

    winner: Result
    baseline: Result
    leaderboard: Sequence[LeaderboardRow]
    probe: ProbeScores | None
    importance: dict[str, float] | None
    notes: tuple[str, ...]
    seconds: float

    @property
    def model(self) -> Model:
        """The winning pipeline, ready to predict and to be saved."""
        return self.winner.calibrated_model or self.winner.model
