"""``metricknn audit``."""

from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.options import flag
from metricknn.cli.outputs import Outputs, page_options
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.scoring import read_data, scoring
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

    Every row is checked: none is held out unless --test-size asks for it. Rows go by their identifiers, or else by
    their numbers from 0. Without DATA it runs on scikit-learn's digits.
    """
    if output == "-":
        raise ValueError("-o needs the name of a file; only --json can go to standard output")
    settings = options.with_matrix(space)
    dataset = read_data(data | {"split": data["test_size"] is not None}, engine)
    if dataset.test is None and not values:
        options.refuse_given(["k"], "K counts only for test rows and for --values, but there are neither")
    with scoring(dataset, data, engine) as shared:
        del shared["seed"]
        found = mk.audit(k=k, **settings, **shared)
        if values:
            found.compute_values(shared["progress"])
    outputs.deliver(found, dataset)
    if output:
        mk.report.view("audit").write_rows(found, output)
        tell(f"Wrote {output}: {len(found.suspicion):,} rows, the most suspect first")
