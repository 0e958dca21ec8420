"""What is shown of a `Tuning`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from metricknn.data.names import plain_number
from metricknn.evaluation import Summary, compare
from metricknn.report import Section, comparisons
from metricknn.report.charts import Bars
from metricknn.report.comparisons import Scale
from metricknn.report.records import fields
from metricknn.report.result_tables import Named, headlines
from metricknn.report.table import FEW_ROWS, Table
from metricknn.report.views import summary as summary_view
from metricknn.report.views.result import evidence
from metricknn.scoring import paired
from metricknn.tuning import Tuning

_MOST_BARS = 15


def verdict(tuning: Tuning) -> str:
    text = f"The winner is {tuning.winner.verdict}"
    if extension := tuning.leaderboard[0].candidate.extension:
        text += f" With {extension}, it has {len(tuning.winner.training):,} references."
    if tuning.winner is tuning.baseline:
        text += " Nothing validated clearly better than this baseline."
    elif tuning.winner.outcome:
        comparison = compare(tuning.baseline, tuning.winner)
        text += " " + comparisons.sentence(comparison, "It", f"the baseline ({tuning.baseline.name})")
    return text


def sections(tuning: Tuning) -> list[Section]:
    winner = tuning.winner
    extension = tuning.leaderboard[0].candidate.extension
    results = {f"{winner.name}, with {extension}" if extension else winner.name: winner}
    if winner is not tuning.baseline:
        results[f"baseline: {tuning.baseline.name}"] = tuning.baseline
    scores, *others = evidence(results, tuning.baseline, winner)
    scores = replace(scores, tables=[_headlines(tuning, results), *scores.tables[1:]])
    return [scores, _candidates(tuning), *_importance(tuning), *(others if winner.outcome else ())]


def record(tuning: Tuning) -> dict[str, Any]:
    winner = tuning.winner
    summary = summary_view.record(Summary(list(dict.fromkeys([tuning.baseline, winner]))))
    summary["results"].reverse()
    leaderboard = [
        fields(row.candidate, "metric", "norm", "method", "name")
        | fields(row, "status", "vote", "k", "validation", "gap", "rows", "seconds")
        for row in tuning.leaderboard
    ]
    probe = tuning.probe
    probe_scores = probe and {
        "C": probe.strength,
        "validation": winner.goal.value(probe.validation),
        "test_accuracy": probe.test.hits.mean() if probe.test and len(winner.accuracy) else None,
        "test_score": probe.test and winner.goal.value(probe.test),
    }
    summary.update(leaderboard=leaderboard, probe=probe_scores)
    return summary | fields(tuning, "importance", "notes", "seconds")


def _headlines(tuning: Tuning, results: Named) -> Table:
    """The winner, the baseline and the linear probe."""
    winner = tuning.winner
    table = headlines(results, winner)
    if tuning.probe is None:
        return table
    score = winner.goal
    scale = Scale(score.unit)
    row = {"Pipeline": "linear probe", "Validation": scale.figure(score.value(tuning.probe.validation))}
    if outcome := tuning.probe.test:
        row["Test"] = scale.figure(score.value(outcome))
        row |= comparisons.cells(paired(score, winner.answers, outcome))
    note = f"{table.note} The probe's validation score is its best on the first fold alone."
    return replace(table, rows=[*table.rows, row], note=note.strip())


def _candidates(tuning: Tuning) -> Section:
    winner = tuning.winner
    scale = Scale(winner.goal.unit)
    sentences = list(tuning.notes)
    rows = []
    for row in tuning.leaderboard:
        if row.status.startswith("failed"):
            sentences.append(f"{row.candidate.name} {row.status}.")
        cells = {"Pipeline": row.candidate.name}
        if row.validation is not None and row.gap is not None:
            gap = scale.figure(row.gap, "+") if row.gap else "0"
            cells |= {"Vote": str(row.vote), "K": str(row.k), "Score": scale.figure(row.validation), "Gap": gap}
        rows.append(cells | {"Status": row.status.partition(":")[0]})
    note = (
        f"Gap: the gain over the winner on the rows that both predicted, in {scale.gains}. "
        "The best wins, unless the baseline is within one standard error of it."
    )
    outscored = any(row.status == "finished" and (row.gap or 0) > 0 for row in tuning.leaderboard)
    if outscored and winner is not tuning.baseline:
        note += " On so few rows, log loss picks among those within two standard errors of the best."
    title = scale.titled(f"Validation {winner.goal.title} on the training rows")
    temperature = plain_number(winner.vote.temperature) if winner.vote.temperature else ""
    facts = {"Candidates": str(len(rows)), "Seconds": f"{tuning.seconds:.0f}", "Winner's temperature": temperature}
    tables = [Table(title, rows, note, detail=True, first=FEW_ROWS), Table("The search", [facts], detail=True)]
    return Section("Leaderboard", tables, sentences=sentences)


def _importance(tuning: Tuning) -> Iterator[Section]:
    if not tuning.importance:
        return
    score = tuning.winner.goal.by_vote
    scale = Scale(score.unit)
    rows = [{"Column": name, "Loss": scale.figure(loss)} for name, loss in tuning.importance.items()]
    note = (
        f"What {score.title} loses, in {scale.gains}, when the column is shuffled among rows that were not learned "
        "from. Columns that repeat each other share their loss."
    )
    names, losses = zip(*list(tuning.importance.items())[:_MOST_BARS], strict=True)
    title = "The columns that matter"
    chart = Bars(
        title,
        f"loss in {score.title}, in {scale.gains}",
        [[name] for name in names],
        [scale.factor * loss for loss in losses],
        [scale.figure(loss) for loss in losses],
    )
    yield Section("Columns", [Table(title, rows, note, detail=True, first=FEW_ROWS)], lambda: [chart])
