"""``metricknn transform``."""

from pathlib import Path
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.applying import deliver_csv, progress_beside, read_mapping, read_rows, row_names
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.terminal import say, tell


@click.command("transform", cls=CheckedCommand)
@click.argument("model_path", metavar="MODEL")
@click.argument("path", metavar="[DATA]", required=False)
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    metavar="FILE",
    default="-",
    help=".npy, .parquet or .csv.  [default: standard output]",
)
@click.option("--float32", is_flag=True, help="Write .npy or .parquet in float32, as most indexes hold it.")
@options.layout_options
@options.memory_option
def command(
    model_path: str, path: str | None, output: str, float32: bool, layout: dict[str, Any], memory: str | None
) -> None:
    """Write rows for a vector index, and name the distance that it must use.

    MODEL may be a saved projection. Without DATA, it writes the model's own references. Of a file that is split, it
    takes the test rows; --features X_train takes the others. Parquet has ids, and the references' labels too.
    """
    from metricknn.data.files import atomic_output
    from metricknn.data.npy_output import write_npy
    from metricknn.data.parquet_output import write_parquet
    from metricknn.data.rows import blocks
    from metricknn.data.sparse import announce_dense

    suffix = ".csv" if output == "-" else Path(output).suffix.lower() or ".npy"
    suffixes = [".parquet", ".npy"] if float32 else [".parquet", ".npy", ".csv"]
    if suffix not in suffixes:
        raise ValueError(f"cannot write {output}: give -o a name that ends in {' or '.join(suffixes)}")
    saved, data = read_mapping(model_path, memory)
    if path:
        data = read_rows(path, data, layout, memory).training
    elif isinstance(saved, mk.Projection):
        raise ValueError(f"{model_path} is a projection, which has no references; give DATA too")
    else:
        options.refuse_given(layout, "there is no file of DATA to read")
    rows = (saved.index_chain if isinstance(saved, mk.Model) else saved).view(data.rows)
    announce_dense(rows, "transform")
    heading, names = row_names(data)
    dtype = "float32" if float32 else "float64"
    if suffix == ".npy":
        with progress_beside(output) as progress, atomic_output(output) as draft, draft.open("wb") as file:
            write_npy(file, rows, dtype, progress)
    elif suffix == ".parquet":
        columns = {heading: data.row_names}
        if data.labels and data.labels.values.ndim == 1:
            columns.setdefault("label", data.labels.values)
        write_parquet(output, rows, dtype, columns)
    else:
        values = (row.tolist() for _, block in blocks(rows) for row in block.astype(float))
        header = [heading, *(f"x{number}" for number in range(rows.shape[1]))]
        deliver_csv(output, header, ([name, *row] for name, row in zip(names, values, strict=True)))
    if output != "-":
        tell(f"Wrote {output}: {rows.shape[0]:,} rows, {rows.shape[1]:,} features")
    say(f"The index must use this distance: {saved.index_distance}", stderr=output == "-")
