"""A result's worst mistakes, with the references behind them."""

import warnings

import numpy as np

from metricknn.data.names import plain_number
from metricknn.data.rows import Selected
from metricknn.evaluation import Result
from metricknn.model.tables import main_cells, main_places
from metricknn.report.section import RowNames
from metricknn.report.table import FEW_ROWS, Row, Table
from metricknn.report.text import RowCell
from metricknn.scoring.outcome import as_columns

MOST_MISTAKES = 10
_VOTERS = 3


def with_voters(result: Result, mistakes: dict[int, Row], names: RowNames, advice: str = "") -> Table:
    """The cells of some scored rows, each with the row's name before them and its weightiest neighbours after."""
    if not mistakes:
        return Table("Worst mistakes", [])
    model = result.model
    task = model.data.task
    schema = model.data.schema
    places = main_places(model)
    with warnings.catch_warnings(action="ignore"):  # the worst rows may well be unfamiliar
        run = next(model.stream(result.scored[list(mistakes)], **result.engine.options))
    lines = []
    for at, (row, cells) in enumerate(mistakes.items()):
        query = result.scored[[row]].rows
        ranks = np.argsort(-run.weights[at], kind="stable")[:_VOTERS]
        voters = run.neighbors.indices[at, ranks]
        own, *others = (
            [f"{schema.label(place)} {_text(cell)}" for place, cell in zip(places, main, strict=True)]
            for rows in (query, Selected(model.references, voters))
            for main in main_cells(model, places, query, rows)
        )
        numbers = [cell for place, cell in zip(places, own, strict=True) if place not in schema.text]
        line = {"Test row": RowCell.of(result.scored, row, names.query_ids), **cells, "Its columns": ", ".join(numbers)}
        for rank, target in enumerate(task.select(voters).values.tolist()):
            facts = [_text(target), f"{run.weights[at, ranks[rank]]:.0%}", *others[rank]]
            line[f"Neighbour {rank + 1}"] = RowCell.of(model.data, voters[rank], names.ids, facts)
        lines.append(line)
    note = f"{advice}Each neighbour has its target, its weight in the answer, and a table's main columns."
    return Table("Worst mistakes", lines, note, first=FEW_ROWS)


def largest_errors(result: Result, names: RowNames) -> list[Table]:
    """A table of the test rows whose numbers were predicted worst, if they are a fair test of the model."""
    truth, predictions = as_columns(result.answers.truth), as_columns(result.answers.predictions)
    errors = np.abs(truth - predictions).sum(axis=1)
    mistakes = {
        row: {"Truth": _text(truth[row].tolist()), "Prediction": _text(predictions[row].tolist())}
        for row in np.argsort(-errors, kind="stable")[:MOST_MISTAKES]
    }
    return [with_voters(result, mistakes, names)] if result.tests_model else []


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return "; ".join(map(_text, cell))
    return plain_number(cell) if isinstance(cell, float) else str(cell)
