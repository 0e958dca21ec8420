"""``metricknn transform``."""

from pathlib import Path
from typing import Any

import click

from metricknn.cli import options
from metricknn.cli.applying import deliver_csv, model_arguments, progress_beside, read_model, read_rows, row_names
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.terminal import say, tell


@click.command("transform", cls=CheckedCommand)
@model_arguments
@click.option(
    "-o", "--output", type=OUTPUT, metavar="FILE", default="-", help=".npy or .csv.  [default: standard output]"
)
@click.option("--float32", is_flag=True, help="Write the .npy in float32, as most indexes hold it, not in float64.")
@options.layout_options
@options.memory_option
def command(model_path: str, path: str, output: str, float32: bool, layout: dict[str, Any], memory: str | None) -> None:
    """Write rows for a vector index, and name the distance that it must use.

    Of a file that is split, it takes the test rows; --features X_train takes the others.
    """
    from metricknn.data.files import atomic_output
    from metricknn.data.npy_output import write_npy
    from metricknn.data.rows import blocks
    from metricknn.data.sparse import announce_dense

    suffix = ".csv" if output == "-" else Path(output).suffix.lower() or ".npy"
    suffixes = [".npy"] if float32 else [".npy", ".csv"]
    if suffix not in suffixes:
        raise ValueError(f"cannot write {output}: give -o a name that ends in {' or '.join(suffixes)}")
    model = read_model(model_path, memory)
    data = read_rows(path, model.data, layout, memory).training
    rows = model.view(data)
    announce_dense(rows, "transform")
    if suffix == ".npy":
        with progress_beside(output) as progress, atomic_output(output) as draft, draft.open("wb") as file:
            write_npy(file, rows, "float32" if float32 else "float64", progress)
    else:
        heading, names = row_names(data)
        values = (row.tolist() for _, block in blocks(rows) for row in block.astype(float))
        header = [heading, *(f"x{number}" for number in range(rows.shape[1]))]
        deliver_csv(output, header, ([name, *row] for name, row in zip(names, values, strict=True)))
    if output != "-":
        tell(f"Wrote {output}: {rows.shape[0]:,} rows, {rows.shape[1]:,} features")
    say(f"The index must use this distance: {model.index_distance}", stderr=output == "-")
