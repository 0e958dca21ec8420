"""``metricknn audit``."""

from dataclasses import replace
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.options import flag
from metricknn.cli.outputs import Outputs, page_options
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.progress import show_progress
from metricknn.cli.scoring import read_data
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell


@click.command("audit", cls=CheckedCommand)
@options.space_options
@flag("--k", default=5, help="The K of the test accuracy and of the values.")
@flag("--values", is_flag=True, help="Add each row's k-NN Shapley value, which sorts all rows for every query.")
@flag("-o", "--csv", "--output", "output", type=OUTPUT, metavar="FILE", help="Write each row as CSV, suspects first.")
@page_options
@options.data_options
@options.engine_options
def command(
    space: dict[str, Any],
    k: int,
    values: bool,
    output: str | None,
    outputs: Outputs,
    data: dict[str, Any],
    engine: dict[str, Any],
) -> None:
    """Find wrong labels, near copies, and leaks into the test rows.

    Without labels it finds clusters of copies and outliers, and -o gets the rows to keep.
    Every row is checked: none is held out unless --test-size asks for it. Rows go by their identifiers, or else by
    their numbers from 0. Without DATA it runs on scikit-learn's digits.
    """
    from metricknn.data.labels import NoLabels

    if output == "-":
        raise ValueError("-o needs the name of a file; only --json can go to standard output")
    settings = options.with_matrix(space)
    reading = data | {"split": data["test_size"] is not None, "partly_labelled": True}
    try:
        dataset = read_data(reading, engine)
    except NoLabels as error:
        tell(with_flags(f"Auditing without labels: {error}"))
        options.refuse_given(["k", "values", "test", "test_size", "test_labels", "time_column"], "there are no labels")
        dataset = read_data(reading | {"need_labels": False}, engine)
        dataset = replace(dataset, training=replace(dataset.training, labels=None), test=None)
    if dataset.unlabelled:
        tell(f"The {len(dataset.unlabelled):,} rows without labels are not checked.")
    if dataset.test is None and not values:
        options.refuse_given(["k"], "K counts only for test rows and for --values, but there are neither")
    with show_progress() as progress:
        found = mk.audit(dataset.training, queries=dataset.test, k=k, **settings, **engine, progress=progress)
        if values:
            found.compute_values(progress)
    outputs.deliver(found, dataset)
    if output and dataset.training.labels is None:
        _write_kept(found, data, output)
    elif output:
        mk.report.view("audit").write_rows(found, output)
        tell(f"Wrote {output}: {len(found.suspicion):,} rows, the most suspect first")


def _write_kept(found: "mk.Audit", data: dict[str, Any], output: str) -> None:
    from metricknn.data.csv_output import write_csv
    from metricknn.data.readers.options import FileOptions, ReadOptions
    from metricknn.data.readers.source_rows import source_columns

    layout = ReadOptions(**{name: value for name, value in data.items() if name in FileOptions.__annotations__})
    columns = source_columns(data["path"], found.training, found.keep, layout, output)
    write_csv(output, columns, zip(*columns.values(), strict=True))
    tell(f"Wrote {output}: the {len(found.keep):,} rows to keep")
