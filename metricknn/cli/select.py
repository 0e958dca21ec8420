"""``metricknn select``."""

from dataclasses import replace
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.options import flag
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.progress import show_progress
from metricknn.cli.scoring import read_data
from metricknn.cli.terminal import tell


@click.command("select", cls=CheckedCommand)
@click.argument("path", metavar="DATA")
@flag("--budget", type=int, metavar="N", required=True, help="How many rows to choose.")
@flag("-o", "--output", type=OUTPUT, metavar="FILE.csv", required=True, help="The rows, with a column for labels.")
@flag("--labelled", metavar="FILE", help="The filled-in file of the last round. Its labelled rows are carried over.")
@flag("--metric", metavar="NAME", help="The distance.  [default: cosine on centred rows; for a table, euclidean]")
@flag("--norm", metavar="NAME", help=f"{options.NORM_HELP}  [default: for a table, zscore]")
@options.table_options
@flag("--seed", default=0, help="Seeds the sample that is taken of many rows.")
@options.layout_options
@options.engine_options
def command(
    path: str,
    output: str,
    labelled: str | None,
    categorical: bool,
    missing: str | None,
    layout: dict[str, Any],
    engine: dict[str, Any],
    **settings: Any,
) -> None:
    """Choose which rows to label, and write them as CSV.

    Fill in its empty labels, and run: metricknn tune FILE.csv --unlabelled DATA. Labels that DATA or --labelled hold
    already guide the choice.
    """
    from metricknn.data.dataset import read_data as read_like
    from metricknn.data.readers import ReadOptions
    from metricknn.data.unlabelled import known_labels
    from metricknn.labelling.sheet import Sheet, check_output

    check_output(output)
    reading: dict[str, Any] = layout | {
        "categorical": categorical,
        "missing": missing or "auto",
        "partly_labelled": True,
    }
    data = read_data(reading | {"path": path, "split": False, "need_labels": False}, engine).training
    if data.labels is not None and "" not in data.task.class_names:
        known_labels(data.task.as_given(), len(data))  # it refuses -1 on most rows
        tell("Every row has a label, so those are ignored.")
        data = replace(data, labels=None)
    sheet = Sheet.of(path, data)
    if labelled:
        like = replace(data, labels=None, columns={**data.columns, "labels": (sheet.label_name,)})
        reading.update(label_column=None, other_files=[path])
        sheet = sheet.after(labelled, read_like(labelled, like=like, need_labels=True, **reading).training)
    with show_progress() as progress:
        picks = mk.select(sheet.rows, labels=sheet.labels, progress=progress, **settings, **engine)
    sheet.write(output, picks, ReadOptions(**layout))
    tell(f"Wrote {output}: {len(picks):,} rows to label, in the column {sheet.label_name!r}")
