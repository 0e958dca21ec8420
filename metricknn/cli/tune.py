"""``metricknn tune``."""

from contextlib import suppress
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.options import flag
from metricknn.cli.outputs import Outputs, output_options
from metricknn.cli.paths import CheckedCommand
from metricknn.cli.scoring import read_data, scoring


@click.command("tune", cls=CheckedCommand)
@flag("--unlabelled", metavar="FILE", help="Rows without labels, over which the labels may spread.")
@flag("--time-limit", type=float, metavar="SECONDS", help="Stop searching in time to end by then.")
@flag("--metric", "metrics", metavar="NAME", multiple=True, help="Try these distances only. Repeatable.")
@flag("--norm", "norms", metavar="NAME", multiple=True, help="Try these normalisations only. Repeatable.")
@flag(
    "--method",
    "methods",
    metavar="NAME",
    multiple=True,
    help="Try these learners only; or network, or none. Repeatable.",
)
@flag("--cv", metavar="N", default=5, help="The number of folds.")
@options.k_max_option
@options.ties_option
@options.class_weight_option
@options.task_option
@options.validate_option
@flag("--probe/--no-probe", default=True, help="Fit a linear probe for reference.")
@options.score_options
@output_options
@options.data_options
@options.engine_options
def command(
    data: dict[str, Any], engine: dict[str, Any], outputs: Outputs, methods: tuple[str, ...], **settings: Any
) -> None:
    """Find the best normalisation, distance, learner, vote and K.

    Every choice is made on the training rows. The winner then meets Euclidean k-NN on the test rows.
    Rows with an empty class count as --unlabelled; with any, none is held out unless --test-size asks for it.
    Ctrl-C gives the best so far. Without DATA it runs on scikit-learn's digits.
    """
    reading = {"task": settings["task"], "missing": data["missing"] or "auto", "partly_labelled": True}
    dataset = _read_with_text(data | reading | {"unlabelled": settings.pop("unlabelled")}, engine)
    if methods:
        settings["methods"] = [method for method in methods if method != "none"]
    with scoring(dataset, data, engine, settings) as shared:
        tuning = mk.tune(**shared, unlabelled=dataset.unlabelled)
    outputs.save_model(tuning.winner)
    outputs.deliver(tuning, dataset, ids=tuning.winner.training.ids)


def _read_with_text(data: dict[str, Any], engine: dict[str, Any]) -> "mk.Dataset":
    """The data with any text columns on offer, unless a file of test rows lacks them."""
    offering = data | {"categorical": data["categorical"] or "auto"}
    if data["test"] is None:
        return read_data(offering, engine)
    with suppress(ValueError):
        return read_data(offering, engine)
    return read_data(data, engine)
