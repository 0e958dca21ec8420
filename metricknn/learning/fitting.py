"""`learn`: from rows and labels to a projection, by any learner."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.memory import require_memory, require_room_for_jax
from metricknn.data.rows import Selected
from metricknn.data.validation import check_choice, check_count, check_number, check_rows
from metricknn.learning.input_space import InputSpace, choose_space
from metricknn.learning.methods import LearnOptions, Method, describe, is_built_in
from metricknn.learning.schedule import Schedule
from metricknn.learning.supervision import ClassSupervision
from metricknn.learning.training_set import TrainingSet
from metricknn.learning.validation import clearly_better, sample_size
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions
from metricknn.transforms.normalization import Normalization
from metricknn.transforms.projection import Projection


def learn(
    features: Any,
    labels: Any,
    method: str | Callable[..., Any] = "cosine-nca",
    *,
    norm: str = "auto",
    dim: int | None = None,
    pca: int | str | None = "auto",
    cosine: bool | None = None,
    groups: Any = None,
    holdout: float | None = None,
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
    """Learn a linear map under which Euclidean k-NN classifies better.

    Args:
        features: Training rows, shaped (rows, features). Rows on disk are read a batch at a time.
        labels: One for each row, of any type.
        method: A name in `METHODS`, or a function ``loss(embeddings, labels) -> scalar`` written in JAX.
        norm: The normalisation that comes first. ``"auto"`` takes unit rows only if they validate better.
        dim: The width of the embedding. A smaller one starts from PCA.
        pca: How many principal components to learn on. ``"auto"`` is 256 for ITML and MMC, and otherwise no PCA.
        cosine: Whether embeddings are made unit rows, in training and afterwards. By default only for ``cosine-nca``.
        groups: One for each row. A group's rows are held out together, as are copies of a row.
        holdout: The share of rows that only judge the learning. By default a fifth of a small set, a tenth of a
            large one and at most 2,000 rows; none under the paper's recipe.
        recipe: ``"default"``, or ``"paper"`` for the first paper's training.
        epochs: The most passes over the rows; for ITML and MMC, over the pairs.
        optimizer: Any optax optimiser, in place of RMSProp and ``learning_rate``.
        early_stopping: Whether held-out rows choose the step to keep. By default yes, except in the paper's recipe.
        progress: An exception that it raises stops the learning.
        options: The learner's settings, such as ``margin``, and the search's ``backend``, ``threads`` and ``memory``.

    Returns:
        A projection whose ``notes`` say what was chosen and whether it helped. Its ``held_out`` rows are the only
        training rows on which its accuracy can be measured.

    Example:
        >>> rows = np.random.default_rng(0).normal(size=(200, 4))
        >>> learn(rows, rows[:, 0] > 0, "lda").transform(rows).shape
        (200, 1)
    """
    settings: dict[str, Any] = dict(options)
    engine = Engine(**{key: settings.pop(key) for key in options if key in EngineOptions.__annotations__})
    # Validation's searches are small, and no device may tip a choice.
    engine = replace(engine, scheduler=None, exact_ranks=Engine.exact_ranks)
    name, learner, settings = describe(method, settings)
    paper = check_choice("recipe", recipe, ("default", "paper")) == "paper" and learner.trained
    schedule = Schedule(paper, epochs, batch_size, learning_rate, optimizer, early_stopping)
    if not learner.trained:
        schedule.check_solver(name, iterative=learner.widest is not None)
    features = check_rows(features, "features")
    count, width = features.shape
    supervision = ClassSupervision.of(features, labels, groups)
    components, dim = _widths(name, learner, width, supervision.codes.max() + 1, pca, dim)
    _require_memory(learner, features.shape, components or width, dim, engine.memory)
    if learner.trained:
        size = schedule.batch_rows(count)
        require_memory(32 * size * (size + width), f"a batch of {size:,} rows", "lower `batch_size`", engine.memory)
    if holdout is None:
        holdout = 0 if paper and not early_stopping else min(0.2, max(0.1, 500 / count), 2000 / count)
    rng = np.random.default_rng(check_count("seed", seed, 0))
    kept, held = supervision.split(check_number("holdout", holdout, zero=True, most=0.9), seed)
    if paper:
        settings = learner.paper | settings
        if norm == "auto":
            norm = "l2" if learner.softmax else "none"
    if cosine is None:
        cosine = learner.cosine

    with threadpool_limits(engine.threads, "blas"):
        progress("preparing", 0, 1)
        survey = supervision.validation(held[:0], sample_size(width), engine, rng)
        space, notes = choose_space(features, norm, survey, rescale=not paper)
        if components is not None:
            space = space.reduced(Selected(features, survey.rows), components)
            notes.append(f"PCA first brought the {width:,} features down to {components:,}.")
        if paper and not learner.softmax:
            space = space.unscaled()
        validation = supervision.validation(held, sample_size(width), engine, rng) if len(held) else None
        sample = Selected(features, (validation or survey).rows)
        rows = space.view(Selected(features, kept))
        codes = supervision.codes[kept]
        data = TrainingSet(rows, codes, validation, space.read(sample), dim, cosine, schedule, engine, rng, progress)
        progress("preparing", 1, 1)
        if learner.solver:
            solution = learner.solver(data, **settings)
        else:
            require_room_for_jax()
            from metricknn.learning.training import train  # the first import of JAX

            solution = train(data, name if is_built_in(method) else method, settings)
        notes += solution.notes
        if validation is None:
            notes.append("No rows were held out, so only test rows can show whether learning helped.")
        else:
            plain = validation.scores(InputSpace.fit(space.before, sample).read(sample))
            notes.append(_verdict(plain, data.scores(solution.matrix)))

    if paper:  # a scale was only the temperature's unit: the paper starts from the identity
        space = space.unscaled()
    after = Normalization.fit("l2" if cosine else "none", data.sample)
    matrix = space.fold(solution.matrix)
    learned = Projection(width, space.before, space.mean, matrix, after, name, solution.history, tuple(notes), held)
    return learned.learned_from(features)


def _widths(
    name: str, learner: Method, features: int, classes: int, pca: int | str | None, dim: int | None
) -> tuple[int | None, int]:
    """The number of principal components to take first, if any, and the width of the embedding."""
    if dim is not None:
        check_count("dim", dim)
    if pca == "auto":
        widest = max(learner.widest or features, dim or 0)
        pca = widest if widest < features else None
    components = None if pca is None else check_count("pca", pca)
    width = components or features
    if width > features:
        raise ValueError(f"pca is {pca}, but there are only {features} features; lower `pca`")
    is_lda = name == "lda" and not learner.trained
    most = min(width, classes - 1) if is_lda else width
    dim = dim or most
    if dim > most:
        where = f"in {width} features and {classes} classes"
        raise ValueError(f"dim is {dim}, but {name} finds at most {most} {where}; lower `dim`")
    if dim < width and not (learner.trained or is_lda):
        components = dim
    return components, dim


def _require_memory(learner: Method, shape: tuple[int, ...], width: int, dim: int, memory: int | str | None) -> None:
    """Refuse a matrix with its gradient and optimiser's state, or a PCA, that cannot fit."""
    rows, features = shape
    height = dim if learner.trained else width
    remedy = "set `dim` or `pca` to a smaller width" if learner.trained else "set `pca` to a smaller width"
    require_memory(40 * height * width, f"learning a {height:,} by {width:,} matrix", remedy, memory)
    if height < features:
        size = 32 * features * min(features, rows, sample_size(features))
        require_memory(size, f"a PCA of {features:,} features", "raise `memory` or use fewer features", memory)


def _verdict(plain: np.ndarray, learned: np.ndarray) -> str:
    """Whether the held-out rows do better than under the same normalisation alone."""
    change = (
        f"soft accuracy on {len(plain):,} held-out training row{'s' * (len(plain) > 1)} "
        f"went from {plain.mean():.1%} to {learned.mean():.1%}"
    )
    # These rows chose the best of several steps or settings, so two standard errors would be too easily met.
    if clearly_better(learned, plain, errors=2.5):
        return f"Learning helped in validation: {change}."
    if learned.mean() > plain.mean():
        return f"Learning did not help beyond noise: {change}."
    return f"Learning did not help: {change}."
