"""The flags that several commands share, as decorators. The library checks their values."""

from collections.abc import Callable, Container
from functools import partial, wraps
from typing import Any

import click
from click.core import ParameterSource

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
flag = partial(click.option, show_default=True)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _names(*decorators: Decorator) -> list[str]:
    blank = click.command()(_together(*decorators)(lambda: None))
    return [str(parameter.name) for parameter in blank.params]


def gathered(keyword: str, *decorators: Decorator, into: Callable[..., Any] = dict) -> Decorator:
    """The flags as one dictionary or record, which the command receives as ``keyword``."""
    names = _names(*decorators)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def gather(**values: Any) -> Any:
            values[keyword] = into(**{name: values.pop(name) for name in names})
            return function(**values)

        return _together(*decorators)(gather)

    return decorate


def refuse_given(names: Container[str], cause: str) -> None:
    """Refuse any of the running command's flags with these names that was typed, since ``cause`` leaves it unused."""
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(str(option.name)) is not ParameterSource.DEFAULT:
            name = option.opts[-1] if isinstance(option, click.Option) else str(option.metavar).strip("[]")
            raise ValueError(f"{cause}; leave out {name}")


_LAYOUT_FLAGS = (
    flag(
        "--label-column",
        metavar="NAME",
        multiple=True,
        callback=lambda context, parameter, names: names if len(names) > 1 else next(iter(names), None),
        help="The column or array of labels; a number counts columns from 1. Repeatable for several outputs.",
    ),
    flag("--id-column", metavar="NAME", help="The column or array of identifiers, which is not a feature."),
    flag("--text-column", metavar="NAME", multiple=True, help="The column of texts, or of images' paths. Repeatable."),
    flag("--features", metavar="NAME", help="The array or list column of features, where a file has several."),
    flag("--drop-column", "drop", metavar="NAME", multiple=True, help="Leave a column out. Repeatable."),
    flag("--keep-column", "keep", metavar="NAME", multiple=True, help="A feature that looks like an identifier."),
    flag("--samples", metavar="rows|columns", help="Which way the samples of an array lie."),
    flag("--header/--no-header", default=None, help="Whether a text file's first row holds names."),
    flag("--decimal", metavar=".|,", help="The decimal mark of a text file."),
    flag("--encoding", metavar="NAME", default="utf-8", help="The encoding of a text file."),
)

ENCODER_HELP = "What embeds texts or images: a model on the Hugging Face hub or in a folder, or ngrams."
_ENCODER_FLAG = flag("--encoder", metavar="NAME", help=ENCODER_HELP)

layout_options = gathered("layout", _ENCODER_FLAG, *_LAYOUT_FLAGS)
"""Passes ``layout``: the fields of `ReadOptions`."""
LAYOUT_NAMES = _names(_ENCODER_FLAG, *_LAYOUT_FLAGS)

table_options = _together(
    flag("--categorical", is_flag=True, help="Give each category of the text columns a column of 0 and 1."),
    flag("--missing", metavar="median", help="Fill gaps, such as empty cells, ? and NA, from the training rows."),
)

labels_option = flag("--labels", metavar="FILE", help="The labels, where DATA does not hold them.")
groups_option = flag(
    "--groups", metavar="NAME|FILE", help="A column, array or file of groups that no split may divide."
)
relevant_option = flag(
    "--relevant", metavar="FILE", help="Judgements, as TREC or BEIR has them: a query, a reference and a grade a line."
)
time_option = flag(
    "--time-column", metavar="NAME", help="Split and fold in time order: earlier rows teach, later rows judge."
)
_SPLIT_FLAGS = (
    labels_option,
    flag("--test-labels", metavar="FILE", help="The labels of --test, where it does not hold them."),
    flag("--test-size", type=float, help="The share of each class to test on; 0 for none.  [default: 0.4]"),
    groups_option,
    time_option,
    table_options,
    flag("--seed", default=0, help="Seeds every split, fold and batch."),
    *_LAYOUT_FLAGS,
)
data_options = gathered(
    "data",
    click.argument("path", metavar="[DATA]", required=False),
    flag("--test", metavar="FILE", help="The test rows, where DATA does not hold them."),
    _ENCODER_FLAG,
    *_SPLIT_FLAGS,
)
"""Passes ``data``, for `read_data`. The seed is ``data["seed"]``."""

split_options = gathered("data", *_SPLIT_FLAGS)
"""Passes ``data`` without ``path``, ``test`` and ``encoder``, for a command that reads several files."""

memory_option = flag("--memory", metavar="SIZE", help="A bound on working memory, such as 1GB; .npy and HDF5 stream.")
threads_option = flag("--threads", type=int, help="CPU threads.  [default: all cores]")
engine_options = gathered(
    "engine",
    flag("--backend", metavar="auto|cpu|cuda", default="auto", help="The device that searches."),
    flag("--exact-ranks", type=int, help="Decide only so many neighbours in float64, for speed.  [default: all]"),
    threads_option,
    flag("--precision", metavar="auto|float32|integer", default="auto", help="How candidates are proposed."),
    memory_option,
    flag("--scheduler", metavar="ADDRESS", help="A Dask scheduler to spread the work over."),
)
"""Passes ``engine``: the fields of `Engine`."""

ties_option = flag("--ties", metavar="first|lowest", default="first", help="Which of the tied classes wins.")


def _parse_cv(context: click.Context, _: click.Parameter, value: str) -> str | int | None:
    if value.isdecimal():
        return int(value)
    if value.lower() not in ("loo", "none"):
        raise click.BadParameter(f"choose loo, none or a number of folds, not {value!r}")
    return "loo" if value.lower() == "loo" else None


_METRIC_SETTINGS = (
    flag("--p", type=float, help="The power of minkowski."),
    flag("--matrix", metavar="FILE", help="The matrix M of mahalanobis.  [default: the inverse covariance]"),
    flag("--smoothing", type=float, help="Added to both rows under kl and itakura-saito, in mean training values."),
)
metric_options = gathered(
    "distances",
    flag(
        "--metric",
        "metrics",
        metavar="NAME",
        multiple=True,
        default=["euclidean"],
        help="euclidean, sqeuclidean, manhattan, chebyshev, minkowski, cosine, correlation, hellinger, mahalanobis, "
        "kl, itakura-saito, inner-product, hamming, packed-hamming, jaccard, canberra, bray-curtis, jensen-shannon or "
        "haversine. Repeatable.",
    ),
    *_METRIC_SETTINGS,
)
"""Passes ``distances``: ``metrics`` (a tuple), ``p``, ``matrix`` (a path, for `with_matrix`) and ``smoothing``."""

NORM_HELP = "none, l1, l2, lP, max, center, zscore, sqrt, svdN, or a chain such as l2+center."
norms_option = flag("--norm", "norms", metavar="NAME", multiple=True, default=["none"], help=f"{NORM_HELP} Repeatable.")
pca_option = flag("--pca", type=int, metavar="N", help="Keep the N leading principal components.")
space_options = gathered(
    "space",
    flag("--metric", metavar="NAME", default="euclidean", help="The distance: any that `eval` takes."),
    *_METRIC_SETTINGS,
    flag("--norm", metavar="NAME", default="none", help=NORM_HELP),
    pca_option,
)
"""Passes ``space``: one distance and normalisation, for `with_matrix`."""


def with_matrix(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as keywords: with the matrix that --matrix names in place of its file."""
    from metricknn.data.readers import read_matrix

    path = settings["matrix"]
    return settings if path is None else settings | {"matrix": read_matrix(path)}


k_max_option = flag("--k-max", type=int, help="Score every K up to this.  [default: 100, or fewer on a small set]")
cv_option = flag("--cv", metavar="loo|N|none", default="loo", callback=_parse_cv, help="How K is chosen.")
_SCORE_HELP = (
    "What is optimised: accuracy, balanced-accuracy, macro-f1, roc-auc or log-loss; for retrieval, map, mrr, "
    "map-at-r, r-precision, or hit-, recall- or ndcg-at-K with K 1, 5, 10 or 100; for "
    "verification, eer, tar-at-0.01, tar-at-0.001, pair-auc, pair-log-auc or pair-ap. For numbers, r2, "
    "rmse or mae; "
    "for several labels, accuracy, micro-f1, macro-f1, label-accuracy or roc-auc."
)
task_option = flag("--task", metavar="regression|multilabel", help="Predict numbers, or several labels a row.")
validate_option = flag(
    "--validate", metavar="rows|classes", default="rows", help="With classes, judge by classes unseen in training."
)
class_weight_option = flag(
    "--class-weight", metavar="balanced", help="Divide each class's votes by its number of training rows."
)
score_options = _together(
    flag("--score", metavar="NAME", default="accuracy", help=_SCORE_HELP),
    flag("--retrieval", is_flag=True, help="Add precision@1, R-precision and MAP@R."),
)
evaluation_options = gathered(
    "evaluation",
    flag("--k", type=int, help="Use this K, not the one that validates best."),
    k_max_option,
    cv_option,
    flag("--vote", metavar="NAME", help="uniform, distance, softmax or ridge.  [default: uniform]"),
    flag("--temperature", type=float, help="That of softmax, which it implies, or of ridge.  [default: 0.07]"),
    ties_option,
    class_weight_option,
    score_options,
)
"""Passes ``evaluation``: the keywords of `evaluate` that choose K, the vote and the score."""
