"""What is shown of a `Tuning`."""

from dataclasses import replace
from typing import Any

from metricknn.evaluation import Result, Summary, compare
from metricknn.evaluation.intervals import estimate, paired
from metricknn.evaluation.scores import SCORES, Outcome
from metricknn.evaluation.target_scores import TargetOutcome
from metricknn.report import Section, Table
from metricknn.report.result_charts import validation_by_k
from metricknn.report.result_tables import by_name
from metricknn.report.text import percent
from metricknn.report.views.result import evidence
from metricknn.tuning import Tuning


def verdict(tuning: Tuning) -> str:
    text = f"The winner is {tuning.winner.verdict}"
    if tuning.winner is tuning.baseline:
        text += " Nothing validated clearly better than plain Euclidean k-NN."
    elif tuning.winner.outcome:
        text += " " + compare(tuning.baseline, tuning.winner).sentence("It", "plain Euclidean k-NN")
    return text


def sections(tuning: Tuning) -> list[Section]:
    winner = tuning.winner
    sentences = [*tuning.notes, f"Tuned in {tuning.seconds:.0f} s."]
    if winner.vote.name == "softmax":
        sentences.append(f"The winner's softmax vote has a temperature of {winner.vote.temperature:g}.")
    unscored = []
    for row in tuning.leaderboard:
        if row.status.startswith("failed"):
            sentences.append(f"{row.candidate.name} {row.status}.")
        if not row.rows:
            unscored.append({"Pipeline": row.candidate.name, "Reason": row.status.partition(":")[0]})
    tables = [_leaderboard(tuning), Table("Candidates without a score", unscored, detail=True)]
    leaderboard = Section("Leaderboard", sentences, tables)
    results = _results(tuning)
    if winner.outcome is None:
        return [replace(leaderboard, make_charts=lambda: [validation_by_k(by_name(results))])]
    return [leaderboard, *evidence(results, winner, _test_table(tuning))]


def record(tuning: Tuning) -> dict[str, Any]:
    summary = Summary(_results(tuning)).record()
    rows = []
    for row in tuning.leaderboard:
        figures = row._asdict()
        candidate = figures.pop("candidate")
        rows.append({"metric": candidate.metric, "norm": candidate.norm, "method": candidate.method, **figures})
    probe = tuning.probe and {
        "C": tuning.probe.strength,
        "validation": tuning.probe.validation.score(tuning.winner.score),
        "test_accuracy": tuning.probe.test and tuning.probe.test.score(),
    }
    return summary | {
        "verdict": tuning.verdict,
        "results": summary["results"][::-1],
        "leaderboard": rows,
        "probe": probe,
        "notes": list(tuning.notes),
        "seconds": tuning.seconds,
    }


def _results(tuning: Tuning) -> list[Result]:
    return [tuning.winner] if tuning.winner is tuning.baseline else [tuning.baseline, tuning.winner]


def _leaderboard(tuning: Tuning) -> Table:
    score = tuning.winner.score
    rows = [
        {
            "Pipeline": row.candidate.name,
            "Vote": str(row.vote),
            "K": str(row.k),
            "Score": percent(row.validation),
            "Gap": f"{100 * row.gap:+.2f}",
            "Rows": f"{row.rows:,}",
            "Status": row.status.partition(":")[0],
        }
        for row in tuning.leaderboard
        if row.validation is not None and row.gap is not None
    ]
    if tuning.probe:
        outcome = tuning.probe.validation
        figures = {"Score": percent(outcome.score(score)), "Rows": f"{len(outcome.truth):,}"}
        rows.append({"Pipeline": "linear probe", **figures, "Status": "reference"})
    note = "Gap: points against the winner on the same rows. Within one standard error of the best, the simplest wins."
    return Table(f"Validation {SCORES[score]} on the training rows, %", rows, note)


def _test_table(tuning: Tuning) -> Table:
    """The winner against plain Euclidean k-NN and the probe."""
    winner = tuning.winner

    def row(name: str, outcome: Outcome | TargetOutcome, k: int | None = None) -> dict[str, str]:
        cells = {"Pipeline": name, "K": str(k or ""), "Test (95% interval)": estimate(outcome, winner.score).percent()}
        if outcome is not winner.outcome:
            comparison = paired(outcome, winner.answers, winner.score)
            cells |= {"Winner's gain": comparison.gain.points(), "McNemar p": comparison.p_text}
        return cells

    rows = [row(winner.name, winner.answers, winner.k)]
    if tuning.baseline is not winner:
        rows.append(row("plain Euclidean", tuning.baseline.answers, tuning.baseline.k))
    if tuning.probe and tuning.probe.test:
        rows.append(row("linear probe", tuning.probe.test))
    return Table(f"Headline {SCORES[winner.score]}, %", rows)
