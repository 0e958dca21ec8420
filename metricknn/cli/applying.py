"""What the commands that take a model share: a saved model, the rows to apply it to, and CSV for each row."""

import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import chain, islice
from pathlib import Path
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
    from metricknn.data.data import Data


class ModelCommand(CheckedCommand):
    """A command that writes a changed model, which may take the old one's place once it is whole."""

    replaceable = ("model_path",)

    def invoke(self, ctx: click.Context) -> Any:
        """Commands that change one file take turns, so that each starts from what the one before has left."""
        from metricknn.data.files import check_outputs
        from metricknn.data.locks import locked

        model, output = (Path(ctx.params[name]) for name in ("model_path", "output"))
        if model.is_file() and model.resolve() == output.resolve():
            check_outputs([output])
            tell_once = cache(lambda: tell(f"Waiting for another command that is changing {model}"))
            ctx.with_resource(locked(model, tell_once))
        return super().invoke(ctx)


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


def read_mapping(path: str, memory: str | None) -> "tuple[mk.Model | mk.Projection, Data]":
    """Load a model or a projection, and say so. It comes with the model's references, or one row of zeros."""
    import numpy as np

    from metricknn.data.data import Data

    saved = mk.load(path, memory=memory)
    if isinstance(saved, mk.Model):
        tell(f"Read {path}: {saved}")
        return saved, saved.data
    tell(f"Read {path}: a projection from {saved.schema.width:,} features to {saved.dim:,}")
    return saved, Data(np.zeros((1, saved.schema.width)), saved.schema)


def read_model(path: str, memory: str | None) -> "mk.Model":
    """Load it, and say so."""
    model, _ = read_mapping(path, memory)
    if isinstance(model, mk.Projection):
        raise ValueError(f"{path} is a projection, which has no references; give a model, or run metricknn transform")
    return model


def read_rows(
    path: str, like: "Data | None", layout: dict[str, Any], memory: str | None, **labelling: Any
) -> "mk.Dataset":
    """A file's rows, with its columns matched to those of ``like``. It says what was read."""
    from metricknn.data.dataset import read_data
    from metricknn.report.text import counted

    layout = layout | {"other_files": click.get_current_context().meta["sources"]}
    with show_progress() as progress:
        dataset = read_data(path, like=like, memory=memory, progress=progress, **labelling, **layout)
    rows, features = dataset.training.shape
    tell(f"Read {path}: {counted(rows, 'row')}, {counted(features, 'feature')}")
    for note in dataset.notes:
        tell(with_flags(note))
    return dataset


def calibrating_command(model_path: str, *, fresh: bool) -> str:
    """What to type to calibrate the model in place, on fresh rows or on its own references."""
    name = shlex.quote(model_path)
    return f"metricknn calibrate {name}{' FRESH_LABELLED_ROWS' if fresh else ''} -o {name}"


def row_names(data: "Data") -> tuple[str, Iterable[Any]]:
    """The heading of the output's first column, and that column: the identifiers, or else numbers from 0."""
    if data.ids is None:
        return "row", range(len(data))
    return next(filter(None, data.columns.get("ids", ())), "id"), data.ids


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
