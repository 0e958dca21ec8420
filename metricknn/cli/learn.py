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
from metricknn.cli import options
from metricknn.cli.constraints import ConstraintFlags, constraint_options, deliver_unlabelled
from metricknn.cli.options import flag
from metricknn.cli.outputs import Outputs, output_options
from metricknn.cli.paths import CheckedCommand
from metricknn.cli.scoring import read_data, scoring

_RIDGE_HELP = "lda, lfda, rca, whiten: in mean eigenvalues; auto needs no hold-out.  [default: validated]"


def _number_or(word: str) -> Callable[..., Any]:
    def parse(context: click.Context, parameter: click.Parameter, value: Any) -> float | str | None:
        return value if value in (None, word) else click.FLOAT.convert(value, parameter, context)

    return parse


def _parse_widths(context: click.Context, parameter: click.Parameter, value: Any) -> tuple[int, ...] | None:
    return value and tuple(click.INT.convert(width, parameter, context) for width in value.split(","))


@click.command("learn", cls=CheckedCommand)
@click.argument("method")
@flag("--norm", metavar="NAME", help=f"auto (unit rows if they validate better), {options.NORM_HELP}")
@flag("--dim", type=int, metavar="N", help="Learn an embedding this wide, starting from PCA.")
@flag("--hidden", metavar="N,N", callback=_parse_widths, help="Train a network with these layers, as in 256,256.")
@flag("--pca", type=int, metavar="N", help="Learn on N principal components.  [itml, mmc: at most 256]")
@flag("--cosine", is_flag=True, default=None, help="Make the embeddings unit rows, as cosine-nca does.")
@flag("--recipe", metavar="default|paper", help="paper: identity start, rate 1e-4, 10 epochs, no stopping.")
@flag("--epochs", type=int, help="The most passes over the rows.  [default: 10, more on a small set]")
@flag("--batch-size", type=int, help="Rows in a batch.  [default: 500]")
@flag("--learning-rate", type=float, help="RMSProp's rate.  [default: 0.25 / (features + 8)]")
@flag("--holdout", type=float, help="The share of training rows that judge, not teach.  [default: 0.1 to 0.2]")
@flag("--early-stopping/--no-early-stopping", default=None, help="Keep the step that held-out rows like best.")
@flag("--margin", metavar="X|adaptive", callback=_number_or("adaptive"), help="The margin of a loss that has one.")
@flag("--scale", type=float, help="arcface: what the cosines are multiplied by.")
@flag("--band", is_flag=True, default=None, help="semihard: only negatives farther than the positive.")
@flag("--target-neighbors", type=int, help="lmnn: its k.")
@flag("--mu", type=float, help="lmnn: the weight of the push term.")
@flag("--positive-margin", type=float, help="contrastive: same-class pairs this near cost nothing.")
@flag("--alpha", type=float, help="binomial: the steepness.  multi-similarity: that of the pull.")
@flag("--beta", type=float, help="multi-similarity: the steepness of the push.")
@flag("--negative-cost", type=float, help="binomial: how much steeper for pairs of two classes.")
@flag("--loss-temperature", type=float, help="nca, cosine-nca, mcml, supcon, proxy-nca, mlkr: the temperature.")
@flag("--pairs", type=int, help="itml, mmc: how many pairs are constrained.")
@flag("--gamma", type=float, help="itml: the cost of slack.  [default: chosen on held-out rows]")
@flag("--ridge", metavar="X|auto", callback=_number_or("auto"), help=_RIDGE_HELP)
@flag("--neighbors", type=int, help="lfda: the rank of the neighbour that sets a row's reach.")
@constraint_options
@options.task_option
@options.validate_option
@options.evaluation_options
@output_options
@options.data_options
@options.engine_options
def command(
    method: str,
    constraints: ConstraintFlags,
    task: str | None,
    validate: str,
    evaluation: dict[str, Any],
    outputs: Outputs,
    data: dict[str, Any],
    engine: dict[str, Any],
    **flags: Any,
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
    from metricknn.learning.methods import describe
    from metricknn.learning.supervision.classes import score_for
    from metricknn.scoring import score_named
    from metricknn.scoring.verification import PAIR_SCORES

    settings = {name: value for name, value in flags.items() if value is not None}
    learner = _load_loss(method) if ":" in method or method.endswith(".py") else method
    # A misspelt name should not have to wait for the data to load or for the learning to end.
    _, row, _ = describe(learner, {})
    if task is None and "classes" not in row.takes:
        task = "regression"
    mk.Vote(evaluation["vote"], evaluation["temperature"], evaluation["ties"], evaluation["class_weight"])
    goal = score_named(evaluation["score"], task_named(task))
    outputs.check_k(evaluation["k"], evaluation["cv"])
    if constraints and data["test_size"]:
        raise ValueError("that file names the rows of DATA, so it is not split; give test rows with --test")
    dataset = read_data(data | {"task": task, "split": not constraints, "need_labels": not constraints}, engine)
    labelled = dataset.training.labels is not None
    if constraints:
        settings |= constraints.read(dataset.training, data, engine["memory"])
    settings["validate"] = validate
    if goal.name in PAIR_SCORES or not (constraints and labelled):  # any other is for the labels to score the metric by
        settings["score"] = score_for(goal)
    if outputs.csv and not labelled:
        raise ValueError("--csv holds accuracies, but the rows have no labels; give --labels, or use --json")
    if not labelled and task:
        raise ValueError("--task is about labels, but the rows have none; leave it out")
    if labelled and dataset.test and dataset.training.task.is_foreign(dataset.test.task):
        evaluation["validate"] = validate
    with scoring(dataset, data, engine, evaluation) as shared:
        for_scoring = ["scheduler"] if labelled else ()
        settings |= {name: shared[name] for name in ("seed", "progress", *engine) if name not in for_scoring}
        projection = mk.learn(dataset.training, method=learner, **settings)
        if labelled:
            baseline = mk.evaluate(projection=_without_learning(projection), **shared)
            learned = mk.evaluate(projection=projection, copies=False, **shared)
    if labelled:
        outputs.save_model(learned)
        outputs.deliver(mk.Summary([baseline, learned]), dataset)
    else:
        deliver_unlabelled(projection, dataset, outputs)


def _without_learning(projection: "mk.Projection") -> "mk.Projection":
    """The projection's normalisation alone. Plain k-NN needs no SVD of sparse rows, and does better without one."""
    from metricknn.transforms.linear import Linear

    steps = tuple(takewhile(lambda step: not isinstance(step, Linear), projection.unsupervised_steps))
    return mk.Projection(projection.schema, steps)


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
