"""``metricknn tune``."""

from typing import Any

import click

from metricknn.cli import options
from metricknn.cli.outputs import Outputs, output_options, score_options, scored_rows
from metricknn.cli.paths import CheckedCommand


@click.command("tune", cls=CheckedCommand)
@click.option("--time-limit", type=float, metavar="SECONDS", help="Stop searching in time to end by then.")
@click.option("--metric", "metrics", metavar="NAME", multiple=True, help="Try these distances only. Repeatable.")
@click.option("--norm", "norms", metavar="NAME", multiple=True, help="Try these normalisations only. Repeatable.")
@click.option(
    "--method", "methods", metavar="NAME", multiple=True, help="Try these learners only, or none. Repeatable."
)
@click.option("--cv", metavar="N", default=5, show_default=True, help="The number of folds.")
@options.k_max_option
@options.ties_option
@click.option("--probe/--no-probe", default=True, show_default=True, help="Fit a linear probe for reference.")
@score_options
@output_options
@options.data_options
@options.engine_options
def command(
    data: dict[str, Any], engine: dict[str, Any], outputs: Outputs, methods: tuple[str, ...], **settings: Any
) -> None:
    """Find the best normalisation, distance, learner, vote and K.

    Every choice is made on the training rows. The winner then meets plain Euclidean k-NN on the test rows.
    Ctrl-C gives the best so far. Without DATA it runs on scikit-learn's digits.
    """
    from metricknn.cli.progress import show_progress
    from metricknn.tuning import tune

    dataset = options.read_data(data, memory=engine["memory"])
    if methods:
        settings["methods"] = [method for method in methods if method != "none"]
    with show_progress() as progress:
        tuning = tune(**scored_rows(dataset), seed=data["seed"], progress=progress, **settings, **engine)
    outputs.save_model(tuning.winner, dataset)
    outputs.deliver(tuning, dataset)
