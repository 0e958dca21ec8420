"""``metricknn compare``."""

from itertools import product
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.options import flag
from metricknn.cli.outputs import Outputs, report_options
from metricknn.cli.paths import CheckedCommand
from metricknn.cli.scoring import read_data, scoring


@click.command("compare", cls=CheckedCommand)
@click.argument("paths", metavar="DATA...", nargs=-1, required=True)
@flag("--test", "tests", metavar="FILE", multiple=True, help="The test rows: give it once for each DATA, in order.")
@flag("--encoder", "encoders", metavar="NAME", multiple=True, help=f"{options.ENCODER_HELP} Repeatable.")
@flag("--metric", "metrics", metavar="NAME", multiple=True, default=["euclidean", "cosine"], help="Repeatable.")
@options.norms_option
@options.task_option
@options.k_max_option
@options.cv_option
@options.score_options
@report_options
@options.split_options
@options.engine_options
def command(
    paths: tuple[str, ...],
    tests: tuple[str, ...],
    encoders: tuple[str, ...],
    metrics: tuple[str, ...],
    norms: tuple[str, ...],
    outputs: Outputs,
    data: dict[str, Any],
    engine: dict[str, Any],
    **evaluation: Any,
) -> None:
    """Find which of several embeddings of the same rows classifies best.

    They are several files, or one file of texts or images under each --encoder.
    The files must hold the same rows in the same order, and share one split. Each gets the distance, normalisation
    and K that validate best for it. The best is picked on the training rows, and then tested against each other one.
    """
    names = encoders if len(paths) == 1 else paths
    if len(set(names)) != len(names) or len(names) < 2 or min(len(paths), len(encoders)) > 1:
        raise ValueError("give two files or more, or one file with --encoder twice or more, and each name once")
    if tests and len(tests) != len(paths):
        raise ValueError(f"there are {len(paths)} files but {len(tests)} of --test; give one for each")
    if evaluation["cv"] is None or data["test_size"] == 0:
        raise ValueError("a comparison needs both validation and test rows; leave out --cv none and --test-size 0")
    sources = product(zip(paths, tests or [None] * len(paths), strict=True), encoders or [None])
    datasets = {
        name: read_data(data | {"path": path, "test": test, "encoder": encoder, "task": evaluation["task"]}, engine)
        for name, ((path, test), encoder) in zip(names, sources, strict=True)
    }
    _check_same_rows(datasets)
    results = {}
    for done, (path, dataset) in enumerate(datasets.items()):
        with scoring(dataset, data, engine, evaluation) as shared:
            shared["progress"](f"embeddings: {path}", done, len(names))
            tried = [
                mk.evaluate(metric=metric, norm=norm, copies=place == 0, **shared)
                for place, (metric, norm) in enumerate(product(metrics, norms))
            ]
        results[path] = mk.Summary(tried).best
    outputs.deliver(mk.Ranking(results), *datasets.values())


def _check_same_rows(datasets: dict[str, "mk.Dataset"]) -> None:
    """By their labels, and by their identifiers and groups where both files have them."""
    import numpy as np

    from metricknn.data.labels import as_text

    first_path, *others = datasets
    for path, part in product(others, ("labels", "query_labels", "ids", "query_ids", "groups")):
        ours = getattr(datasets[first_path], part)
        theirs = getattr(datasets[path], part)
        if ours is None or theirs is None or (part.endswith("ids") and ours.dtype.kind != theirs.dtype.kind):
            continue
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        # Files differ in how they store a label: 7, 7.0 or "7".
        if ours.tolist() != theirs.tolist() and list(map(as_text, ours.flat)) != list(map(as_text, theirs.flat)):
            differing = part.replace("query_", "test ")
            raise ValueError(
                f"{path} does not hold the rows of {first_path}: their {differing} differ; "
                "save every embedding with the same rows, in the same order and with the same split"
            )
