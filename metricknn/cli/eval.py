"""``metricknn eval``."""

from itertools import product
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.outputs import Outputs, output_options
from metricknn.cli.paths import CheckedCommand
from metricknn.cli.scoring import read_data, scoring

_OWNERS = {"p": ("minkowski",), "matrix": ("mahalanobis",), "smoothing": ("kl", "itakura-saito")}


@click.command("eval", cls=CheckedCommand)
@options.metric_options
@options.norms_option
@options.pca_option
@options.task_option
@options.validate_option
@options.evaluation_options
@output_options
@options.data_options
@options.engine_options
def command(
    distances: dict[str, Any],
    norms: tuple[str, ...],
    pca: int | None,
    task: str | None,
    validate: str,
    evaluation: dict[str, Any],
    outputs: Outputs,
    data: dict[str, Any],
    engine: dict[str, Any],
) -> None:
    """Score k-NN at every K, for each distance under each normalisation.

    K is chosen on the training rows, and the headline is the test score at that K. In a grid, each pipeline is tested
    against the first, and -o saves the one that validated best. Without DATA it runs on scikit-learn's digits.
    """
    from metricknn.transforms.names import chain_name, parse_chain

    distinct_norms = dict.fromkeys(chain_name(parse_chain(norm)) for norm in norms)
    grid = list(product(_metrics(**options.with_matrix(distances)), distinct_norms))
    outputs.check_k(evaluation["k"], evaluation["cv"])
    if outputs.model and evaluation["k"] is not None and len(grid) > 1:
        raise ValueError("under --k nothing is validated, so -o cannot choose from a grid; give one metric and norm")
    dataset = read_data(data | {"task": task}, engine)
    evaluation |= {"task": task, "validate": validate}
    results = []
    with scoring(dataset, data, engine, evaluation) as shared:
        for done, (metric, norm) in enumerate(grid):
            if len(grid) > 1:
                shared["progress"](f"pipelines: {metric.label}, norm {norm}", done, len(grid))
            results.append(mk.evaluate(metric=metric, norm=norm, pca=pca, copies=done == 0, **shared))
    summary = mk.Summary(results)
    outputs.save_model(summary.best)
    outputs.deliver(summary, dataset)


def _metrics(metrics: tuple[str, ...], **settings: Any) -> list["mk.Metric"]:
    """Each metric with the settings that are its own. A setting that none of them takes goes to all, to be refused."""
    stray = [key for key, owners in _OWNERS.items() if set(owners).isdisjoint(metrics)]
    return [
        mk.Metric.of(name, **{key: value for key, value in settings.items() if name in _OWNERS[key] or key in stray})
        for name in dict.fromkeys(metrics)
    ]
