"""``metricknn select``."""

from dataclasses import replace
from typing import Any

import metricknn as mk
from metricknn.cli import flags, reading
from metricknn.cli.flags import flag, output_flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


@subcommand(
    "select",
    flags.DATA,
    flag("--budget", int, "How many rows to choose.", metavar="N", required=True),
    output_flag("-o --output", "FILE.csv", "The rows, with a column for labels.", required=True),
    flag("--labelled", "FILE", "The filled-in file of the last round. Its labelled rows are carried over."),
    flag("--metric", "NAME", "The distance.  [default: cosine on centred rows; for a table, euclidean]"),
    flag("--norm", "NAME", f"{flags.NORM_HELP}  [default: for a table, zscore]"),
    *flags.TABLE,
    flag("--seed", int, "Seeds the sample that is taken of many rows.", default=0),
    *flags.LAYOUT,
    *flags.ENGINE,
)
def command(run: Run, path: str, output: str, labelled: str | None, **settings: Any) -> None:
    """Choose which rows to label, and write them as CSV.

    Fill in its empty labels, and run: metricknn tune FILE.csv --unlabelled DATA. Labels that DATA or --labelled hold
    already guide the choice.
    """
    from metricknn.data.readers.options import ReadOptions
    from metricknn.data.unlabelled import known_labels
    from metricknn.labelling.sheet import Sheet, check_output

    check_output(output)
    unfinished = {"missing": run.params["missing"] or "auto", "partly_labelled": True}
    data = reading.load(run, path=path, split=False, need_labels=False, **unfinished).training
    if data.labels is not None and "" not in data.task.class_names:
        known_labels(data.task.as_given(), len(data))  # it refuses -1 on most rows
        tell("Every row has a label, so those are ignored.")
        data = replace(data, labels=None)
    sheet = Sheet.of(path, data)
    if labelled:
        like = replace(data, labels=None, columns={**data.columns, "labels": (sheet.label_name,)})
        earlier = reading.read(run, labelled, like, need_labels=True, label_column=None, **unfinished)
        sheet = sheet.after(labelled, earlier.training)
    with run.searching() as engine:
        picks = mk.select(sheet.rows, labels=sheet.labels, **settings, **engine)
    sheet.write(output, picks, ReadOptions(**run.values(*flags.LAYOUT)))
    tell(f"Wrote {output}: {len(picks):,} rows to label, in the column {sheet.label_name!r}")
