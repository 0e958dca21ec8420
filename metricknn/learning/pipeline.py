"""`learn`: from rows and labels to a projection, by any learner."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.labels import Labels
from metricknn.data.rows import Rows, Selected, read
from metricknn.data.splits import hold_out
from metricknn.data.validation import check_choice, check_count, check_rows
from metricknn.learning.frame import Frame, choose_frame, leading_axes, median_distance
from metricknn.learning.judge import Judge, clearly_better
from metricknn.learning.methods import check_number, describe, unwrap_built_in
from metricknn.learning.plan import Plan
from metricknn.learning.schedule import Schedule
from metricknn.learning.task import Task, read_float32
from metricknn.progress import Progress, silent
from metricknn.search.engine import Engine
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
    **settings: Any,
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
        groups: One for each row. A group's rows are held out together.
        holdout: The share of rows that only judge the learning. By default a fifth of a small set, a tenth of a
            large one and at most 2,000 rows; none under the paper's recipe.
        recipe: ``"default"``, or ``"paper"`` for the first paper's training.
        epochs: The most passes over the rows; for ITML and MMC, over the pairs.
        optimizer: Any optax optimiser, in place of RMSProp and ``learning_rate``.
        early_stopping: Whether held-out rows choose the step to keep. By default yes, except in the paper's recipe.
        progress: An exception that it raises stops the learning.
        settings: The learner's own, such as ``margin``, and the search's ``backend``, ``threads`` and ``memory``.

    Returns:
        A projection whose ``notes`` say what was chosen and whether it helped. Its ``held_out`` rows are the only
        training rows on which its accuracy can be measured.

    Example:
        >>> rows = np.random.default_rng(0).normal(size=(200, 4))
        >>> learn(rows, rows[:, 0] > 0, "lda").transform(rows).shape
        (200, 1)
    """
    engine = Engine(**{field.name: settings.pop(field.name) for field in fields(Engine) if field.name in settings})
    method, settings = unwrap_built_in(method, settings)
    name, row, settings = describe(method, settings)
    paper = check_choice("recipe", recipe, ("default", "paper")) == "paper"
    schedule = Schedule(paper, epochs, batch_size, learning_rate, optimizer, early_stopping)
    plan = Plan(name, row, method if callable(method) else None, settings, schedule)
    features = check_rows(features, "features")
    count, width = features.shape
    codes = _class_codes(labels, count)
    group_codes = None if groups is None else Labels.encode(groups, "groups", rows=count).codes
    components, dim = plan.widths(width, codes.max() + 1, pca, dim)
    plan.require_memory(count, width, components, dim, engine.memory)
    rng = np.random.default_rng(check_count("seed", seed, 0))
    kept, held = _split(
        codes, 0 if holdout is None and plan.paper and not early_stopping else holdout, seed, group_codes
    )
    group_codes = np.arange(count) if group_codes is None else group_codes

    with threadpool_limits(engine.threads, "blas"):
        progress("preparing", 0, 1)
        survey = Judge.sample(np.arange(count), codes, group_codes, width, rng)
        frame, notes = _frame(plan, features, norm, survey, components)
        judge = Judge.sample(held, codes, group_codes, width, rng) if len(held) else None
        sample = read_float32(frame.view(Selected(features, (judge or survey).rows)))
        cosine = row.cosine if cosine is None else cosine
        rows = frame.view(Selected(features, kept))
        task = Task(rows, codes[kept], judge, sample, engine.memory, cosine, rng, progress)
        progress("preparing", 1, 1)
        fit = plan.run(task, dim, lambda: _start(sample, dim, rescale=not plan.paper), engine.backend)
        verdict = _verdict(task, fit.matrix, features, frame.before)

    if plan.paper and plan.softmax:  # the scale was only the temperature's unit: the paper starts from the identity
        frame = replace(frame, scale=np.ones(width))
    after = Normalization.fit("l2" if cosine else "none", sample)
    notes += fit.notes + verdict
    learned = Projection(width, frame.before, frame.mean, frame.fold(fit.matrix), after, name, fit.history, notes, held)
    return learned.learned_from(features)


def _class_codes(labels: Any, rows: int) -> np.ndarray:
    encoded = Labels.encode(labels, rows=rows)
    if len(encoded.classes) == 1:
        raise ValueError(f"every label is {encoded.classes.tolist()[0]!r}, but learning needs at least two classes")
    if len(encoded.classes) == rows:
        raise ValueError("every row has a label of its own, but learning needs rows that share one; check the labels")
    return encoded.codes


def _split(
    codes: np.ndarray, share: float | None, seed: int, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from and those held out. None are held out if that would leave nothing to learn."""
    count = len(codes)
    if share is None:
        share = min(0.2, max(0.1, 500 / count), 2000 / count)
    if check_number("holdout", share, zero=True, most=0.9):
        kept, held = hold_out(codes, share, seed=seed, groups=groups)
        sizes = np.bincount(codes[kept])
        if np.count_nonzero(sizes) > 1 and sizes.max() > 1:
            return kept, held
    return np.arange(count), np.arange(0)


def _frame(
    plan: Plan, features: Rows, norm: str, survey: Judge, components: int | None
) -> tuple[Frame, tuple[str, ...]]:
    if plan.paper and norm == "auto":
        norm = "l2" if plan.softmax else "none"
    frame, notes = choose_frame(features, norm, survey, rescale=not plan.paper)
    if components is not None:
        sample = Selected(features, survey.rows)
        frame = frame.reduced(sample, components).standardized(sample)
        notes += (f"PCA first brought the {features.shape[1]:,} features down to {components:,}.",)
    if plan.paper and not plan.softmax:
        frame = replace(frame, scale=np.ones_like(frame.scale))
    return frame, notes


def _start(sample: np.ndarray, dim: int, *, rescale: bool) -> np.ndarray:
    """The identity, or for a smaller embedding the leading principal axes."""
    if dim == sample.shape[1]:
        return np.eye(dim, dtype=np.float32)
    axes = leading_axes(sample, dim)
    return axes / median_distance(sample[:1000] @ axes.T) if rescale else axes


def _verdict(task: Task, matrix: np.ndarray, features: Rows, before: Normalization) -> tuple[str, ...]:
    """Whether the held-out rows do better than under the same normalisation alone."""
    if task.judge is None:
        return ("No rows were held out, so only test rows can show whether learning helped.",)
    sample = read(features, task.judge.rows)
    plain, learned = task.judge.scores(read_float32(Frame.fit(before, sample).view(sample))), task.scores(matrix)
    change = (
        f"soft accuracy on {len(plain):,} held-out training row{'s' * (len(plain) > 1)} "
        f"went from {plain.mean():.1%} to {learned.mean():.1%}"
    )
    if clearly_better(learned, plain):
        return (f"Learning helped in validation: {change}.",)
    if learned.mean() > plain.mean():
        return (f"Learning did not help beyond noise: {change}.",)
    return (f"Learning did not help: {change}.",)
