"""The commands that score k-NN on labelled rows: ``eval``, ``tune``, ``compare`` and ``study``."""

from itertools import product, zip_longest
from typing import Any

import metricknn as mk
from metricknn.cli import flags
from metricknn.cli.flags import argument, flag
from metricknn.cli.run import Run, command

_OWNERS = {"p": {"minkowski"}, "matrix": {"mahalanobis"}, "smoothing": {"kl", "itakura-saito"}}


@command(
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
def eval_command(run: Run, metrics: tuple[str, ...], norms: tuple[str, ...], **settings: Any) -> None:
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
    dataset = run.load()
    results = []
    with run.scoring(dataset, **settings) as shared:
        for done, (metric, norm) in enumerate(grid):
            if len(grid) > 1:
                shared["progress"](f"pipelines: {metric.label}, norm {norm}", done, len(grid))
            results.append(mk.evaluate(metric=metric, norm=norm, copies=done == 0, **shared))
    summary = mk.Summary(results)
    run.save_model(summary.best)
    run.deliver(summary, dataset)


@command(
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
def tune(run: Run, unlabelled: str | None, methods: tuple[str, ...], **settings: Any) -> None:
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
    run.save_model(tuning.winner)
    run.deliver(tuning, dataset)


def _load_with_text(run: Run, **changes: Any) -> "mk.Dataset":
    """The data with any text columns on offer, unless a file of test rows lacks them."""
    try:
        return run.load(categorical=run.params["categorical"] or "auto", **changes)
    except ValueError:
        if run.params["test"] is None:
            raise
    return run.load(**changes)


@command(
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
def compare(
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
    datasets = [run.load(path=path, test=test, encoder=encoder) for (path, test), encoder in sources]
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
    run.deliver(mk.Ranking(results), *datasets)


def _difference(first: "mk.Dataset", second: "mk.Dataset") -> str | None:
    """What shows that two datasets hold other rows: their labels, or identifiers or groups where both have them."""
    from metricknn.data.labels import as_text

    for part in ("labels", "query_labels", "ids", "query_ids", "groups"):
        ours = getattr(first, part)
        theirs = getattr(second, part)
        if ours is None or theirs is None or (part.endswith("ids") and ours.dtype.kind != theirs.dtype.kind):
            continue
        # Files differ in how they store a label: 7, 7.0 or "7".
        if ours.tolist() != theirs.tolist() and list(map(as_text, ours.flat)) != list(map(as_text, theirs.flat)):
            return part.replace("query_", "test ")
    return None


@command(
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
def study(run: Run, name: str, **settings: Any) -> None:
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
        dataset = run.load()
        datasets.append(dataset)
        settings.update(references=dataset.training, queries=dataset.test)
    with run.searching() as engine:
        found = mk.study(name, **settings, **run.values(flags.SEED, *flags.EVALUATION), **engine)
    run.deliver(found, *datasets)
