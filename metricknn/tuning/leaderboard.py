"""The record that `tune` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

from metricknn.evaluation.intervals import estimate, paired
from metricknn.evaluation.pictures import validation_by_k
from metricknn.evaluation.result import Result
from metricknn.evaluation.scores import SCORES, Outcome
from metricknn.evaluation.summary import Summary, compare
from metricknn.evaluation.tables import by_name, evidence, percent
from metricknn.exhibits.findings import Findings, Section
from metricknn.exhibits.table import Table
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

    @property
    def verdict(self) -> str:
        verdict = f"The winner is {self.winner.verdict}"
        if self.winner is self.baseline:
            return f"{verdict} Nothing validated clearly better than plain Euclidean k-NN."
        if self.winner.outcome is None:
            return verdict
        return f"{verdict} {compare(self.baseline, self.winner).sentence('It', 'plain Euclidean k-NN')}"

    def record(self) -> dict[str, Any]:
        record = Summary(self._results).record()
        rows = [vars(row.candidate) | dict(list(row._asdict().items())[1:]) for row in self.leaderboard]
        probe = self.probe and {
            "C": self.probe.strength,
            "validation": self.probe.validation.score(self.winner.score),
            "test_accuracy": self.probe.test and self.probe.test.score(),
        }
        facts = {"leaderboard": rows, "probe": probe, "notes": list(self.notes), "seconds": self.seconds}
        return record | {"verdict": self.verdict, "results": record["results"][::-1]} | facts

    @property
    def _results(self) -> list[Result]:
        return [self.winner] if self.winner is self.baseline else [self.baseline, self.winner]

    def _describe(self) -> list[Section]:
        sentences = [*self.notes, f"Tuned in {self.seconds:.0f} s."]
        if self.winner.vote.name == "softmax":
            sentences.append(f"The winner's softmax vote has a temperature of {self.winner.vote.temperature:g}.")
        sentences += [
            f"{row.candidate.name} {row.status}." for row in self.leaderboard if row.status.startswith("failed")
        ]
        board = Section("Leaderboard", sentences, [self._table(), self._twins()])
        if self.winner.outcome is None:
            return [replace(board, make_charts=lambda: [validation_by_k(by_name(self._results))])]
        return [board, *evidence(self._results, best=self.winner, headline=self._test_table())]

    def _table(self) -> Table:
        rows = [
            {"Pipeline": row.candidate.name, "Vote": row.vote or "", "K": str(row.k), "Score": percent(row.validation)}
            | {"Gap": f"{100 * row.gap:+.2f}", "Rows": f"{row.rows:,}", "Status": row.status.partition(":")[0]}
            for row in self.leaderboard
            if row.validation is not None and row.gap is not None
        ]
        if self.probe:
            outcome = self.probe.validation
            figures = {"Score": percent(outcome.score(self.winner.score)), "Rows": f"{len(outcome.truth):,}"}
            rows.append({"Pipeline": "linear probe"} | figures | {"Status": "reference"})
        note = (
            "Gap: points against the winner on the same rows. Within one standard error of the best, the simplest wins."
        )
        return Table(f"Validation {SCORES[self.winner.score]} on the training rows, %", rows, note)

    def _twins(self) -> Table:
        rows = [{"Pipeline": row.candidate.name, "Reason": row.status} for row in self.leaderboard if not row.rows]
        return Table("Candidates without a score", rows, detail=True)

    def _test_table(self) -> Table:
        """The winner against plain Euclidean k-NN and the probe."""
        winner, score = self.winner, self.winner.score
        rivals = [(winner.name, winner.k, winner.outcome)]
        if self.baseline is not winner:
            rivals.append(("plain Euclidean", self.baseline.k, self.baseline.outcome))
        if self.probe:
            rivals.append(("linear probe", None, self.probe.test))
        rows = []
        for name, k, outcome in rivals:
            assert outcome and winner.outcome
            rows.append(
                {"Pipeline": name, "K": str(k or ""), "Test (95% interval)": estimate(outcome, score).percent()}
            )
            if outcome is not winner.outcome:
                comparison = paired(outcome, winner.outcome, score)
                rows[-1] |= {"Winner's gain": comparison.gain.points(), "McNemar p": comparison.p_text}
        return Table(f"Headline {SCORES[score]}, %", rows)
