"""``metricknn predict``."""

from collections.abc import Iterable, Iterator
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.applying import deliver_csv, model_arguments, progress_beside, read_model_and_rows, row_names
from metricknn.cli.options import flag
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.terminal import tell


@click.command("predict", cls=CheckedCommand)
@model_arguments
@click.option("-o", "--output", type=OUTPUT, metavar="FILE.csv", default="-", help="[default: standard output]")
@flag("--all-shares", is_flag=True, help="Add every class's share of the vote.")
@flag("--neighbors", is_flag=True, help="Add each of the K neighbours, with its label and distance.")
@options.layout_options
@options.engine_options
def command(
    model_path: str,
    path: str,
    output: str,
    all_shares: bool,
    neighbors: bool,
    layout: dict[str, Any],
    engine: dict[str, Any],
) -> None:
    """Classify new rows with a saved model.

    Writes CSV: each row's number or identifier, its label, and that label's share of the vote.
    Of a file that is split into training and test rows, it takes the test rows.
    """
    from metricknn.data.labels import as_text

    model, table = read_model_and_rows(model_path, path, layout, engine["memory"])
    heading, names = row_names(table, layout)
    header = [heading, "label", "share"]
    if all_shares:
        header += [f"share_{as_text(label)}" for label in model.classes.tolist()]
    if neighbors:
        header += [f"neighbor_{rank + 1}{part}" for rank in range(model.k) for part in ("", "_label", "_distance")]
    with progress_beside(output) as progress:
        runs = model.stream(table.features, progress=progress, **engine)
        cells = _cells(model, runs, all_shares, neighbors)
        deliver_csv(output, header, ([name, *row] for name, row in zip(names, cells, strict=True)))
    if output != "-":
        tell(f"Wrote {output}: {table.features.shape[0]:,} predictions")


def _cells(model: "mk.Model", runs: Iterable["mk.Predictions"], all_shares: bool, neighbors: bool) -> Iterator[list]:
    for run in runs:
        winning_shares = run.shares.max(axis=1).tolist()
        for row, label in enumerate(run.labels.tolist()):
            cells = [label, winning_shares[row]]
            if all_shares:
                cells += run.shares[row].tolist()
            if neighbors:
                indices = run.neighbors.indices[row]
                names = indices if model.ids is None else model.ids[indices]
                labels = model.labels.classes[model.labels.codes[indices]]
                for neighbor in zip(
                    names.tolist(), labels.tolist(), run.neighbors.distances[row].tolist(), strict=True
                ):
                    cells += neighbor
            yield cells
