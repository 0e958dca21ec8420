"""``metricknn learn``."""

import runpy
import sys
import traceback
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import argument, flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


def _number_or_word(context: click.Context, option: click.Parameter, value: str | None) -> float | str | None:
    """A number, or the word that the option's placeholder offers, as in ``X|auto``."""
    return value if value is None or f"X|{value}" == option.metavar else click.FLOAT(value, option, context)


def _widths(context: click.Context, option: click.Parameter, value: Any) -> tuple[int, ...] | None:
    return value and tuple(click.INT(width, option, context) for width in value.split(","))


@subcommand(
    "learn",
    argument("method", "METHOD"),
    flag("--norm", "NAME", f"auto (unit rows if they validate better), {flags.NORM_HELP}"),
    flag("--dim", int, "Learn an embedding this wide, starting from PCA.", metavar="N"),
    flag("--hidden", "N,N", "Train a network with these layers, as in 256,256.", callback=_widths),
    flag("--pca", int, "Learn on N principal components.  [itml, mmc: at most 256]", metavar="N"),
    flag("--cosine", bool, "Make the embeddings unit rows, as cosine-nca does.", default=None),
    flag("--recipe", "default|paper", "paper: identity start, rate 1e-4, 10 epochs, no stopping."),
    flag("--epochs", int, "The most passes over the rows.  [default: 10, more on a small set]"),
    flag("--batch-size", int, "Rows in a batch.  [default: 500]"),
    flag("--learning-rate", float, "RMSProp's rate.  [default: 0.25 / (features + 8)]"),
    flag("--holdout", float, "The share of training rows that judge, not teach.  [default: 0.1 to 0.2]"),
    flag("--early-stopping/--no-early-stopping", bool, "Keep the step that held-out rows like best.", default=None),
    flag("--margin", "X|adaptive", "The margin of a loss that has one.", callback=_number_or_word),
    flag("--scale", float, "arcface: what the cosines are multiplied by."),
    flag("--band", bool, "semihard: only negatives farther than the positive.", default=None),
    flag("--target-neighbors", int, "lmnn: its k."),
    flag("--mu", float, "lmnn: the weight of the push term."),
    flag("--positive-margin", float, "contrastive: same-class pairs this near cost nothing."),
    flag("--alpha", float, "binomial: the steepness.  multi-similarity: that of the pull."),
    flag("--beta", float, "multi-similarity: the steepness of the push."),
    flag("--negative-cost", float, "binomial: how much steeper for pairs of two classes."),
    flag("--loss-temperature", float, "nca, cosine-nca, mcml, supcon, proxy-nca, mlkr: the temperature."),
    flag("--pairs", int, "itml, mmc: how many pairs are constrained."),
    flag("--gamma", float, "itml: the cost of slack.  [default: chosen on held-out rows]"),
    flag(
        "--ridge",
        "X|auto",
        "lda, lfda, rca, whiten: in mean eigenvalues; auto needs no hold-out.  [default: validated]",
        callback=_number_or_word,
    ),
    flag("--neighbors", int, "lfda: the rank of the neighbour that sets a row's reach."),
    flag("--pairs-file", "FILE", "Learn from pairs: two rows a line, and perhaps 1 (alike) or 0."),
    flag("--triplets-file", "FILE", "Learn from triplets: an anchor, a nearer and a farther row a line."),
    flags.RELEVANT,
    flag("--queries queries_path", "FILE", "What --relevant judges. DATA then holds the documents."),
    flags.TASK,
    flags.VALIDATE,
    *flags.EVALUATION,
    *flags.OUTPUTS,
    *flags.DATASET,
    *flags.ENGINE,
)
def command(
    run: Run, method: str, pairs_file: str | None, triplets_file: str | None, queries_path: str | None, **own: Any
) -> None:
    """Learn a metric, and test it against plain k-NN under the same normalisation.

    \b
    METHOD is one of
      cosine-nca, nca, mcml, lmnn, semihard, semihard-lite, contrastive, binomial   trained on batches
      supcon, multi-similarity, proxy-nca, arcface                                  likewise
      mlkr                                                                          likewise, for numbers
      itml, mmc, mmc-diagonal, lda, lfda, rca, whiten                               solved
      FILE.py:FUNCTION                                                              your own JAX loss

    Start with cosine-nca. K is chosen on training rows that were held out of learning. Without DATA it runs on
    scikit-learn's digits. A file of pairs, triplets or judgements names rows by identifier, or by number from 0;
    DATA then needs no labels.
    """
    from metricknn.data.tasks import task_named
    from metricknn.learning.methods import method_of
    from metricknn.learning.validation import score_for
    from metricknn.scoring import score_named
    from metricknn.scoring.verification import PAIR_SCORES

    given = run.params
    settings = {name: value for name, value in own.items() if value is not None}
    learner = _load_loss(method) if ":" in method or method.endswith(".py") else method
    # A misspelt name should not have to wait for the data to load or for the learning to end.
    takes = method_of(learner).takes
    task = given["task"] or (None if "classes" in takes else "regression")
    mk.Vote(given["vote"], given["temperature"], given["ties"], given["class_weight"])
    goal = score_named(given["score"], task_named(task))
    files = list(filter(None, [pairs_file, triplets_file, given["relevant"]]))
    if len(files) > 1:
        raise ValueError("learning takes one kind of supervision; give --pairs-file, --triplets-file or --relevant")
    if bool(given["relevant"]) != bool(queries_path):
        raise ValueError("--relevant holds the judgements of --queries; give both")
    if files and given["test_size"]:
        raise ValueError("that file names the rows of DATA, so it is not split; give test rows with --test")
    dataset = reading.load(run, task=task, split=not files, need_labels=not files)
    data = dataset.training
    if queries_path:
        settings["queries"] = reading.read(run, queries_path, data).training
        reading.tell_naming(files[0], data, settings["queries"])
    elif files:
        settings |= reading.read_tuples(run, files[0], 2 if pairs_file else 3, data)
    if goal.name in PAIR_SCORES or not (files and data.labels):  # any other is for the labels to score the metric by
        settings["score"] = score_for(goal)
    settings.update(method=learner, seed=given["seed"])
    if data.labels:
        _learn_and_score(run, dataset, settings)
    else:
        _learn_unscored(run, dataset, settings)


def _learn_and_score(run: Run, dataset: "mk.Dataset", settings: dict[str, Any]) -> None:
    """Learn a metric, and report it beside plain k-NN under the same normalisation."""
    from metricknn.transforms.linear import Linear

    with run.scoring(dataset) as shared:
        settings.update(run.values(*flags.ENGINE), scheduler=None)  # the cluster is for scoring
        projection = mk.learn(dataset.training, **settings, progress=shared["progress"])
        if dataset.test and dataset.training.task.is_foreign(dataset.test.task):
            shared["validate"] = settings["validate"]
        # Plain k-NN needs no SVD of sparse rows, and does better without one.
        steps = tuple(takewhile(lambda step: not isinstance(step, Linear), projection.unsupervised_steps))
        baseline = mk.evaluate(projection=mk.Projection(projection.schema, steps), **shared)
        learned = mk.evaluate(projection=projection, copies=False, **shared)
    outputs.save_model(run, learned)
    outputs.deliver(run, mk.Summary([baseline, learned]), dataset)


def _learn_unscored(run: Run, dataset: "mk.Dataset", settings: dict[str, Any]) -> None:
    """Learn a metric that no labels can score. Its model predicts the name of the nearest row."""
    from metricknn.evaluation.unlabelled import LearnedMetric

    unused = {"task", "csv", "per_class", *run.values(*flags.EVALUATION)} - {"score"}
    run.refuse(unused, "scoring k-NN takes labels, but the rows have none")
    data = dataset.training
    with run.searching() as engine:
        projection = mk.learn(data, **settings, **engine)
    if path := run.params["model"]:
        keep_items = run.params["keep_items"]
        names = (data if keep_items else data.to_share(False)).row_names  # saving hides ids, but never classes
        mk.Pipeline(projection, k=1).fit(data, names, task="classification").save(path, keep_items=keep_items)
        tell(f"Wrote {path}, for the commands transform and neighbors. Each row's label is its own name.")
    outputs.deliver(run, LearnedMetric(projection), dataset)


def _load_loss(reference: str) -> Callable[..., Any]:
    """The function that ``FILE.py:FUNCTION`` names. The file runs as a script does, so it may import its neighbours."""
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f"name the function as well as the file, as in {file or name}:my_loss")
    if not Path(file).is_file():
        raise ValueError(f"there is no file {file} to take the loss {name} from")
    sys.path.append(str(Path(file).resolve().parent))
    try:
        names = runpy.run_path(file, run_name=Path(file).stem)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        place = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{file} failed{place}: {type(error).__name__}: {error}") from error
    if not callable(names.get(name)):
        own = [key for key, value in names.items() if getattr(value, "__module__", None) == Path(file).stem]
        raise ValueError(f"{file} has no function {name}; it defines {', '.join(own) or 'none'}")
    return names[name]
