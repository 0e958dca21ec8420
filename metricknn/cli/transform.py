"""``metricknn transform``."""

from pathlib import Path

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import argument, flag, output_flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import say, tell


@subcommand(
    "transform",
    flags.MODEL,
    argument("path", "[DATA]"),
    output_flag(
        "-o --output", "FILE", ".npy, .parquet or .csv.  [default: standard output]", default="-", show_default=False
    ),
    flag("--float32", bool, "Write .npy or .parquet in float32, as most indexes hold it."),
    *flags.LAYOUT,
    flags.MEMORY,
)
def command(run: Run, model_path: str, path: str | None, output: str, float32: bool) -> None:
    """Write rows for a vector index, and name the distance that it must use.

    MODEL may be a saved projection. Without DATA, it writes the model's own references. Of a file that is split, it
    takes the test rows; --features X_train takes the others. Parquet has ids, and the references' labels too.
    """
    from metricknn.data.files import atomic_output
    from metricknn.data.row_output import write_npy, write_parquet
    from metricknn.data.rows import blocks
    from metricknn.data.sparse import announce_dense

    suffix = ".csv" if output == "-" else Path(output).suffix.lower() or ".npy"
    suffixes = [".parquet", ".npy"] if float32 else [".parquet", ".npy", ".csv"]
    if suffix not in suffixes:
        raise ValueError(f"cannot write {output}: give -o a name that ends in {' or '.join(suffixes)}")
    saved, data = reading.read_mapping(run, model_path)
    if path:
        data = reading.read(run, path, data).training
    elif isinstance(saved, mk.Projection):
        raise ValueError(f"{model_path} is a projection, which has no references; give DATA too")
    else:
        run.refuse(run.layout, "there is no file of DATA to read")
    rows = (saved.index_chain if isinstance(saved, mk.Model) else saved).view(data.rows)
    announce_dense(rows, "transform")
    dtype = "float32" if float32 else "float64"
    if suffix == ".npy":
        with run.searching() as engine, atomic_output(output) as draft, draft.open("wb") as file:
            write_npy(file, rows, dtype, engine["progress"])
    elif suffix == ".parquet":
        columns = {outputs.name_heading(data): data.row_names}
        if data.labels:
            columns.setdefault("label", data.labels.as_given())
        write_parquet(output, rows, dtype, columns)
    else:
        values = (row.tolist() for _, block in blocks(rows) for row in block.astype(float))
        header = [outputs.name_heading(data), *(f"x{number}" for number in range(rows.shape[1]))]
        outputs.deliver_csv(output, header, ([name, *row] for name, row in zip(data.row_names, values, strict=True)))
    if output != "-":
        tell(f"Wrote {output}: {rows.shape[0]:,} rows, {rows.shape[1]:,} features")
    say(f"The index must use this distance: {saved.index_distance}", stderr=output == "-")
