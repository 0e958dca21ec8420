"""The references behind some of a result's answers."""

import warnings

import numpy as np

from metricknn.data.names import plain_number
from metricknn.data.rows import Selected
from metricknn.evaluation import Result
from metricknn.model.tables import main_cells, main_places
from metricknn.report.section import RowNames
from metricknn.report.table import FEW_ROWS, Table
from metricknn.report.text import RowCell
from metricknn.scoring.outcome import as_columns

MOST_MISTAKES = 10
_VOTERS = 3
VOTERS_NOTE = "Each neighbour has its target, its weight in the answer, and a table's main columns."


def with_voters(result: Result, rows: np.ndarray, lines: list[dict[str, str]], names: RowNames) -> list[dict[str, str]]:
    """The lines of these scored rows, each with its name before it and its weightiest neighbours after it."""
    model = result.model
    task = model.data.task
    places = main_places(model)
    queries = result.scored.select(rows)
    with warnings.catch_warnings(action="ignore"):  # the worst rows may well be unfamiliar
        run = next(model.stream(queries, **result.engine.options))
    shown = []
    for at, (row, line) in enumerate(zip(rows, lines, strict=True)):
        query = Selected(queries.rows, np.array([at]))
        ranks = np.argsort(-run.weights[at], kind="stable")[:_VOTERS]
        voters = run.neighbors.indices[at, ranks]
        own, *others = (
            [f"{model.data.schema.label(place)} {_text(cell)}" for place, cell in zip(places, cells, strict=True)]
            for some in (query, Selected(model.references, voters))
            for cells in main_cells(model, places, query, some)
        )
        numbers = [cell for place, cell in zip(places, own, strict=True) if place not in model.data.schema.text]
        line = {"Test row": RowCell.of(result.scored, row, names.query_ids), **line, "Its columns": ", ".join(numbers)}
        for rank, (voter, target) in enumerate(zip(voters, task.select(voters).values.tolist(), strict=True)):
            facts = [_text(task.cell(target)), f"{run.weights[at, ranks[rank]]:.0%}", *others[rank]]
            line[f"Neighbour {rank + 1}"] = RowCell.of(model.data, voter, names.ids, facts)
        shown.append(line)
    return shown


def largest_errors(result: Result, names: RowNames) -> Table:
    """The test rows whose numbers were predicted worst."""
    truth, predictions = as_columns(result.answers.truth), as_columns(result.answers.predictions)
    worst = np.argsort(-np.abs(truth - predictions).sum(axis=1), kind="stable")[:MOST_MISTAKES]
    lines = [
        {"Truth": ", ".join(map(_text, truth[row])), "Prediction": ", ".join(map(_text, predictions[row]))}
        for row in worst
    ]
    return Table("Worst mistakes", with_voters(result, worst, lines, names), VOTERS_NOTE, first=FEW_ROWS)


def _text(cell: object) -> str:
    return plain_number(cell) if isinstance(cell, float) else str(cell)
