"""``metricknn study``."""

from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.options import flag
from metricknn.cli.outputs import Outputs, report_options
from metricknn.cli.paths import CheckedCommand
from metricknn.cli.progress import show_progress
from metricknn.cli.scoring import read_data, scoring


@click.command("study", cls=CheckedCommand)
@click.argument("name")
@flag("--k", default=10, help="The K at which pipelines are compared.")
@options.k_max_option
@flag("--pca", type=int, metavar="N", help="Learn on at most N principal components, to save time.")
@flag("--recipe", metavar="default|paper", default="default", help="How losses are trained.")
@flag("--epochs", type=int, help="The most passes over the rows for each loss.")
@options.ties_option
@report_options
@options.data_options
@options.engine_options
def command(name: str, data: dict[str, Any], engine: dict[str, Any], outputs: Outputs, **settings: Any) -> None:
    """Rerun an experiment of the papers, and test their findings on your data.

    \b
    NAME is one of:
      distances      Manhattan, Euclidean, Chebyshev and cosine by K, raw and z-scored
      normalization  whether Lp normalisation helps the Lp distance most
      dimension      on synthetic clusters, at which width L2 normalisation helps
      divergences    KL and Itakura-Saito by smoothing constant
      learners       every learner, with accuracy, features, time and maps
      lmnn           LMNN's k and mu, against K
      semihard       full against lite, raw against unit rows, margin 0
      all            all of these in one report

    Without DATA it runs on scikit-learn's digits.
    """
    from metricknn.data.validation import check_choice
    from metricknn.studies import STUDIES

    check_choice("study", name, [*STUDIES, "all"])
    if name == "dimension":
        options.refuse_given(data.keys() - {"seed"}, "the study dimension draws its own rows")
        with show_progress() as progress:
            found = mk.study(name, seed=data["seed"], progress=progress, **settings, **engine)
        outputs.deliver(found)
        return
    dataset = read_data(data, engine)
    with scoring(dataset, data, engine) as shared:
        found = mk.study(name, **settings, **shared)
    outputs.deliver(found, dataset)
