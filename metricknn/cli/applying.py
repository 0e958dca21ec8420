"""What `predict` and `transform` share: a saved model, the rows to apply it to, and CSV for each row."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

import metricknn as mk
from metricknn.cli.progress import show_progress
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell
from metricknn.progress import Progress, silent

if TYPE_CHECKING:
    from metricknn.data.readers import FileRows


def model_arguments(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes ``model_path`` and ``path``."""
    return click.argument("model_path", metavar="MODEL")(click.argument("path", metavar="DATA")(command))


def read_model_and_rows(
    model_path: str, path: str, layout: dict[str, Any], memory: str | None
) -> tuple["mk.Model", "FileRows"]:
    """Load both, with the file's columns matched to the model's, and say what was read."""
    from metricknn.data.readers import ReadOptions, read_table

    model = mk.load(model_path, memory=memory)
    table = read_table(
        path, ReadOptions(**layout, memory=memory).for_queries(model.projection.features, model.feature_names)
    )
    rows, features = table.features.shape
    tell(f"Read {model_path}: {model}")
    tell(f"Read {path}: {rows:,} rows, {features:,} features")
    for note in table.notes:
        tell(with_flags(note))
    return model, table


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
    for line in chain([next(lines), next(lines)], lines):
        text = printable(line)
        click.echo(text.encode() if redirected else text)
