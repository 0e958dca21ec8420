"""The flags that several commands share, as decorators. The library checks their values."""

from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from metricknn.cli.terminal import tell

if TYPE_CHECKING:
    from metricknn.data.dataset import Dataset

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_option = partial(click.option, show_default=True)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _gathered(keyword: str, *decorators: Decorator) -> Decorator:
    """The flags as one dictionary, which the command receives as ``keyword``."""
    names = [parameter.name for parameter in click.command()(_together(*decorators)(lambda: None)).params]

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def gather(**values: Any) -> Any:
            gathered = {name: values.pop(name) for name in names if name}
            return function(**values, **{keyword: gathered})

        return _together(*decorators)(gather)

    return decorate


_layout_flags = (
    _option("--label-column", metavar="NAME", help="The column or array of labels; a number counts columns from 1."),
    _option("--id-column", metavar="NAME", help="The column or array of identifiers, which is not a feature."),
    _option("--features", metavar="NAME", help="The array or list column of features, where a file has several."),
    _option("--drop-column", "drop", metavar="NAME", multiple=True, help="Leave a column out. Repeatable."),
    _option("--keep-column", "keep", metavar="NAME", multiple=True, help="A feature that looks like an identifier."),
    _option("--samples", metavar="rows|columns", help="Which way the samples of an array lie."),
    _option("--header/--no-header", default=None, help="Whether a text file's first row holds names."),
    _option("--decimal", metavar=".|,", help="The decimal mark of a text file."),
    _option("--encoding", metavar="NAME", default="utf-8", help="The encoding of a text file."),
)

layout_options = _gathered("layout", *_layout_flags)
"""Passes ``layout``: the fields of `Layout`."""

data_options = _gathered(
    "data",
    click.argument("path", metavar="[DATA]", required=False),
    _option("--labels", metavar="FILE", help="The labels, where DATA does not hold them."),
    _option("--test", metavar="FILE", help="The test rows, where DATA does not hold them."),
    _option("--test-labels", metavar="FILE", help="The labels of --test, where it does not hold them."),
    _option("--test-size", type=float, help="The share of each class to test on; 0 for none.  [default: 0.4]"),
    _option("--groups", metavar="NAME|FILE", help="A column, array or file of groups that no split may divide."),
    _option("--seed", default=0, help="Seeds every split, fold and batch."),
    *_layout_flags,
)
"""Passes ``data``, for `read_data`. The seed is ``data["seed"]``."""

memory_option = _option(
    "--memory", metavar="SIZE", help="A bound on working memory, such as 1GB; .npy and HDF5 stream."
)
engine_options = _gathered(
    "engine",
    _option("--backend", metavar="auto|cpu|cuda", default="auto", help="The device that searches."),
    _option("--exact-ranks", default=64, help="How many neighbours are decided in float64."),
    _option("--threads", type=int, help="CPU threads.  [default: all cores]"),
    _option("--precision", metavar="auto|float32|integer", default="auto", help="How candidates are proposed."),
    memory_option,
    _option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to spread the work over."),
)
"""Passes ``engine``: the fields of `Engine`."""

ties_option = _option("--ties", metavar="first|lowest", default="first", help="Which of the tied classes wins.")
vote_options = _together(
    _option("--vote", metavar="uniform|distance|softmax", default="uniform", help="How neighbours are weighted."),
    _option("--temperature", default=0.07, help="The temperature of the softmax vote."),
    ties_option,
)


def _parse_cv(context: click.Context, _: click.Parameter, value: str) -> str | int | None:
    if value.lower() not in ("loo", "none") and not value.isdecimal():
        raise click.BadParameter(f"choose loo, none or a number of folds, not {value!r}")
    return int(value) if value.isdecimal() else {"loo": "loo", "none": None}[value.lower()]


metric_options = _together(
    _option(
        "--metric",
        "metrics",
        metavar="NAME",
        multiple=True,
        default=["euclidean"],
        help="euclidean, sqeuclidean, manhattan, chebyshev, minkowski, cosine, correlation, hellinger, mahalanobis, "
        "kl or itakura-saito. Repeatable.",
    ),
    _option("--p", type=float, help="The power of minkowski."),
    _option("--matrix", metavar="FILE", help="The matrix M of mahalanobis.  [default: the inverse covariance]"),
    _option("--smoothing", type=float, help="Added to both rows under kl and itakura-saito, in mean training values."),
)
"""Passes ``metrics`` (a tuple), ``p``, ``matrix`` (a path, for `read_matrix`) and ``smoothing``."""

NORM_HELP = "none, l1, l2, lP, max, center, zscore, or a chain such as l2+center."
pca_option = _option("--pca", type=int, metavar="N", help="Keep the N leading principal components.")
k_option = _option("--k", type=int, help="Use this K, not the one that validates best.")
k_max_option = _option("--k-max", type=int, help="Score every K up to this.  [default: 100, or fewer on a small set]")
cv_option = _option("--cv", metavar="loo|N|none", default="loo", callback=_parse_cv, help="How K is chosen.")


def read_data(data: dict[str, Any], *, memory: str | None = None) -> "Dataset":
    """Load what `data_options` gathered, and say on standard error what was read."""
    from metricknn.data.dataset import load_dataset

    dataset = load_dataset(**data, memory=memory)
    for line in (f"Read {dataset.summary}", *dataset.notes):
        tell(line)
    return dataset
