"""``metricknn eval-pairs``."""

from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.applying import read_mapping, read_rows
from metricknn.cli.constraints import ConstraintFlags
from metricknn.cli.options import flag
from metricknn.cli.outputs import Outputs, page_options
from metricknn.cli.paths import CheckedCommand
from metricknn.cli.progress import show_progress
from metricknn.cli.terminal import tell


@click.command("eval-pairs", cls=CheckedCommand)
@click.argument("path", metavar="DATA")
@flag("--far", type=float, multiple=True, help="A false-accept rate. Repeatable.  [default: powers of ten]")
@flag("--pairs-file", metavar="FILE", help="Score these pairs: two rows a line, and perhaps 1 (alike) or 0.")
@options.labels_option
@flag("--groups", metavar="NAME|FILE", help="A column, array or file of groups. A pair within one is left out.")
@flag("--model", "model_path", metavar="FILE", help="A saved model or projection, under which to measure.")
@options.space_options
@page_options
@options.table_options
@options.layout_options
@options.threads_option
@options.memory_option
def command(
    path: str,
    pairs_file: str | None,
    labels: str | None,
    groups: str | None,
    model_path: str | None,
    space: dict[str, Any],
    outputs: Outputs,
    layout: dict[str, Any],
    categorical: bool,
    missing: str | None,
    **settings: Any,
) -> None:
    """Score verification: the ROC curve, the equal error rate, and TAR at FAR with its threshold.

    Every pair of rows is scored, and is alike if it has one label, unless --pairs-file states the pairs. Of a file
    that is split, it takes the test rows. Intervals count identities.
    """
    memory = settings["memory"]
    like = None
    if model_path:
        options.refuse_given(("categorical", "missing"), "a model has its own way to read a table")
        settings["projection"], like = read_mapping(model_path, memory)
    layout |= {"categorical": categorical, "missing": missing, "by_name": bool(pairs_file)}  # as `learn` reads it
    need_labels = not pairs_file or bool(layout["label_column"])
    dataset = read_rows(path, like, layout, memory, labels=labels, groups=groups, need_labels=need_labels)
    data = dataset.test or dataset.training
    if dataset.test:
        tell(f"{path} is split, so its {len(data):,} test rows are scored.")
    if pairs_file:
        settings |= ConstraintFlags(pairs_file).read(data, layout)
    with show_progress() as progress:
        found = mk.evaluate_pairs(data, **options.with_matrix(space), **settings, progress=progress)
    outputs.deliver(found, dataset)
