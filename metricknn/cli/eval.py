"""``metricknn eval``."""

from typing import Any

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand

_OWNERS = {"p": {"minkowski"}, "matrix": {"mahalanobis"}, "smoothing": {"kl", "itakura-saito"}}


@subcommand(
    "eval",
    flag(
        "--metric metrics",
        "NAME",
        "euclidean, sqeuclidean, manhattan, chebyshev, minkowski, cosine, correlation, hellinger, mahalanobis, "
        "kl, itakura-saito, inner-product, hamming, packed-hamming, jaccard, canberra, bray-curtis, jensen-shannon or "
        "haversine. Repeatable.",
        multiple=True,
        default=["euclidean"],
    ),
    *flags.METRIC_SETTINGS,
    flags.NORMS,
    flags.PCA,
    flags.TASK,
    flags.VALIDATE,
    *flags.EVALUATION,
    *flags.OUTPUTS,
    *flags.DATASET,
    *flags.ENGINE,
)
def command(run: Run, metrics: tuple[str, ...], norms: tuple[str, ...], **settings: Any) -> None:
    """Score k-NN at every K, for each distance under each normalisation.

    K is chosen on the training rows, and the headline is the test score at that K. In a grid, each pipeline is tested
    against the first, and -o saves the one that validated best. Without DATA it runs on scikit-learn's digits.
    """
    from metricknn.transforms.names import chain_name, parse_chain

    distances: dict[str, dict[str, Any]] = {name: {} for name in metrics}
    for key, owners in _OWNERS.items():
        value = settings.pop(key)
        for name in owners.intersection(metrics) or metrics:  # a setting that none takes goes to all, to be refused
            distances[name][key] = value
    distinct_norms = dict.fromkeys(chain_name(parse_chain(norm)) for norm in norms)
    grid = [(mk.Metric.of(name, **own), norm) for name, own in distances.items() for norm in distinct_norms]
    if run.params["model"] and run.params["k"] and len(grid) > 1:
        raise ValueError("under --k nothing is validated, so -o cannot choose from a grid; give one metric and norm")
    dataset = reading.load(run)
    results = []
    with run.scoring(dataset, **settings) as shared:
        for done, (metric, norm) in enumerate(grid):
            if len(grid) > 1:
                shared["progress"](f"pipelines: {metric.label}, norm {norm}", done, len(grid))
            results.append(mk.evaluate(metric=metric, norm=norm, copies=done == 0, **shared))
    summary = mk.Summary(results)
    outputs.save_model(run, summary.best)
    outputs.deliver(run, summary, dataset)
