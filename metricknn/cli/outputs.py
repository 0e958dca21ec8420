"""The flags that say where results go, for the commands that end in a verdict."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import metricknn as mk
from metricknn.cli.applying import calibrating_command
from metricknn.cli.options import flag, gathered
from metricknn.cli.paths import OUTPUT
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell

if TYPE_CHECKING:
    from metricknn.evaluation.findings import Findings


@dataclass
class Outputs:
    """Where one command's results go. A name that could not be written after the work is refused before it."""

    json: str | None
    plot: str | None
    report: str | None
    verbose: bool
    csv: str | None = None
    model: str | None = None
    per_class: bool = False
    keep_items: bool = False

    def __post_init__(self) -> None:
        for name, path in {"--csv": self.csv, "--plot": self.plot, "--report": self.report, "-o": self.model}.items():
            if path == "-":
                raise ValueError(f"{name} needs the name of a file; only --json can go to standard output")
        if self.keep_items and not self.model:
            raise ValueError("--keep-items is for the saved model; give -o too, or leave it out")
        if self.plot is not None:
            mk.report.check_plot_path(self.plot)

    def check_k(self, k: int | None, cv: str | int | None) -> None:
        """Refuse a model that would have no K."""
        if self.model and k is None and cv is None:
            raise ValueError("-o saves a model, and a model needs a K; give --k, or let --cv choose one")

    def save_model(self, result: "mk.Result") -> None:
        """Write the result's pipeline, calibrated where it can be, if ``-o`` asks for it."""
        from metricknn.model.tables import without_unused_text

        if self.model is None:
            return
        tell("Making the model")
        model = result.calibrated_model or result.model
        without_unused_text(model).save(self.model, keep_items=self.keep_items)
        calibrated = f", calibrated on {model.calibration.source}" if model.calibration else ""
        tell(f"Wrote {self.model}: {result.name}, K={result.k}{calibrated}")
        if not calibrated:
            tell(
                f"No training row can calibrate it. For confidence, run: {calibrating_command(self.model, fresh=True)}"
            )

    def deliver(self, findings: "Findings", *datasets: "mk.Dataset", ids: Any = None) -> None:
        """Print the findings, and write each file that was asked for. ``ids`` name references beyond the dataset's."""
        from metricknn.cli.tables import FlaggedFindings, show

        context = click.get_current_context()
        findings = FlaggedFindings(findings)
        warnings = context.meta["warnings"]
        summary = "; ".join(dataset.summary for dataset in datasets)
        facts = {"data": summary, "seed": context.params.get("seed"), "warnings": warnings}
        if self.json == "-":
            click.echo(mk.report.to_json(findings, **facts), nl=False)
        else:
            show(findings, self.verbose, "Classes" if self.per_class else None)
            if self.json:
                mk.report.write_json(findings, self.json, **facts)
        if self.csv:
            mk.report.write_curves(findings, self.csv)
        if self.plot or self.report:
            tell("Drawing the charts")
        if self.plot:
            mk.report.write_plot(findings.charts, self.plot)
        if self.report:
            mk.report.write_report(
                findings,
                self.report,
                title=f"metricknn {context.command.name}: {', '.join(dataset.name for dataset in datasets)}",
                data=[summary, *dict.fromkeys(with_flags(note) for dataset in datasets for note in dataset.notes)],
                warnings=warnings,
                ids=datasets[0].ids if ids is None else ids,
                query_ids=datasets[0].query_ids,
                settings={option.opts[-1]: context.params[str(option.name)] for option in context.command.params},
            )
        written = [path for path in (self.json, self.csv, self.plot, self.report) if path and path != "-"]
        if written:
            tell(f"Wrote {', '.join(written)}")


_file = partial(flag, type=OUTPUT, metavar="FILE")
_PAGE_FLAGS = (
    flag("-v", "--verbose", is_flag=True, help="Print every table whole, with the other scores, times and device."),
    _file("--json", help="Write the results as JSON; - for standard output, alone."),
    _file("--plot", help="Draw the charts, as .png, .svg or .pdf."),
    _file("--report", help="Write one offline HTML page with the verdict, tables and charts."),
)
_REPORT_FLAGS = (_file("--csv", help="Write each pipeline's accuracy at each K."), *_PAGE_FLAGS)

page_options = gathered("outputs", *_PAGE_FLAGS, into=Outputs)
"""Passes ``outputs``, an `Outputs`."""

report_options = gathered("outputs", *_REPORT_FLAGS, into=Outputs)
"""Passes ``outputs``, for a command that scores pipelines at each K."""

output_options = gathered(
    "outputs",
    _file("-o", "--output", "model", metavar="MODEL.npz", help="Save the pipeline for `predict`."),
    flag("--keep-items", is_flag=True, help="Put the texts, or the images' names and thumbnails, in that model."),
    flag("--per-class", is_flag=True, help="Print each class's scores too."),
    *_REPORT_FLAGS,
    into=Outputs,
)
"""Passes ``outputs``, for a command that ends with one pipeline."""
