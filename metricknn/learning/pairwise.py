"""The pieces that losses are made of. Every array has a fixed shape, so that they work under ``jax.jit``."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from metricknn.learning.supervision import Relations


@jax.custom_jvp
def inner_products(embeddings: Array) -> Array:
    """``embeddings @ embeddings.T``, shaped (batch, batch), in full float32 precision on a GPU too."""
    return jnp.matmul(embeddings, embeddings.T, precision="highest")


@inner_products.defjvp
def _inner_products_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The product is symmetric, so its gradient takes one matrix product where autodiff would take two.
    half = jnp.matmul(tangents[0], primals[0].T, precision="highest")
    return inner_products(primals[0]), half + half.T


def squared_distances(embeddings: Array) -> Array:
    """Squared Euclidean distances between the rows, shaped (batch, batch); never negative, and 0 on the diagonal."""
    products = inner_products(embeddings - jax.lax.stop_gradient(embeddings.mean(axis=0)))
    lengths = jnp.diagonal(products)
    return jax.nn.relu(lengths[:, None] + lengths - 2 * products)


def distances(embeddings: Array) -> Array:
    """Euclidean distances between the rows, shaped (batch, batch). Where rows coincide the gradient is 0, not NaN."""
    squares = squared_distances(embeddings)
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def unit_rows(embeddings: Array) -> Array:
    """Each row divided by its length. A zero row stays zero, with a finite gradient."""
    squares = jnp.square(embeddings).sum(axis=1, keepdims=True)
    return embeddings / jnp.sqrt(jnp.where(squares == 0, 1, squares))


def pair_masks(labels: Array | Relations) -> tuple[Array, Array]:
    """The positive pairs (one class, two rows) and the negative pairs (two classes), each shaped (batch, batch).

    In learning from pairs or triplets, ``labels`` is these two masks already.
    """
    if isinstance(labels, Relations):
        return labels
    same = labels[:, None] == labels
    return same & ~jnp.eye(len(labels), dtype=bool), ~same


def masked_mean(values: Array, mask: Array, axis: int | None = None) -> Array:
    """The mean of the values where the mask is true; 0 where it is true nowhere."""
    return jnp.where(mask, values, 0).sum(axis) / jnp.maximum(mask.sum(axis), 1)


def masked_logsumexp(values: Array, mask: Array) -> Array:
    """``log(sum(exp(values)))`` over each row's masked entries, without underflow; 0 for a row that has none."""
    filled = mask.any(axis=1)
    top = jax.lax.stop_gradient(jnp.where(filled, jnp.where(mask, values, -jnp.inf).max(axis=1), 0))
    total = jnp.exp(jnp.where(mask, values - top[:, None], -jnp.inf)).sum(axis=1)
    return top + jnp.log(jnp.where(filled, total, 1))


def triplet_hinge(
    pairwise: Array, positives: Array, negatives: Array, margin: ArrayLike, *, band: bool = False
) -> tuple[Array, Array]:
    """The sum of ``max(0, d[a, p] - d[a, n] + margin)`` over all triplets, and the number of terms above 0.

    ``pairwise`` is d, and the two masks say which p and n go with each anchor a; all are shaped (batch, batch). With
    ``band``, only triplets with ``d[a, p] < d[a, n]`` count.

    The sum is linear in d once it is known how many violating triplets each pair is part of. Those counts come from
    one pass over d for each positive of the fullest row, so there is no sort and no array of batch cubed.
    """
    fixed = jax.lax.stop_gradient(pairwise)
    size = len(fixed)
    rows = jnp.arange(size)
    to_negatives = jnp.where(negatives, fixed, jnp.inf)
    columns = jnp.where(positives, rows, size)

    def count(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        positive, as_positive, as_negative = state
        to_positive = fixed.at[rows, positive].get(mode="fill", fill_value=-jnp.inf)[:, None]
        violating = to_negatives < to_positive + jax.lax.stop_gradient(margin)
        if band:
            violating &= to_negatives > to_positive
        hits = violating.astype(fixed.dtype)
        following = jnp.where(columns > positive[:, None], columns, size).min(axis=1)
        return following, as_positive.at[rows, positive].set(hits.sum(axis=1), mode="drop"), as_negative + hits

    start = columns.min(axis=1), jnp.zeros_like(fixed), jnp.zeros_like(fixed)
    _, as_positive, as_negative = jax.lax.while_loop(lambda state: state[0].min() < size, count, start)
    violations = as_positive.sum()
    return ((as_positive - as_negative) * pairwise).sum() + margin * violations, violations
