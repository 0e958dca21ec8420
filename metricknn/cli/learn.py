"""``metricknn learn``."""

import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from metricknn.cli import options
from metricknn.cli.outputs import Outputs, output_options, score_options, scored_rows
from metricknn.cli.paths import CheckedCommand

_EVALUATION = ("k", "k_max", "cv", "vote", "temperature", "ties", "score", "retrieval")


def _parse_margin(context: click.Context, parameter: click.Parameter, value: Any) -> float | str | None:
    return value if value in (None, "adaptive") else click.FLOAT.convert(value, parameter, context)


@click.command("learn", cls=CheckedCommand)
@click.argument("method")
@click.option("--norm", metavar="NAME", help=f"auto (unit rows if they validate better), {options.NORM_HELP}")
@click.option("--dim", type=int, metavar="N", help="Learn an embedding this wide, starting from PCA.")
@click.option("--pca", type=int, metavar="N", help="Learn on N principal components.  [itml, mmc: at most 256]")
@click.option("--cosine", is_flag=True, default=None, help="Make the embeddings unit rows, as cosine-nca does.")
@click.option("--recipe", metavar="default|paper", help="paper: identity start, rate 1e-4, 10 epochs, no stopping.")
@click.option("--epochs", type=int, help="The most passes over the rows.  [default: 10, more on a small set]")
@click.option("--batch-size", type=int, help="Rows in a batch.  [default: 500]")
@click.option("--learning-rate", type=float, help="RMSProp's rate.  [default: 0.25 / (features + 8)]")
@click.option("--holdout", type=float, help="The share of training rows that judge, not teach.  [default: 0.1 to 0.2]")
@click.option("--early-stopping/--no-early-stopping", default=None, help="Keep the step that held-out rows like best.")
@click.option("--margin", metavar="X|adaptive", callback=_parse_margin, help="lmnn, semihard, contrastive, binomial.")
@click.option("--band", is_flag=True, default=None, help="semihard: only negatives farther than the positive.")
@click.option("--target-neighbors", type=int, help="lmnn: its k.")
@click.option("--mu", type=float, help="lmnn: the weight of the push term.")
@click.option("--positive-margin", type=float, help="contrastive: same-class pairs this near cost nothing.")
@click.option("--alpha", type=float, help="binomial: the steepness.")
@click.option("--negative-cost", type=float, help="binomial: how much steeper for pairs of two classes.")
@click.option("--loss-temperature", type=float, help="nca, cosine-nca, mcml: the temperature of the softmax.")
@click.option("--pairs", type=int, help="itml, mmc: how many pairs are constrained.")
@click.option("--gamma", type=float, help="itml: the cost of slack.  [default: chosen on held-out rows]")
@click.option("--ridge", type=float, help="lda, whiten: in mean eigenvalues.  [default: chosen on held-out rows]")
@options.k_option
@options.k_max_option
@options.cv_option
@options.vote_options
@score_options
@output_options
@options.data_options
@options.engine_options
def command(method: str, data: dict[str, Any], engine: dict[str, Any], outputs: Outputs, **flags: Any) -> None:
    """Learn a metric, and test it against plain k-NN under the same normalisation.

    \b
    METHOD is one of
      cosine-nca, nca, mcml, lmnn, semihard, semihard-lite, contrastive, binomial   trained on batches
      itml, mmc, mmc-diagonal, lda, whiten                                          solved
      FILE.py:FUNCTION                                                              your own JAX loss

    Start with cosine-nca. K is chosen on training rows that were held out of learning. Without DATA it runs on
    scikit-learn's digits.
    """
    from metricknn.cli.progress import show_progress
    from metricknn.data.validation import check_choice
    from metricknn.evaluation import Summary, evaluate
    from metricknn.evaluation.scores import SCORES
    from metricknn.learning import learn
    from metricknn.learning.methods import describe
    from metricknn.search import Vote

    scoring = {name: flags.pop(name) for name in _EVALUATION}
    settings = {name: value for name, value in flags.items() if value is not None}
    learner = _load_loss(method) if ":" in method or method.endswith(".py") else method
    # A misspelt name should not have to wait for the data to load or for the learning to end.
    describe(learner, {})
    Vote(scoring["vote"], scoring["temperature"], scoring["ties"])
    check_choice("score", scoring["score"], SCORES)
    outputs.check_k(scoring["k"], scoring["cv"])
    dataset = options.read_data(data, memory=engine["memory"])
    with show_progress() as progress:
        shared = {"seed": data["seed"], "progress": progress} | engine
        projection = learn(dataset.references, dataset.labels, learner, groups=dataset.groups, **settings, **shared)
        scoring |= scored_rows(dataset) | shared
        baseline = evaluate(norm=projection.before.name, **scoring)
        learned = evaluate(projection=projection, copies=False, **scoring)
    outputs.save_model(learned, dataset)
    outputs.deliver(Summary([baseline, learned]), dataset)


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
