"""What is shown of a `Tuning`."""

from dataclasses import replace
from typing import Any

from metricknn.evaluation import Result, Summary, compare
from metricknn.report import Section, Table, comparisons
from metricknn.report.comparisons import Scale
from metricknn.report.result_charts import validation_by_k
from metricknn.report.result_tables import by_name
from metricknn.report.text import heading
from metricknn.report.views.result import evidence
from metricknn.scoring import Outcome, paired
from metricknn.tuning import Tuning


def verdict(tuning: Tuning) -> str:
    text = f"The winner is {tuning.winner.verdict}"
    if tuning.winner is tuning.baseline:
        text += " Nothing validated clearly better than plain Euclidean k-NN."
    elif tuning.winner.outcome:
        text += " " + comparisons.sentence(compare(tuning.baseline, tuning.winner), "It", "plain Euclidean k-NN")
    return text


def sections(tuning: Tuning) -> list[Section]:
    winner = tuning.winner
    sentences = [*tuning.notes, f"Tuned in {tuning.seconds:.0f} s."]
    if winner.vote.name == "softmax":
        sentences.append(f"The winner's softmax vote has a temperature of {winner.vote.temperature:g}.")
    sentences += _runner_up(tuning)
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
        rows.append(
            {
                "metric": candidate.metric,
                "norm": candidate.norm,
                "method": candidate.method,
                "name": candidate.name,
                **figures,
            }
        )
    score = tuning.winner.goal
    probe = tuning.probe and {
        "C": tuning.probe.strength,
        "validation": score.value(tuning.probe.validation),
        "test_accuracy": tuning.probe.test.hits.mean().item()
        if tuning.probe.test and len(tuning.winner.accuracy)
        else None,
        "test_score": tuning.probe.test and score.value(tuning.probe.test),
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


def _runner_up(tuning: Tuning) -> list[str]:
    """The next line of the leaderboard, if it was scored."""
    scale = Scale(tuning.winner.goal.unit)
    return [
        f"The runner-up is {row.candidate.name} ({row.vote} vote, K={row.k}): "
        f"{scale.figure(row.gap, '+')} {scale.gains} against the winner on {row.rows:,} training rows."
        for row in tuning.leaderboard[1:2]
        if row.gap is not None
    ]


def _leaderboard(tuning: Tuning) -> Table:
    score = tuning.winner.goal
    scale = Scale(score.unit)
    rows = [
        {
            "Pipeline": row.candidate.name,
            "Vote": str(row.vote),
            "K": str(row.k),
            "Score": scale.figure(row.validation),
            "Gap": scale.figure(row.gap, "+"),
            "Rows": f"{row.rows:,}",
            "Status": row.status.partition(":")[0],
        }
        for row in tuning.leaderboard
        if row.validation is not None and row.gap is not None
    ]
    if tuning.probe:
        outcome = tuning.probe.validation
        figures = {"Score": scale.figure(score.value(outcome)), "Rows": f"{len(outcome.truth):,}"}
        rows.append({"Pipeline": "linear probe", **figures, "Status": "reference"})
    note = (
        f"Gap: {scale.gains} gained on the winner, on the same rows. "
        "The best wins, unless plain Euclidean k-NN is within one standard error of it."
    )
    outscored = any(row.status == "finished" and (row.gap or 0) > 0 for row in tuning.leaderboard)
    if outscored and tuning.winner is not tuning.baseline:
        note += " On so few rows, log loss picks among those within one standard error of the best."
    return Table(f"Validation {score.title} on the training rows, {scale.label}", rows, note)


def _test_table(tuning: Tuning) -> Table:
    """The winner against plain Euclidean k-NN and the probe."""
    winner = tuning.winner
    score = winner.goal.by_k
    scale = Scale(score.unit)

    def row(name: str, outcome: Outcome, k: int | None = None) -> dict[str, str]:
        interval = scale.interval(score.estimate(outcome))
        cells = {"Pipeline": name, "K": str(k or ""), "Test (95% interval)": interval}
        if outcome is not winner.outcome:
            comparison = paired(score, outcome, winner.answers)
            cells["Winner's gain"] = scale.interval(comparison.gain, "+")
            cells[heading(f"{comparison.test} p")] = comparisons.p_text(comparison)
        return cells

    rows = [row(winner.name, winner.answers, winner.k)]
    if tuning.baseline is not winner:
        rows.append(row("plain Euclidean", tuning.baseline.answers, tuning.baseline.k))
    if tuning.probe and tuning.probe.test:
        rows.append(row("linear probe", tuning.probe.test))
    return Table(f"Headline {score.title}, {scale.label}", rows)
