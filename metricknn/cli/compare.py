"""``metricknn compare``."""

from itertools import product, zip_longest

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import argument, flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand


@subcommand(
    "compare",
    argument("paths", "DATA...", nargs=-1),
    flag("--test tests", "FILE", "The test rows: give it once for each DATA, in order.", multiple=True),
    flag("--encoder encoders", "NAME", f"{flags.ENCODER.help} Repeatable.", multiple=True),
    flag("--metric metrics", "NAME", "Repeatable.", multiple=True, default=["euclidean", "cosine"]),
    flags.NORMS,
    flags.TASK,
    flags.K_MAX,
    flags.CV,
    *flags.SCORE,
    *flags.CURVES,
    *flags.SPLIT,
    *flags.ENGINE,
)
def command(
    run: Run,
    paths: tuple[str, ...],
    tests: tuple[str, ...],
    encoders: tuple[str, ...],
    metrics: tuple[str, ...],
    norms: tuple[str, ...],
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
    if run.params["cv"] is None or run.params["test_size"] == 0:
        raise ValueError("a comparison needs both validation and test rows; leave out --cv none and --test-size 0")
    sources = product(zip_longest(paths, tests), encoders or [None])
    datasets = [reading.load(run, path=path, test=test, encoder=encoder) for (path, test), encoder in sources]
    for name, dataset in zip(names[1:], datasets[1:], strict=True):
        if part := _difference(datasets[0], dataset):
            raise ValueError(
                f"{name} does not hold the rows of {names[0]}: their {part} differ; "
                "save every embedding with the same rows, in the same order and with the same split"
            )
    results: dict[str, mk.Result] = {}
    for name, dataset in zip(names, datasets, strict=True):
        with run.scoring(dataset) as shared:
            shared["progress"](f"embeddings: {name}", len(results), len(names))
            tried = [
                mk.evaluate(metric=metric, norm=norm, copies=place == 0, **shared)
                for place, (metric, norm) in enumerate(product(metrics, norms))
            ]
        results[name] = mk.Summary(tried).best
    outputs.deliver(run, mk.Ranking(results), *datasets)


def _difference(first: "mk.Dataset", second: "mk.Dataset") -> str | None:
    """What shows that two datasets hold other rows: their labels, or identifiers or groups where both have them."""
    from metricknn.data.labels import as_text

    def names(dataset: "mk.Dataset") -> set[str]:
        return {as_text(name) for ids in (dataset.ids, dataset.query_ids) if ids is not None for name in ids.tolist()}

    for part in ("labels", "query_labels", "ids", "query_ids", "groups"):
        ours = getattr(first, part)
        theirs = getattr(second, part)
        if ours is None or theirs is None:
            continue
        if part.endswith("ids") and ours.dtype.kind != theirs.dtype.kind and names(first) != names(second):
            continue  # one file numbers the rows, and the other names them
        # Files differ in how they store a label: 7, 7.0 or "7".
        if ours.tolist() != theirs.tolist() and list(map(as_text, ours.flat)) != list(map(as_text, theirs.flat)):
            return part.replace("query_", "test ")
    return None
