"""`learn`: from rows and what is known about them to a projection, by any learner."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any, Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.split import holds_classes_out
from metricknn.data.validation import check_choice, check_count, check_number
from metricknn.learning.methods import LearnOptions, method_of
from metricknn.learning.run import Run
from metricknn.learning.schedule import Schedule
from metricknn.learning.shape import plan_widths
from metricknn.learning.start import choose_start, normalise, stated_norm
from metricknn.learning.supervision import supervision_of
from metricknn.learning.training_set import TrainingSet
from metricknn.learning.validation import sample_size
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions
from metricknn.transforms import Fitter, Projection
from metricknn.transforms.chain import Lesson, read_for


def learn(
    features: Any,
    labels: Any = None,
    method: str | Callable[..., Any] = "cosine-nca",
    *,
    pairs: Any = None,
    similar: Any = None,
    triplets: Any = None,
    queries: Any = None,
    relevant: Any = None,
    parameters: Mapping[str, Any] | None = None,
    task: str | None = None,
    categorical: bool = False,
    missing: str | None = None,
    norm: str = "auto",
    dim: int | None = None,
    hidden: int | Sequence[int] | None = None,
    pca: int | str | None = "auto",
    cosine: bool | None = None,
    groups: Any = None,
    holdout: float | None = None,
    validate: str = "rows",
    score: str | None = None,
    seed: int = 0,
    recipe: str = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    optimizer: Any = None,
    early_stopping: bool | None = None,
    progress: Progress = silent,
    **options: Unpack[LearnOptions],
) -> Projection:
    """Learn a map under which Euclidean distance agrees better with labels, numbers, pairs, triplets or judgements.

    Args:
        features: Training rows, shaped (rows, features). Rows on disk are read a batch at a time.
        labels: One for each row, of any type; or for ``mlkr`` numbers, shaped (rows,) or (rows, outputs).
        method: A name in `METHODS`, or a function ``loss(embeddings, labels) -> scalar`` written in JAX.
        pairs: In place of labels, row numbers shaped (m, 2). Beside labels, how many pairs ITML or MMC draws.
        similar: Whether each pair is alike, shaped (m,). By default all are.
        triplets: In place of labels, row numbers shaped (m, 3): an anchor, a nearer row and a farther one.
        queries, relevant: In place of labels, queries and their judgements, as in `evaluate_retrieval`. The features
            are then the documents. Whole queries are held out, and what does not clearly help them is undone.
        parameters: First values, by keyword, of numbers or arrays that the loss takes and that are trained with it.
        task: ``"regression"`` or ``"multilabel"`` gives your own loss the labels as numbers.
        categorical, missing: How a table's text columns and gaps are taken, as in `evaluate`.
        norm: The normalisation that comes first. ``"auto"`` takes unit rows only if they validate better.
        dim: The width of the embedding. A smaller one starts from PCA.
        hidden: The widths of the hidden layers of a residual network, which is trained in place of a matrix.
        pca: How many principal components to learn on. ``"auto"`` is 256 for ITML and MMC, and otherwise no PCA.
            Wide sparse rows get a truncated SVD in its place, by default to 256.
        cosine: Whether embeddings are made unit rows, in training and afterwards. By default for a loss on cosines.
        groups: One for each row. A group's rows are held out together, as are copies of a row.
        holdout: The share of rows that only judge the learning. By default a fifth of a small set, a tenth of a
            large one and at most 2,000 rows; none under the paper's recipe.
        validate: ``"classes"`` holds whole classes out, and keeps what was learned only if it clearly helps them.
            Beside pairs or triplets, any ``labels`` name those classes; otherwise each chain of alike rows is one.
        score: What held-out rows choose by: ``"accuracy"``; a score of retrieval such as ``"map"``, by default
            ``"map-at-r"`` for held-out classes and ``"ndcg-at-10"`` for judgements; or a
            score of pairs such as ``"eer"``, ``"pair-ap"`` or ``"tar-at-0.01"``, which also gives a ``threshold``.
        recipe: ``"default"``, or ``"paper"`` for the first paper's training.
        epochs: The most passes over the rows; for ITML and MMC, over the pairs.
        optimizer: Any optax optimiser, in place of RMSProp and ``learning_rate``.
        early_stopping: Whether held-out rows choose the step to keep. By default yes, except in the paper's recipe.
        progress: An exception that it raises stops the learning.
        options: The learner's settings, such as ``margin``, and the search's ``backend``, ``threads`` and ``memory``.

    Returns:
        A projection whose ``notes`` say what was chosen and whether it helped. Its ``held_out`` rows are the only
        training rows on which its accuracy can be measured. From pairs, it has a ``threshold`` and an ``auc``.

    Example:
        >>> rows = np.random.default_rng(0).normal(size=(200, 4))
        >>> learn(rows, rows[:, 0] > 0, "lda").transform(rows).shape
        (200, 1)
    """
    settings: dict[str, Any] = dict(options)
    engine = Engine(**{key: settings.pop(key) for key in options if key in EngineOptions.__annotations__})
    if engine.scheduler is not None:
        raise ValueError("learning runs on this machine; leave out `scheduler`")
    engine = replace(engine, exact_ranks=None)  # validation's searches are small, and no setting may tip a choice
    if isinstance(pairs, Number):
        settings["pairs"] = pairs
        pairs = None
    learner = method_of(method).with_settings(settings, parameters)
    dim = None if dim is None else check_count("dim", dim)
    paper = check_choice("recipe", recipe, ("default", "paper")) == "paper"
    if paper and learner.solver:
        warnings.warn(f"{learner.name} is solved, so the paper's `recipe` for a loss leaves it alone", stacklevel=2)
        paper = False
    layers = () if hidden is None else tuple(np.ravel(hidden).tolist())
    schedule = Schedule(paper, layers, epochs, batch_size, learning_rate, optimizer, early_stopping)
    if learner.solver:
        schedule.check_solver(learner.name, iterative=learner.widest is not None)

    data = read_for(stated_norm(norm), features, "features", categorical, missing).labelled(None, groups=groups)
    by_class = holds_classes_out(validate)
    data, teacher, judge = supervision_of(
        data, labels, pairs, similar, triplets, queries, relevant, task, score, by_class, "classes" in learner.takes
    )
    learner.check_takes(teacher.kind)
    if holdout is None:
        holdout = 0 if paper and not early_stopping else judge.usual_share()
    share = check_number("holdout", holdout, zero=True, most=0.9)
    front, features, pca = normalise(Fitter(data, check_count("seed", seed, 0), engine), norm, pca, dim)
    width = features.shape[1]
    keeps_dim = dim is not None or pca not in ("auto", None)
    components, dim = plan_widths(learner, teacher, schedule, width, pca, dim, engine.memory)

    rng = np.random.default_rng(seed)
    nothing = np.arange(0)
    with threadpool_limits(engine.threads, "blas"):
        progress("preparing", 0, 1)
        survey = judge.validation(nothing, sample_size(width), engine, rng)
        unit_rows = norm == "auto" and (learner.softmax if paper else None)
        start, notes = choose_start(features, unit_rows, survey, schedule)
        if components:
            start = start.reduced(components)
            notes.append(f"PCA first brought the {width:,} features down to {components:,}.")
        if paper and not learner.softmax:
            start = start.unscaled()
        rows = start.rows(np.arange(len(data)))
        cosine = learner.cosine if cosine is None else cosine
        whole = TrainingSet(start, rows, teacher, nothing, survey, dim, cosine, schedule, engine, rng, progress)
        projection = front.then(Run(learner, whole, judge, share, seed, keeps_dim).projection())
    named = np.union1d(teacher.rows_named, judge.rows_named)
    is_held = np.isin(named, np.asarray(projection.held_out))
    lesson = Lesson.of(projection.learned.start, data.signatures[named], is_held)
    return replace(projection, method=learner.name, lessons=(lesson,), notes=(*front.notes, *notes, *projection.notes))
