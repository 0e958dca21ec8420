"""The flags and arguments that several commands share. The library checks their values."""

from typing import Any

import click


def flag(names: str, takes: str | type, help: str, **settings: Any) -> click.Option:
    """An option with these names. It ``takes`` a value of that type, or text that help shows as that placeholder."""
    settings["metavar" if isinstance(takes, str) else "type"] = takes
    if takes is bool:
        settings["is_flag"] = True
    return click.Option(names.split(), help=help, **settings)


def argument(name: str, shown: str, nargs: int = 1) -> click.Argument:
    """An argument, which is optional if usage shows it in brackets."""
    return click.Argument([name], metavar=shown, required="[" not in shown, nargs=nargs)


def output_flag(names: str, shown: str, help: str, **settings: Any) -> click.Option:
    """An option that names a file to write. Its path is checked before any work starts."""
    return flag(names, shown, help, type=WRITTEN, **settings)


def _parse_cv(context: click.Context, parameter: click.Parameter, value: str) -> str | int | None:
    if value.isdecimal():
        return int(value)
    if value.lower() not in ("loo", "none"):
        raise click.BadParameter(f"choose loo, none or a number of folds, not {value!r}")
    return "loo" if value.lower() == "loo" else None


WRITTEN = click.Path(readable=False, allow_dash=True)

# How a file is read.

ENCODER = flag(
    "--encoder", "NAME", "What embeds texts or images: a model on the Hugging Face hub or in a folder, or ngrams."
)
_COLUMNS = (
    flag(
        "--label-column",
        "NAME",
        "The column or array of labels; a number counts columns from 1. Repeatable for several outputs.",
        multiple=True,
    ),
    flag("--id-column", "NAME", "The column or array of identifiers, which is not a feature."),
    flag("--text-column", "NAME", "The column of texts, or of images' paths. Repeatable.", multiple=True),
    flag("--features", "NAME", "The array or list column of features, where a file has several."),
    flag("--drop-column drop", "NAME", "Leave a column out. Repeatable.", multiple=True),
    flag("--keep-column keep", "NAME", "A feature that looks like an identifier.", multiple=True),
    flag("--samples", "rows|columns", "Which way the samples of an array lie."),
    flag("--header/--no-header", bool, "Whether a text file's first row holds names.", default=None),
    flag("--decimal", ".|,", "The decimal mark of a text file."),
    flag("--encoding", "NAME", "The encoding of a text file.", default="utf-8"),
)
LAYOUT = (ENCODER, *_COLUMNS)
TABLE = (
    flag("--categorical", bool, "Give each category of the text columns a column of 0 and 1."),
    flag("--missing", "median", "Fill gaps, such as empty cells, ? and NA, from the training rows."),
)

# Labelled rows, and their split.

LABELS = flag("--labels", "FILE", "The labels, where DATA does not hold them.")
GROUPS = flag("--groups", "NAME|FILE", "A column, array or file of groups that no split may divide.")
TIME = flag("--time-column", "NAME", "Split and fold in time order: earlier rows teach, later rows judge.")
TASK = flag("--task", "regression|multilabel", "Predict numbers, or several labels a row.")
SEED = flag("--seed", int, "Seeds every split, fold and batch.", default=0)
SPLIT = (
    LABELS,
    flag("--test-labels", "FILE", "The labels of --test, where it does not hold them."),
    flag("--test-size", float, "The share of each class to test on; 0 for none.  [default: 0.4]"),
    GROUPS,
    TIME,
    *TABLE,
    SEED,
    *_COLUMNS,
)
DATASET = (
    argument("path", "[DATA]"),
    flag("--test", "FILE", "The test rows, where DATA does not hold them."),
    ENCODER,
    *SPLIT,
)

# The fields of `Engine`.

THREADS = flag("--threads", int, "CPU threads.  [default: all cores]")
MEMORY = flag("--memory", "SIZE", "A bound on working memory, such as 1GB; .npy and HDF5 stream.")
ENGINE = (
    flag("--backend", "auto|cpu|cuda", "The device that searches.", default="auto"),
    flag("--exact-ranks", int, "Decide only so many neighbours in float64, for speed.  [default: all]"),
    THREADS,
    flag("--precision", "auto|float32|integer", "How candidates are proposed.", default="auto"),
    MEMORY,
    flag("--scheduler", "ADDRESS", "A Dask scheduler to spread the work over."),
)

# The keywords of `evaluate` that choose K, the vote and the score.

K_MAX = flag("--k-max", int, "Score every K up to this.  [default: 100, or fewer on a small set]")
CV = flag("--cv", "loo|N|none", "How K is chosen.", default="loo", callback=_parse_cv)
TIES = flag("--ties", "first|lowest", "Which of the tied classes wins.", default="first")
CLASS_WEIGHT = flag("--class-weight", "balanced", "Divide each class's votes by its number of training rows.")
SCORE = (
    flag(
        "--score",
        "NAME",
        "What is optimised: accuracy, balanced-accuracy, macro-f1, roc-auc or log-loss; for retrieval, map, mrr, "
        "map-at-r, r-precision, or hit-, recall- or ndcg-at-K with K 1, 5, 10 or 100; for verification, eer, "
        "tar-at-0.01, tar-at-0.001, pair-auc, pair-log-auc or pair-ap. For numbers, r2, rmse or mae; for several "
        "labels, accuracy, micro-f1, macro-f1, label-accuracy or roc-auc.",
        default="accuracy",
    ),
    flag("--retrieval", bool, "Add precision@1, R-precision and MAP@R."),
)
EVALUATION = (
    flag("--k", int, "Use this K, not the one that validates best."),
    K_MAX,
    CV,
    flag("--vote", "NAME", "uniform, distance, softmax or ridge.  [default: uniform]"),
    flag("--temperature", float, "That of softmax, which it implies, or of ridge.  [default: 0.07]"),
    TIES,
    CLASS_WEIGHT,
    *SCORE,
)

# Where findings go: those of any command, those with a score at each K, and those that end with one pipeline.

PAGE = (
    flag("-v --verbose", bool, "Print every table whole, with the other scores, times and device."),
    output_flag("--json", "FILE", "Write the results as JSON; - for standard output, alone."),
    output_flag("--plot", "FILE", "Draw the charts, as .png, .svg or .pdf."),
    output_flag("--report", "FILE", "Write one offline HTML page with the verdict, tables and charts."),
)
CURVES = (output_flag("--csv", "FILE.csv", "Write each pipeline's accuracy at each K."), *PAGE)
OUTPUTS = (
    output_flag("-o --output model", "MODEL.npz", "Save the pipeline for `predict`."),
    flag("--keep-items", bool, "Put the texts, or the images' names and thumbnails, in that model."),
    flag("--per-class", bool, "Print each class's scores too."),
    *CURVES,
)

OF_RUN = {*DATASET, TASK, *ENGINE, *EVALUATION, *OUTPUTS}
"""`Run`, `reading` and `outputs` act on the flags above. Those below go to the command's function, as its own do."""

DATA = argument("path", "DATA")
MODEL = argument("model_path", "MODEL")
QUERIES = argument("queries_path", "[QUERIES]")
CSV = output_flag("-o --output", "FILE.csv", "[default: standard output]", default="-", show_default=False)
NEW_MODEL = output_flag("-o --output", "NEW.npz", "The changed model. It may be MODEL itself.", required=True)
ROW_LABELS = flag("--labels", "FILE", "The rows' labels, where their own file does not hold them.")
RELEVANT = flag("--relevant", "FILE", "Judgements, as TREC or BEIR has them: a query, a reference and a grade a line.")
VALIDATE = flag("--validate", "rows|classes", "With classes, judge by classes unseen in training.", default="rows")

NORM_HELP = "none, l1, l2, lP, max, center, zscore, sqrt, svdN, or a chain such as l2+center."
NORMS = flag("--norm norms", "NAME", f"{NORM_HELP} Repeatable.", multiple=True, default=["none"])
PCA = flag("--pca", int, "Keep the N leading principal components.", metavar="N")
METRIC_SETTINGS = (
    flag("--p", float, "The power of minkowski."),
    flag("--matrix", "FILE", "The matrix M of mahalanobis.  [default: the inverse covariance]"),
    flag("--smoothing", float, "Added to both rows under kl and itakura-saito, in mean training values."),
)
SPACE = (
    flag("--metric", "NAME", "The distance: any that `eval` takes.", default="euclidean"),
    *METRIC_SETTINGS,
    flag("--norm", "NAME", NORM_HELP, default="none"),
    PCA,
)
MEASURING = (
    flag("--model model_path", "FILE", "A saved model or projection, under which to measure."),
    *SPACE,
    *PAGE,
    *TABLE,
    *LAYOUT,
)
