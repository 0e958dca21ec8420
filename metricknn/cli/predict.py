"""``metricknn predict``."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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

_SEPARATOR = ";"


def _check_share(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not (0 < value < 1 or (value == 0 and parameter.name == "reject")):
        raise click.BadParameter(f"give a share between 0 and 1, not {value:g}")
    return value


@click.command("predict", cls=CheckedCommand)
@model_arguments
@click.option("-o", "--output", type=OUTPUT, metavar="FILE.csv", default="-", help="[default: standard output]")
@flag("--coverage", type=float, callback=_check_share, help="Add sets that hold the true label this often, as 0.95.")
@flag("--reject", type=float, callback=_check_share, help="Give no label to rows less familiar than this, as 0.05.")
@flag("--all-shares", is_flag=True, help="Add every class's share of the vote, and any calibrated probability.")
@flag("--neighbors", is_flag=True, help="Add each of the K neighbours, with its label and distance.")
@options.layout_options
@options.engine_options
def command(
    model_path: str, path: str, output: str, layout: dict[str, Any], engine: dict[str, Any], **wanted: Any
) -> None:
    """Classify new rows with a saved model.

    Writes CSV: each row's number or identifier, its label, and that label's share of the vote. With --coverage or
    --reject it adds the label's calibrated probability and the row's familiarity. A model of numbers gives its
    prediction, and one of several labels gives them joined by semicolons.
    Of a file that is split into training and test rows, it takes the test rows.
    """
    from metricknn.report.text import counted

    model = read_model(model_path, engine["memory"])
    columns = Columns(model, **wanted)
    if columns.all_shares and not len(model.classes):
        raise ValueError("--all-shares needs classes or labels, but the model predicts numbers; leave it out")
    if columns.assessed:
        _check_calibration(model, model_path, columns.reject)
    queries = read_rows(path, model.data, layout, engine["memory"]).training
    heading, names = row_names(queries)
    with progress_beside(output) as progress:
        runs: Iterable[tuple[mk.Predictions, mk.Assessment | None]]
        if columns.assessed:
            runs = model.stream_assessed(queries, coverage=columns.coverage, progress=progress, **engine)
        else:
            runs = ((run, None) for run in model.stream(queries, progress=progress, **engine))
        cells = (row for run, seen in runs for row in columns.cells(run, seen))
        deliver_csv(output, [heading, *columns.header], ([name, *row] for name, row in zip(names, cells, strict=True)))
    if output != "-":
        tell(f"Wrote {output}: {counted(len(queries), 'prediction')}")
    if columns.reject:
        rows = counted(len(queries), "row")
        tell(f"No label for {columns.rejected:,} of {rows}, whose familiarity is under {columns.reject:g}")


def _check_calibration(model: "mk.Model", model_path: str, reject: float | None) -> None:
    from metricknn.model.calibrating import own_judges
    from metricknn.model.calibration import rows_needed

    model.data.task.require_classes("each of --coverage and --reject")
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


@dataclass
class Columns:
    """The columns that the flags ask for, and the count of rows that have been left without a label."""

    model: "mk.Model"
    coverage: float | None
    reject: float | None
    all_shares: bool
    neighbors: bool
    rejected: int = 0

    @property
    def assessed(self) -> bool:
        return self.coverage is not None or self.reject is not None

    @property
    def header(self) -> list[str]:
        from metricknn.data.labels import as_text

        classes = list(map(as_text, self.model.classes.tolist()))
        header = self.model.data.task.headings
        if self.assessed:
            header += ["confidence", "familiarity"]
        if self.coverage is not None:
            header += ["set", "set_size"]
        if self.all_shares:
            header += [f"share_{name}" for name in classes]
        if self.all_shares and self.assessed:
            header += [f"probability_{name}" for name in classes]
        if self.neighbors:
            parts = ("", "_label", "_distance")
            header += [f"neighbor_{rank + 1}{part}" for rank in range(self.model.k) for part in parts]
        return header

    def cells(self, run: "mk.Predictions", seen: "mk.Assessment | None") -> Iterator[list[Any]]:
        """Each row of a run, in the order of the `header`."""
        for row, label in enumerate(run.labels.tolist()):
            cells = self.model.data.task.cells(label, run.shares[row])
            if seen is not None:
                winner = run.shares[row].argmax()
                familiarity = seen.familiarity[row].item()
                cells += [seen.probabilities[row, winner].item(), familiarity]
                stranger = familiarity < (self.reject or 0)
                if self.coverage is not None:
                    cells += ["", 0] if stranger else self._set(seen, row)
                if stranger:
                    cells[:3] = ["", "", ""]
                    self.rejected += 1
            if self.all_shares:
                cells += run.shares[row].tolist()
            if self.all_shares and seen is not None:
                cells += seen.probabilities[row].tolist()
            if self.neighbors:
                cells += self._neighbors(run.neighbors, row)
            yield cells

    def _set(self, seen: "mk.Assessment", row: int) -> list[Any]:
        """Its labels in one cell, the likeliest first, and their number."""
        from metricknn.data.labels import as_text

        members = seen.sets[row].nonzero()[0]
        members = members[(-seen.probabilities[row, members]).argsort(kind="stable")]
        cell = io.StringIO()
        names = map(as_text, self.model.classes[members].tolist())
        csv.writer(cell, delimiter=_SEPARATOR).writerow(names)  # it quotes a label that holds the separator
        return [cell.getvalue().removesuffix("\r\n"), len(members)]

    def _neighbors(self, found: "mk.Neighbors", row: int) -> list[Any]:
        model = self.model
        indices = found.indices[row]
        names = indices if model.data.ids is None else model.data.ids[indices]
        labels = map(model.data.task.cell, model.data.task.select(indices).values.tolist())
        triples = zip(names.tolist(), labels, found.distances[row].tolist(), strict=True)
        return [cell for triple in triples for cell in triple]
