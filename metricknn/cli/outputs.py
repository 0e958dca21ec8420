"""What the commands deliver: findings in the terminal and as files, models, and CSV for each row."""

import shlex
import sys
from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

import metricknn as mk
from metricknn.cli.run import Run
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import one_line, tell

if TYPE_CHECKING:
    from metricknn.data.data import Data
    from metricknn.evaluation.findings import Findings


def deliver(run: Run, findings: "Findings", *datasets: "mk.Dataset") -> None:
    """Print the findings on these datasets, and write each file that was asked for."""
    from metricknn.cli.tables import FlaggedFindings, show

    findings = FlaggedFindings(findings)
    warnings = run.meta["warnings"]
    summary = "; ".join(dataset.summary for dataset in datasets)
    facts = {"data": summary, "seed": run.params.get("seed"), "warnings": warnings}
    json, csv, plot, page = map(run.params.get, ("json", "csv", "plot", "report"))
    if json == "-":
        click.echo(mk.report.to_json(findings, **facts), nl=False)
    else:
        show(findings, run.params["verbose"], run.params.get("per_class", False))
        if json:
            mk.report.write_json(findings, json, **facts)
    if csv:
        mk.report.write_curves(findings, csv)
    if plot or page:
        tell("Drawing the charts")
    if plot:
        mk.report.write_plot(findings.charts, plot)
    if page:
        mk.report.write_report(
            findings,
            page,
            title=f"metricknn {run.command.name}: {', '.join(dataset.name for dataset in datasets)}",
            data=[summary, *dict.fromkeys(with_flags(note) for dataset in datasets for note in dataset.notes)],
            warnings=warnings,
            settings={flag.opts[-1]: run.params[str(flag.name)] for flag in run.command.params},
        )
    written = [path for path in (json, csv, plot, page) if path and path != "-"]
    if written:
        tell(f"Wrote {', '.join(written)}")


def save_model(run: Run, result: "mk.Result") -> None:
    """Write the result's pipeline, calibrated where it can be, if ``-o`` asks for it."""
    from metricknn.model.tables import without_unused_text

    path = run.params["model"]
    if path is None:
        return
    tell("Making the model")
    model = result.calibrated_model or result.model
    without_unused_text(model).save(path, keep_items=run.params["keep_items"])
    if model.calibration:
        tell(f"Wrote {path}: {result.name}, K={result.k}, calibrated on {model.calibration.source}")
    else:
        tell(f"Wrote {path}: {result.name}, K={result.k}")
        tell(f"No training row can calibrate it. For confidence, run: {calibrating_command(path)}")


def calibrating_command(path: str, model: "mk.Model | None" = None) -> str:
    """What to type to calibrate a saved model in place: on fresh rows, unless this ``model``'s references will do."""
    from metricknn.model.calibrating import own_judges

    name = shlex.quote(path)
    rows = "" if model and len(own_judges(model)) else " FRESH_LABELLED_ROWS"
    return f"metricknn calibrate {name}{rows} -o {name}"


def name_heading(data: "Data") -> str:
    """The heading of a CSV's column of row names: that of the identifiers, or else ``row``."""
    return "row" if data.ids is None else next(filter(None, data.columns.get("ids", ())), "id")


def deliver_csv(output: str, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write the file; for ``-``, print the lines with any control characters spelled out."""
    from metricknn.data.csv_output import csv_lines, write_csv

    if output != "-":
        write_csv(output, header, rows)
        return
    lines = map(one_line, csv_lines(header, rows))
    # Redirected lines are UTF-8, as a file is, so that no label is lost.
    redirected = not sys.stdout.isatty()
    # A search that fails at once should not leave a header behind.
    for line in chain(list(islice(lines, 2)), lines):
        click.echo(line.encode() if redirected else line)
