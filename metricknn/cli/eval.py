"""``metricknn eval``."""

from itertools import product
from typing import TYPE_CHECKING, Any

import click

from metricknn.cli import options
from metricknn.cli.outputs import Outputs, output_options, score_options, scored_rows
from metricknn.cli.paths import CheckedCommand

if TYPE_CHECKING:
    from metricknn.search import Metric

_OWNERS = {"p": ("minkowski",), "matrix": ("mahalanobis",), "smoothing": ("kl", "itakura-saito")}


@click.command("eval", cls=CheckedCommand)
@options.metric_options
@click.option(
    "--norm", "norms", metavar="NAME", multiple=True, default=["none"], help=f"{options.NORM_HELP} Repeatable."
)
@options.pca_option
@options.k_option
@options.k_max_option
@options.cv_option
@options.vote_options
@score_options
@output_options
@options.data_options
@options.engine_options
def command(
    data: dict[str, Any],
    engine: dict[str, Any],
    outputs: Outputs,
    metrics: tuple[str, ...],
    norms: tuple[str, ...],
    **settings: Any,
) -> None:
    """Score k-NN at every K, for each distance under each normalisation.

    K is chosen on the training rows, and the headline is the test score at that K. In a grid, each pipeline is tested
    against the first, and -o saves the one that validated best. Without DATA it runs on scikit-learn's digits.
    """
    from metricknn.cli.progress import show_progress
    from metricknn.evaluation import Summary, evaluate
    from metricknn.transforms.normalization import chain_name, parse_chain

    chosen = _metrics(metrics, {name: settings.pop(name) for name in _OWNERS})
    grid = list(product(chosen, dict.fromkeys(chain_name(parse_chain(norm)) for norm in norms)))
    outputs.check_k(settings["k"], settings["cv"])
    if outputs.model and settings["k"] is not None and len(grid) > 1:
        raise ValueError("under --k nothing is validated, so -o cannot choose from a grid; give one metric and norm")
    dataset = options.read_data(data, memory=engine["memory"])
    settings |= scored_rows(dataset) | engine | {"seed": data["seed"]}
    results: list[Any] = []
    with show_progress() as progress:
        for metric, norm in grid:
            if len(grid) > 1:
                progress(f"pipelines: {metric.label}, norm {norm}", len(results), len(grid))
            results.append(evaluate(metric=metric, norm=norm, copies=not results, progress=progress, **settings))
    summary = Summary(results)
    outputs.save_model(summary.best, dataset)
    outputs.deliver(summary, dataset)


def _metrics(names: tuple[str, ...], settings: dict[str, Any]) -> list["Metric"]:
    """Each metric with the settings that are its own. A setting that none of them takes goes to all, to be refused."""
    from metricknn.data.readers import read_matrix
    from metricknn.search import Metric

    if settings["matrix"] is not None:
        settings["matrix"] = read_matrix(settings["matrix"])
    stray = [key for key, owners in _OWNERS.items() if not set(owners) & set(names)]
    return [
        Metric.of(name, **{key: value for key, value in settings.items() if name in _OWNERS[key] or key in stray})
        for name in dict.fromkeys(names)
    ]
