"""``metricknn tune``."""

from typing import Any

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand


@subcommand(
    "tune",
    flag("--unlabelled", "FILE", "Rows without labels, over which the labels may spread."),
    flag("--time-limit", float, "Stop searching in time to end by then.", metavar="SECONDS"),
    flag("--metric metrics", "NAME", "Try these distances only. Repeatable.", multiple=True),
    flag("--norm norms", "NAME", "Try these normalisations only. Repeatable.", multiple=True),
    flag("--method methods", "NAME", "Try these learners only; or network, or none. Repeatable.", multiple=True),
    flag("--cv", "N", "The number of folds.", default=5),
    flags.K_MAX,
    flags.TIES,
    flags.CLASS_WEIGHT,
    flags.TASK,
    flags.VALIDATE,
    flag("--probe/--no-probe", bool, "Fit a linear probe for reference.", default=True),
    *flags.SCORE,
    *flags.OUTPUTS,
    *flags.DATASET,
    *flags.ENGINE,
)
def command(run: Run, unlabelled: str | None, methods: tuple[str, ...], **settings: Any) -> None:
    """Find the best normalisation, distance, learner, vote and K.

    Every choice is made on the training rows. The winner then meets Euclidean k-NN on the test rows.
    Rows with an empty class count as --unlabelled; with any, none is held out unless --test-size asks for it.
    Ctrl-C gives the best so far. Without DATA it runs on scikit-learn's digits.
    """
    dataset = _load_with_text(run, missing=run.params["missing"] or "auto", unlabelled=unlabelled, partly_labelled=True)
    if methods:
        settings["methods"] = [method for method in methods if method != "none"]
    with run.scoring(dataset, **settings) as shared:
        tuning = mk.tune(**shared, unlabelled=dataset.unlabelled)
    outputs.save_model(run, tuning.winner)
    outputs.deliver(run, tuning, dataset)


def _load_with_text(run: Run, **changes: Any) -> "mk.Dataset":
    """The data with any text columns on offer, unless a file of test rows or of unlabelled rows lacks them."""
    try:
        return reading.load(run, categorical=run.params["categorical"] or "auto", **changes)
    except ValueError:
        if run.params["categorical"] or not (run.params["test"] or run.params["unlabelled"]):
            raise
    return reading.load(run, **changes)
