"""The flags that say what to score and where results go, for `eval`, `learn`, `tune` and `study`."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from metricknn.cli.paths import OUTPUT
from metricknn.cli.terminal import tell

if TYPE_CHECKING:
    from metricknn.data.dataset import Dataset
    from metricknn.evaluation import Result
    from metricknn.evaluation.findings import Findings

Command = Callable[..., Any]
_FILES = {
    "json": "Write the results as JSON; - for standard output, alone.",
    "csv": "Write each pipeline's accuracy at each K.",
    "plot": "Draw the charts, as .png, .svg or .pdf.",
    "report": "Write one offline HTML page with the verdict, tables and charts.",
}


@dataclass
class Outputs:
    """Where one command's results go, and the warnings that it has met."""

    json: str | None
    csv: str | None
    plot: str | None
    report: str | None
    model: str | None
    per_class: bool
    warnings: list[str] = field(default_factory=list)

    def check_k(self, k: int | None, cv: str | int | None) -> None:
        """Refuse, before the work, a model that would have no K."""
        if self.model and k is None and cv is None:
            raise ValueError("-o saves a model, and a model needs a K; give --k, or let --cv choose one")

    def check(self) -> None:
        """Refuse, before the work, a name that cannot be written after it."""
        from metricknn.report import check_plot_path

        for flag, path in {"--csv": self.csv, "--plot": self.plot, "--report": self.report, "-o": self.model}.items():
            if path == "-":
                raise ValueError(f"{flag} needs the name of a file; only --json can go to standard output")
        if self.plot is not None:
            check_plot_path(self.plot)

    def save_model(self, result: "Result", dataset: "Dataset") -> None:
        """Write the result's pipeline, if ``-o`` asks for it."""
        if self.model is not None:
            replace(result.model, feature_names=dataset.feature_names, ids=dataset.ids).save(self.model)
            tell(f"Wrote {self.model}: {result.name}, K={result.k}")

    def deliver(self, findings: "Findings", dataset: "Dataset") -> None:
        """Print the findings, and write each file that was asked for."""
        from metricknn import report
        from metricknn.cli.tables import show

        context = click.get_current_context()
        settings = {option.opts[-1]: context.params[option.name or ""] for option in context.command.params}
        facts = {"data": dataset.summary, "seed": settings["--seed"], "warnings": self.warnings}
        if self.json == "-":
            click.echo(report.to_json(findings, **facts), nl=False)
        else:
            show(findings, details=self.per_class)
        if self.json not in (None, "-"):
            report.write_json(findings, self.json, **facts)
        if self.csv:
            report.write_curves(findings, self.csv)
        if self.plot or self.report:
            tell("Drawing the charts")
        if self.plot:
            report.write_plot(findings.charts, self.plot)
        if self.report:
            title, data = f"metricknn {context.command.name}: {dataset.name}", (dataset.summary, *dataset.notes)
            report.write_report(
                findings, self.report, title=title, data=data, warnings=self.warnings, settings=settings
            )
        if written := [path for path in (self.json, self.csv, self.plot, self.report) if path and path != "-"]:
            tell(f"Wrote {', '.join(written)}")


def report_options(command: Command) -> Command:
    """Passes ``outputs``, an `Outputs`."""

    @wraps(command)
    def gather(**values: Any) -> Any:
        files = {name: values.pop(name) for name in _FILES}
        outputs = Outputs(**files, model=values.pop("output", None), per_class=values.pop("per_class", False))
        outputs.check()
        with _noting(outputs.warnings):
            return command(**values, outputs=outputs)

    for name, text in reversed(_FILES.items()):
        gather = click.option(f"--{name}", type=OUTPUT, metavar="FILE", help=text)(gather)
    return gather


def output_options(command: Command) -> Command:
    """`report_options`, and the flags of a command that ends with one pipeline."""
    per_class = click.option("--per-class", is_flag=True, help="Print each class's scores too.")
    model = click.option("-o", "--output", type=OUTPUT, metavar="MODEL.npz", help="Save the pipeline for `predict`.")
    return model(per_class(report_options(command)))


def score_options(command: Command) -> Command:
    """Passes ``score`` and ``retrieval``."""
    choices = "accuracy|balanced-accuracy|macro-f1"
    score = click.option("--score", metavar=choices, default="accuracy", show_default=True, help="What is optimised.")
    retrieval = click.option("--retrieval", is_flag=True, help="Add precision@1, R-precision and MAP@R.")
    return score(retrieval(command))


def scored_rows(dataset: "Dataset") -> dict[str, Any]:
    """The data set as keywords of `evaluate`, `tune` and `study`."""
    names = ("references", "labels", "queries", "query_labels", "groups", "query_groups")
    return {name: getattr(dataset, name) for name in names}


@contextmanager
def _noting(messages: list[str]) -> Iterator[None]:
    """Keep each distinct warning for the report, as well as showing it."""
    show = warnings.showwarning

    def note(message: Warning | str, *details: Any) -> None:
        if str(message) not in messages:
            messages.append(str(message))
        show(message, *details)

    with warnings.catch_warnings():
        warnings.showwarning = note  # type: ignore[assignment]
        yield
