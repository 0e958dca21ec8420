"""The check of the files that a command names, before any work starts."""

import os
import re
from pathlib import Path

import click

import metricknn as mk
from metricknn.cli import flags
from metricknn.cli.run import Run

_OTHER_FORMATS = re.compile(r"\.(tsv|jsonl?|html|parquet|feather|xlsx?|np[yz]|h5|mat|pt|gz|bz2|xz|zip)$", re.I)


def check_paths(run: Run) -> None:
    """Refuse, before any work, an output that could not be written after it or that would replace an input."""
    from metricknn.data.files import check_outputs
    from metricknn.data.readers import files_behind

    outputs = []
    inputs = []
    run.sources = []
    for flag in run.command.params:
        given = run.params[str(flag.name)]
        names = [name for name in (given if isinstance(given, tuple) else [given]) if name and name != "-"]
        if flag.type is flags.WRITTEN:
            outputs += names
            if given == "-" and flag.default != "-" and flag.name != "json":
                raise ValueError(f"{flag.opts[0]} needs the name of a file; only `json` can go to standard output")
        elif isinstance(flag, click.Argument) or "FILE" in str(flag.metavar):
            if flag.name not in ("model_path", "matrix"):
                run.sources += filter(os.path.exists, names)
            if flag is flags.MODEL and flags.NEW_MODEL in run.command.params:
                continue  # a changed model may replace the old one
            for name in names:
                loss_file = name.rpartition(":")[0]
                inputs += [Path(name), Path(loss_file), *files_behind(name)]
    check_outputs(outputs, inputs)
    for name in run.values(*(flag for flag in run.command.params if flag.metavar == "FILE.csv")).values():
        if _OTHER_FORMATS.search(name or ""):
            raise ValueError(f"cannot write {name}: the output is CSV; give a name that ends in .csv")
    if not run.params.get("model"):
        run.refuse(["keep_items"], "no model is saved without -o")
    elif run.params.get("k") is None and run.params["cv"] is None:
        raise ValueError("-o saves a model, and a model needs a K; give --k, or let --cv choose one")
    if plot := run.params.get("plot"):
        mk.report.check_plot_path(plot)
