"""``metricknn predict``."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from metricknn.cli import options
from metricknn.cli.applying import deliver_csv, model_arguments, progress_beside, read_model_and_rows, row_names
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.terminal import tell

if TYPE_CHECKING:
    from metricknn.model import Model, Predictions


@click.command("predict", cls=CheckedCommand)
@model_arguments
@click.option("-o", "--output", type=OUTPUT, metavar="FILE.csv", default="-", help="[default: standard output]")
@click.option("--all-shares", is_flag=True, help="Add every class's share of the vote.")
@click.option("--neighbors", is_flag=True, help="Add each of the K neighbours, with its label and distance.")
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
        cells = _cells(model, model.stream(table.features, progress=progress, **engine), all_shares, neighbors)
        deliver_csv(output, header, ([name, *row] for name, row in zip(names, cells, strict=True)))
    if output != "-":
        tell(f"Wrote {output}: {table.features.shape[0]:,} predictions")


def _cells(model: "Model", runs: Iterable["Predictions"], all_shares: bool, neighbors: bool) -> Iterator[list[Any]]:
    for labels, shares, found in runs:
        for row, (label, share) in enumerate(zip(labels.tolist(), shares.max(axis=1).tolist(), strict=True)):
            cells = [label, share, *(shares[row].tolist() if all_shares else ())]
            if neighbors:
                indices = found.indices[row]
                names = indices if model.ids is None else model.ids[indices]
                columns = names, model.labels.classes[model.labels.codes[indices]], found.distances[row]
                cells += [cell for triple in zip(*(part.tolist() for part in columns), strict=True) for cell in triple]
            yield cells
