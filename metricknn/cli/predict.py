"""``metricknn predict``."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.applying import (
    calibrating_command,
    deliver_csv,
    model_arguments,
    progress_beside,
    read_model,
    read_rows,
    row_names,
)
from metricknn.cli.options import flag
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.terminal import tell
from metricknn.progress import Progress


def _check_share(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not (0 < value < 1 or (value == 0 and parameter.name == "reject")):
        raise click.BadParameter(f"give a share between 0 and 1, not {value:g}")
    return value


@click.command("predict", cls=CheckedCommand)
@model_arguments
@click.option("-o", "--output", type=OUTPUT, metavar="FILE.csv", default="-", help="[default: standard output]")
@flag("--coverage", type=float, callback=_check_share, help="Add sets, or intervals, that hold the truth this often.")
@flag("--reject", type=float, callback=_check_share, help="Give no label to rows less familiar than this, as 0.05.")
@flag("--all-shares", is_flag=True, help="Add every class's share of the vote, and any calibrated probability.")
@flag("--neighbors", is_flag=True, help="Add the K neighbours, with labels, distances, weights, and columns or texts.")
@options.layout_options
@options.engine_options
def command(
    model_path: str, path: str, output: str, layout: dict[str, Any], engine: dict[str, Any], **wanted: Any
) -> None:
    """Classify new rows with a saved model.

    Writes CSV: each row's number or identifier, its label, and that label's share of the vote. A calibrated model
    adds the label's probability and the row's familiarity. A model of numbers gives its
    prediction, and one of several labels gives them joined by semicolons.
    Of a file that is split into training and test rows, it takes the test rows.
    """
    import numpy as np

    from metricknn.cli.prediction_columns import Columns
    from metricknn.report.text import counted

    model = read_model(model_path, engine["memory"])
    columns = Columns(model, **wanted)
    if columns.all_shares and not len(model.classes):
        raise ValueError("--all-shares needs classes or labels, but the model predicts numbers; leave it out")
    if columns.coverage is not None or columns.reject is not None:
        _check_calibration(model, model_path, columns.reject)
    queries = read_rows(path, model.data, layout, engine["memory"]).training
    heading, names = row_names(queries)

    def lines(progress: Progress) -> Iterator[dict[str, Any]]:
        runs: Iterable[tuple[mk.Predictions, Any]]
        if model.calibration:
            runs = model.stream_assessed(queries, coverage=columns.coverage, progress=progress, **engine)
        else:
            runs = ((run, None) for run in model.stream(queries, progress=progress, **engine))
        done = 0
        for run, seen in runs:
            yield from columns.lines(queries.select(np.arange(done, done + len(run.labels))), run, seen)
            done += len(run.labels)

    with progress_beside(output) as progress:
        first = next(later := lines(progress))
        cells = ([name, *line.values()] for name, line in zip(names, chain([first], later), strict=True))
        deliver_csv(output, [heading, *first], cells)
    if output != "-":
        tell(f"Wrote {output}: {counted(len(queries), 'prediction')}")
    if columns.reject:
        rows = counted(len(queries), "row")
        tell(f"No label for {columns.rejected:,} of {rows}, whose familiarity is under {columns.reject:g}")


def _check_calibration(model: "mk.Model", model_path: str, reject: float | None) -> None:
    from metricknn.model.calibrating import own_judges
    from metricknn.model.calibration import rows_needed

    if model.calibration is None:
        remedy = calibrating_command(model_path, fresh=not len(own_judges(model)))
        raise ValueError(f"{model_path} is not calibrated, which --coverage and --reject need; run: {remedy}")
    rows = len(model.calibration.novelty)
    if reject and reject <= 1 / (rows + 1):
        warnings.warn(
            f"{rows:,} calibrating rows are too few to find any row less familiar than {reject:g}; "
            f"raise --reject, or calibrate on at least {rows_needed(reject):,} fresh rows",
            stacklevel=1,
        )
