"""What the commands that take a model share: a saved model, the rows to apply it to, and CSV for each row."""

import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

import metricknn as mk
from metricknn.cli.options import flag
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.progress import show_progress
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell
from metricknn.progress import Progress, silent

if TYPE_CHECKING:
    from metricknn.data.readers import FileRows, ReadOptions


class ModelCommand(CheckedCommand):
    """A command that writes a changed model, which may take the old one's place once it is whole."""

    replaceable = ("model_path",)


def _check_model_name(context: click.Context, parameter: click.Parameter, value: str) -> str:
    if value == "-":
        raise click.BadParameter("a model needs the name of a file")
    return value


new_model_option = flag(
    "-o",
    "--output",
    type=OUTPUT,
    metavar="NEW.npz",
    required=True,
    callback=_check_model_name,
    help="The changed model. It may be MODEL itself.",
)
labels_option = flag("--labels", metavar="FILE", help="The rows' labels, where their own file does not hold them.")


def model_arguments(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes ``model_path`` and ``path``."""
    return click.argument("model_path", metavar="MODEL")(click.argument("path", metavar="DATA")(command))


def read_model(path: str, memory: str | None) -> "mk.Model":
    """Load it, and say so."""
    model = mk.load(path, memory=memory)
    tell(f"Read {path}: {model}")
    return model


def read_model_and_rows(
    model_path: str, path: str, layout: dict[str, Any], memory: str | None
) -> tuple["mk.Model", "FileRows"]:
    """Load both, with the file's columns matched to the model's, and say what was read."""
    model = read_model(model_path, memory)
    return model, read_rows(model, path, layout, memory)


def read_rows(model: "mk.Model", path: str, layout: dict[str, Any], memory: str | None) -> "FileRows":
    """A file's rows, with its columns matched to the model's. It says what was read."""
    from metricknn.data.readers import read_table

    return told(path, read_table(path, _options_for(model, layout, memory)))


def read_labelled_rows(
    model: "mk.Model", path: str, labels: str | None, layout: dict[str, Any], memory: str | None
) -> "FileRows":
    """The same with their labels, which are the file's own or those of the file ``labels``."""
    from metricknn.data.dataset import read_labelled

    return told(path, read_labelled(path, labels, _options_for(model, layout, memory)))


def calibrating_command(model_path: str, *, fresh: bool) -> str:
    """What to type to calibrate the model in place, on fresh rows or on its own references."""
    name = shlex.quote(model_path)
    return f"metricknn calibrate {name}{' FRESH_LABELLED_ROWS' if fresh else ''} -o {name}"


def _options_for(model: "mk.Model", layout: dict[str, Any], memory: str | None) -> "ReadOptions":
    from metricknn.data.readers import ReadOptions

    options = ReadOptions(**layout, memory=memory, task=model.task)
    return options.for_queries(model.projection.features, model.feature_names, model.projection.column_types)


def told(path: str, table: "FileRows") -> "FileRows":
    """The table, once it has been said what was read."""
    from metricknn.report.text import counted

    rows, features = table.features.shape
    tell(f"Read {path}: {counted(rows, 'row')}, {counted(features, 'feature')}")
    for note in table.notes:
        tell(with_flags(note))
    return table


def row_names(table: "FileRows", layout: dict[str, Any]) -> tuple[str, Iterable[Any]]:
    """The first column of the output, and its heading: the identifiers, or else numbers from 0."""
    if table.ids is None:
        return "row", range(table.features.shape[0])
    heading = layout["id_column"] or ""
    return heading if heading.strip("-0123456789") else "id", table.ids


def progress_beside(output: str) -> AbstractContextManager[Progress]:
    """A progress display, unless the rows themselves are going to the terminal."""
    return nullcontext(silent) if output == "-" and sys.stdout.isatty() else show_progress()


def deliver_csv(output: str, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write the file; for ``-``, print the lines with any control characters spelled out."""
    from metricknn.data.csv_output import csv_lines, write_csv
    from metricknn.report.text import printable

    if output != "-":
        write_csv(output, header, rows)
        return
    lines = csv_lines(header, rows)
    # Redirected lines are UTF-8, as a file is, so that no label is lost.
    redirected = not sys.stdout.isatty()
    # A search that fails at once should not leave a header behind.
    for line in chain(list(islice(lines, 2)), lines):
        text = printable(line)
        click.echo(text.encode() if redirected else text)
