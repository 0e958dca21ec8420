"""What all commands do alike: check their flags, read rows and models, show progress and deliver results."""

import os
import shlex
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import metricknn as mk
from metricknn.cli import flags
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import one_line, show_progress, tell
from metricknn.progress import silent

if TYPE_CHECKING:
    from metricknn.data.data import Data
    from metricknn.evaluation.findings import Findings


class Run(click.Context):
    """One run of a command, which reads, searches and writes as the shared flags say."""

    sources: list[str]
    """The files that the flags on layout may be meant for."""

    def values(self, *wanted: click.Parameter) -> dict[str, Any]:
        """The values of those of the flags that this command has, by keyword."""
        return {flag.name: self.params[flag.name] for flag in wanted if flag.name and flag in self.command.params}

    @property
    def layout(self) -> dict[str, Any]:
        """How files are read, as keywords of `ReadOptions`."""
        return self.values(*flags.LAYOUT, *flags.TABLE)

    def refuse(self, names: Container[str], cause: str) -> None:
        """Refuse any flag with one of these names that was typed, since ``cause`` leaves it unused."""
        for flag in self.command.params:
            if flag.name in names and self.get_parameter_source(str(flag.name)) != click.core.ParameterSource.DEFAULT:
                name = flag.opts[-1] if isinstance(flag, click.Option) else str(flag.metavar).strip("[]")
                raise ValueError(f"{cause}; leave out {name}")

    def check_outputs(self) -> None:
        """Refuse, before any work, an output that could not be written after it or that would replace an input."""
        from metricknn.data.files import check_outputs
        from metricknn.data.readers import files_behind

        outputs = []
        inputs = []
        self.sources = []
        for flag in self.command.params:
            given = self.params[str(flag.name)]
            names = [name for name in (given if isinstance(given, tuple) else [given]) if name and name != "-"]
            if flag.type is flags.WRITTEN:
                outputs += names
                if given == "-" and flag.default != "-" and flag.name != "json":
                    raise ValueError(f"{flag.opts[0]} needs the name of a file; only `json` can go to standard output")
            elif isinstance(flag, click.Argument) or "FILE" in str(flag.metavar):
                if flag.name not in ("model_path", "matrix"):
                    self.sources += filter(os.path.exists, names)
                if flag is flags.MODEL and flags.NEW_MODEL in self.command.params:
                    continue
                for name in names:
                    loss_file = name.rpartition(":")[0]
                    inputs += [Path(name), Path(loss_file), *files_behind(name)]
        check_outputs(outputs, inputs)
        if not self.params.get("model"):
            self.refuse(["keep_items"], "no model is saved without -o")
        elif self.params.get("k") is None and self.params["cv"] is None:
            raise ValueError("-o saves a model, and a model needs a K; give --k, or let --cv choose one")
        if plot := self.params.get("plot"):
            mk.report.check_plot_path(plot)

    def load(self, **changes: Any) -> "mk.Dataset":
        """Read and split DATA, with any ``changes`` to the keywords of `load_dataset`, and say what was read."""
        settings = self.values(*flags.DATASET, flags.TASK, flags.MEMORY) | changes
        with show_progress() as progress:
            dataset = mk.load_dataset(**settings, progress=progress, other_files=self.sources)
        self.meta["column_titles"] = dataset.column_titles
        _tell_read(dataset.summary, dataset)
        return dataset

    def read(self, path: str, like: "Data | None" = None, **changes: Any) -> "mk.Dataset":
        """Read a file's rows as they stand, with their columns matched to those of ``like``, and say what was read."""
        from metricknn.data.dataset import read_data
        from metricknn.report.text import counted

        settings = self.layout | self.values(flags.MEMORY) | changes
        with show_progress() as progress:
            dataset = read_data(path, like=like, **settings, progress=progress, other_files=self.sources)
        rows, features = dataset.training.shape
        _tell_read(f"{path}: {counted(rows, 'row')}, {counted(features, 'feature')}", dataset)
        return dataset

    def read_mapping(self, path: str) -> "tuple[mk.Model | mk.Projection, Data]":
        """Load a model or a projection, and say so. It comes with the model's references, or one row of zeros."""
        import numpy as np

        from metricknn.data.data import Data

        saved = mk.load(path, memory=self.params["memory"])
        if isinstance(saved, mk.Model):
            tell(f"Read {path}: {saved}")
            return saved, saved.data
        tell(f"Read {path}: a projection from {saved.schema.width:,} features to {saved.dim:,}")
        return saved, Data(np.zeros((1, saved.schema.width)), saved.schema)

    def read_model(self, path: str) -> "mk.Model":
        """Load a model, and say so."""
        model, _ = self.read_mapping(path)
        if isinstance(model, mk.Projection):
            raise ValueError(
                f"{path} is a projection, which has no references; give a model, or run metricknn transform"
            )
        return model

    @contextmanager
    def searching(self, output: str = "") -> Iterator[dict[str, Any]]:
        """Show progress, unless the ``output`` is the terminal. Yields ``progress`` and the engine's keywords."""
        with nullcontext(silent) if output == "-" and sys.stdout.isatty() else show_progress() as progress:
            yield self.values(*flags.ENGINE) | {"progress": progress}

    @contextmanager
    def scoring(self, dataset: "mk.Dataset", **settings: Any) -> Iterator[dict[str, Any]]:
        """Show progress. Yields the keywords of `searching`, the ``settings``, the rows and how to score them."""
        settings |= self.values(flags.SEED, flags.TASK, *flags.EVALUATION)
        k, cv = settings.get("k"), settings.get("cv")
        if not (dataset.training.task.class_names and (k or (cv and dataset.test))):
            cause = "each class is scored only if there are classes, and either a given K or test rows"
            self.refuse(["per_class"], cause)
        if k and cv:
            self.refuse(["cv"], "--k gives K, so there is none to choose")
            settings["cv"] = None
        elif cv == "loo" and dataset.times is not None:
            self.refuse(["cv"], "leave-one-out would let later rows teach, so --time-column takes a number of folds")
        with self.searching() as engine:
            yield {"references": dataset.training, "queries": dataset.test, **settings, **engine}

    def save_model(self, result: "mk.Result") -> None:
        """Write the result's pipeline, calibrated where it can be, if ``-o`` asks for it."""
        from metricknn.model.tables import without_unused_text

        path = self.params["model"]
        if path is None:
            return
        tell("Making the model")
        model = result.calibrated_model or result.model
        without_unused_text(model).save(path, keep_items=self.params["keep_items"])
        if model.calibration:
            tell(f"Wrote {path}: {result.name}, K={result.k}, calibrated on {model.calibration.source}")
        else:
            tell(f"Wrote {path}: {result.name}, K={result.k}")
            tell(f"No training row can calibrate it. For confidence, run: {calibrating_command(path)}")

    def deliver(self, findings: "Findings", *datasets: "mk.Dataset") -> None:
        """Print the findings on these datasets, and write each file that was asked for."""
        from metricknn.cli.tables import FlaggedFindings, show

        findings = FlaggedFindings(findings)
        warnings = self.meta["warnings"]
        summary = "; ".join(dataset.summary for dataset in datasets)
        facts = {"data": summary, "seed": self.params.get("seed"), "warnings": warnings}
        json, csv, plot, page = map(self.params.get, ("json", "csv", "plot", "report"))
        if json == "-":
            click.echo(mk.report.to_json(findings, **facts), nl=False)
        else:
            show(findings, self.params["verbose"], self.params.get("per_class", False))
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
                title=f"metricknn {self.command.name}: {', '.join(dataset.name for dataset in datasets)}",
                data=[summary, *dict.fromkeys(with_flags(note) for dataset in datasets for note in dataset.notes)],
                warnings=warnings,
                settings={flag.opts[-1]: self.params[str(flag.name)] for flag in self.command.params},
            )
        written = [path for path in (json, csv, plot, page) if path and path != "-"]
        if written:
            tell(f"Wrote {', '.join(written)}")


class Command(click.Command):
    """Refuses a repeated flag. Calls its function with the `Run`, and the flags that `Run` does not act on."""

    context_class = Run

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, typed = self.make_parser(ctx).parse_args(list(args))
        for flag in typed:
            if typed.count(flag) > 1 and not flag.multiple:
                names = " or ".join([flag.opts[-1], *flag.secondary_opts])
                ctx.fail(f"{names} is given {typed.count(flag)} times, but counts once; keep one")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        from metricknn.data.readers import read_matrix

        assert isinstance(ctx, Run) and self.callback
        ctx.meta["running"] = ctx  # for `with_flags`, which may be called once this context has ended
        ctx.check_outputs()
        own = ctx.values(*(flag for flag in self.params if flag not in flags.OF_RUN))
        if own.get("matrix"):
            own["matrix"] = read_matrix(own["matrix"])
        self.callback(ctx, **own)


def command(*parameters: click.Parameter) -> Callable[[Callable[..., None]], Command]:
    """Make a function a `Command` with these flags and arguments, which help lists in this order."""
    return click.command(cls=Command, params=list(parameters))


def _tell_read(what: str, dataset: "mk.Dataset") -> None:
    tell(f"Read {what}")
    for note in dataset.notes:
        tell(with_flags(note))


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
