"""``metricknn study``."""

from typing import Any

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import argument, flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand


@subcommand(
    "study",
    argument("name", "NAME"),
    flag("--k", int, "The K at which pipelines are compared.", default=10),
    flags.K_MAX,
    flag("--pca", int, "Learn on at most N principal components, to save time.", metavar="N"),
    flag("--recipe", "default|paper", "How losses are trained.", default="default"),
    flag("--epochs", int, "The most passes over the rows for each loss."),
    flags.TIES,
    *flags.CURVES,
    *flags.DATASET,
    *flags.ENGINE,
)
def command(run: Run, name: str, **settings: Any) -> None:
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
    datasets = []
    if name == "dimension":
        run.refuse(run.values(*flags.DATASET).keys() - {"seed"}, "the study dimension draws its own rows")
    else:
        dataset = reading.load(run)
        datasets.append(dataset)
        settings.update(references=dataset.training, queries=dataset.test)
    with run.searching() as engine:
        found = mk.study(name, **settings, **run.values(flags.SEED, *flags.EVALUATION), **engine)
    outputs.deliver(run, found, *datasets)
