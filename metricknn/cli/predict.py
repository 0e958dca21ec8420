"""``metricknn predict``."""

import warnings
from itertools import chain
from typing import Any

import click

from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


def _check_share(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not (0 < value < 1 or (value == 0 and option.name == "reject")):
        raise click.BadParameter(f"give a share between 0 and 1, not {value:g}")
    return value


@subcommand(
    "predict",
    flags.MODEL,
    flags.DATA,
    flags.CSV,
    flag("--coverage", float, "Add sets, or intervals, that hold the truth this often.", callback=_check_share),
    flag("--reject", float, "Give no label to rows less familiar than this, as 0.05.", callback=_check_share),
    flag("--all-shares", bool, "Add every class's share of the vote, and any calibrated probability."),
    flag("--neighbors", bool, "Add the K neighbours, with labels, distances, weights, and columns or texts."),
    *flags.LAYOUT,
    *flags.ENGINE,
)
def command(run: Run, model_path: str, path: str, output: str, **wanted: Any) -> None:
    """Classify new rows with a saved model.

    Writes CSV: each row's number or identifier, its label, and that label's share of the vote. A calibrated model
    adds the label's probability and the row's familiarity. A model of numbers gives its
    prediction, and one of several labels gives them joined by semicolons.
    Of a file that is split into training and test rows, it takes the test rows.
    """
    from metricknn.cli.prediction_columns import Columns
    from metricknn.model.calibration import rows_needed
    from metricknn.report.text import counted

    model = reading.read_model(run, model_path)
    columns = Columns(model, **wanted)
    reject = columns.reject
    if columns.all_shares and not len(model.classes):
        raise ValueError("--all-shares needs classes or labels, but the model predicts numbers; leave it out")
    if model.calibration is None:
        if columns.asks_confidence:
            remedy = outputs.calibrating_command(model_path, model)
            raise ValueError(f"{model_path} is not calibrated, which --coverage and --reject need; run: {remedy}")
    elif reject and reject <= 1 / (len(model.calibration.novelty) + 1):
        warnings.warn(
            f"{len(model.calibration.novelty):,} calibrating rows are too few to find any row less familiar than "
            f"{reject:g}; raise --reject, or calibrate on at least {rows_needed(reject):,} fresh rows",
            stacklevel=1,
        )
    queries = reading.read(run, path, model.data).training
    with run.searching(output) as engine:
        lines = columns.lines(queries, engine)
        first = next(lines)
        cells = ([name, *line.values()] for name, line in zip(queries.row_names, chain([first], lines), strict=True))
        outputs.deliver_csv(output, [outputs.name_heading(queries), *first], cells)
    if output != "-":
        tell(f"Wrote {output}: {counted(len(queries), 'prediction')}")
    if reject:
        rows = counted(len(queries), "row")
        tell(f"No label for {columns.rejected:,} of {rows}, whose familiarity is under {reject:g}")
