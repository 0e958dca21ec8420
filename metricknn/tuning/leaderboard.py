"""The record that `tune` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from metricknn.evaluation.findings import Findings
from metricknn.evaluation.result import Result
from metricknn.model import Model
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.probe import ProbeScores
from metricknn.tuning.race import Entry, Race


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


def leaderboard(race: Race, winner: Entry, fixed: Mapping[Candidate, Candidate]) -> list[LeaderboardRow]:
    """The winner, the others by their gap to it, and then the candidates without a score."""
    others = [_row(entry, race, winner) for entry in race.entries.values() if entry.candidate != winner.candidate]
    others.sort(key=lambda row: (row.rows, row.gap or 0), reverse=True)
    twins = [LeaderboardRow(twin, f"same as {run.name}") for twin, run in fixed.items() if twin not in race.entries]
    return [_row(winner, race, winner)._replace(status="winner", gap=0.0), *others, *twins]


def _row(entry: Entry, race: Race, winner: Entry) -> LeaderboardRow:
    if not entry.folds:
        return LeaderboardRow(entry.candidate, entry.stopped or "not reached", seconds=entry.seconds)
    status = entry.stopped or ("finished" if entry.folds == len(race.folds.split.folds) else "cut short")
    gap = entry.gap(winner if winner.choice.place else winner.plain)
    choice = entry.choice
    vote = entry.votes[choice.place]
    # For the sake of log loss, the `Evaluator` will put a softmax in the place of a uniform vote.
    name = "softmax" if race.rules.score.needs_calibration and vote.name == "uniform" else vote.name
    name = f"{name}, {vote.class_weight}" if vote.class_weight else str(name)
    return LeaderboardRow(entry.candidate, status, name, choice.k, choice.value, gap, choice.rows, entry.seconds)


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
