"""The built-in losses, and the pieces for writing your own.

A loss is a pure function ``loss(embeddings, labels) -> scalar`` of float32 embeddings shaped (batch, dim) and int32
class codes shaped (batch,). One that reads the labels only through `pair_masks` learns from pairs and triplets too.
Below, D is the Euclidean distance and d its square. Training starts with a median d of 1, and the default margins and
temperatures are in those units.
"""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from metricknn.learning.pairwise import (
    distances,
    inner_products,
    masked_logsumexp,
    masked_mean,
    pair_masks,
    squared_distances,
    triplet_hinge,
    unit_rows,
)

__all__ = [
    "arcface",
    "binomial",
    "contrastive",
    "cosine_nca",
    "distances",
    "inner_products",
    "lmnn",
    "masked_logsumexp",
    "masked_mean",
    "mcml",
    "mlkr",
    "multi_similarity",
    "nca",
    "pair_masks",
    "proxy_nca",
    "semihard",
    "semihard_lite",
    "squared_distances",
    "supcon",
    "triplet_hinge",
    "unit_rows",
]

Margin = float | Literal["adaptive"]


def lmnn(
    embeddings: Array, labels: Array, *, inputs: Array, target_neighbors: int = 4, mu: float = 0.5, margin: float = 0.1
) -> Array:
    """Large-margin nearest neighbours (Weinberger and Saul): ``(1 - mu) pull + mu push``, per target pair.

    Row i's targets j are its ``target_neighbors`` nearest same-class rows in ``inputs``, or all if there are fewer.
    ``pull = sum d_ij``, and ``push = sum max(0, margin + d_ij - d_il)`` over the rows l of other classes.
    """
    positives, negatives = pair_masks(labels)
    closeness = jnp.where(positives, -squared_distances(inputs), -jnp.inf)
    _, nearest = jax.lax.top_k(closeness, min(target_neighbors, len(embeddings)))
    targets = positives & jnp.put_along_axis(jnp.zeros_like(positives), nearest, True, axis=1, inplace=False)
    squares = _held_open(squared_distances(embeddings), margin)
    push, _ = triplet_hinge(squares, targets, negatives, margin)
    return (1 - mu) * masked_mean(squares, targets) + mu * push / jnp.maximum(targets.sum(), 1)


def contrastive(embeddings: Array, labels: Array, *, margin: Margin = 0.8, positive_margin: float = 0.6) -> Array:
    """Contrastive loss (Hadsell et al.): ``max(0, D - positive_margin)`` in a class, ``max(0, margin - D)`` across.

    Each side is averaged over its pairs that are above 0. With ``margin="adaptive"``, D is divided by its mean,
    the margin is the largest same-class D, and the positive margin is 0.
    """
    positives, negatives = pair_masks(labels)
    lengths = _held_open(distances(embeddings), margin)
    if margin == "adaptive":
        pull = lengths
        push = _farthest(lengths, positives) - lengths
    else:
        pull = lengths - positive_margin
        push = margin - lengths
    return masked_mean(pull, positives & (pull > 0)) + masked_mean(push, negatives & (push > 0))


def semihard(embeddings: Array, labels: Array, *, margin: float = 0.05, band: bool = False) -> Array:
    """The mean of ``d_ap - d_an + margin`` over all the triplets where it is above 0 (Schroff et al.).

    With ``band``, only FaceNet's triplets count: ``d_ap < d_an < d_ap + margin``.
    At margin 0, d is divided by its mean.
    """
    squares = _held_open(squared_distances(embeddings), margin)
    total, violations = triplet_hinge(squares, *pair_masks(labels), margin, band=band)
    return total / jnp.maximum(violations, 1)


def semihard_lite(embeddings: Array, labels: Array, *, margin: float = 0.1) -> Array:
    """The mean over anchors of ``max(0, d_ap - d_an + margin)``, for the farthest p and the nearest n alone.

    At margin 0, d is divided by its mean.
    """
    positives, negatives = pair_masks(labels)
    squares = _held_open(squared_distances(embeddings), margin)
    farthest = jnp.where(positives, squares, 0).max(axis=1)
    nearest = jnp.where(negatives, squares, jnp.inf).min(axis=1)
    return masked_mean(jax.nn.relu(farthest - nearest + margin), positives.any(axis=1) & negatives.any(axis=1))


def binomial(
    embeddings: Array, labels: Array, *, margin: Margin = 0.6, alpha: float = 2.0, negative_cost: float = 12.0
) -> Array:
    """Binomial deviance: ``softplus(alpha (d - margin))`` in a class, ``softplus(alpha c (margin - d))`` across.

    Each side is averaged over its pairs, and c is ``negative_cost``. The similarity is -d, so beta is ``-margin``.
    With ``margin="adaptive"``, positive pairs take the smallest negative d, and negative pairs the largest positive d.
    """
    positives, negatives = pair_masks(labels)
    squares = squared_distances(embeddings)
    if margin == "adaptive":
        pull = squares - jax.lax.stop_gradient(jnp.where(negatives, squares, squares.max()).min())
        push = _farthest(squares, positives) - squares
    else:
        pull = squares - margin
        push = -pull
    deviance = jax.nn.softplus(alpha * jnp.where(positives, pull, negative_cost * push))
    return masked_mean(deviance, positives) + masked_mean(deviance, negatives)


def nca(embeddings: Array, labels: Array, *, loss_temperature: float = 0.07) -> Array:
    """Neighbourhood components analysis (Goldberger et al.): the mean of ``1 - p_i``, over rows with a positive.

    ``p_ij = softmax over j != i of -d_ij / loss_temperature``, and p_i sums it over i's class.
    """
    log_right, counted = _log_right(-squared_distances(embeddings) / loss_temperature, labels)
    return masked_mean(1 - jnp.exp(log_right), counted)


def cosine_nca(embeddings: Array, labels: Array, *, loss_temperature: float = 0.07) -> Array:
    """The mean of ``-log p_i``, as in `nca` but with ``p_ij = softmax over j != i of cos_ij / loss_temperature``."""
    log_right, counted = _log_right(inner_products(unit_rows(embeddings)) / loss_temperature, labels)
    return masked_mean(-log_right, counted)


def mcml(embeddings: Array, labels: Array, *, loss_temperature: float = 0.05) -> Array:
    """Maximally collapsing metric learning (Globerson and Roweis): the mean over rows of ``KL(t_i || p_i)``.

    t_i is uniform over the other rows of i's class, and p_i is `nca`'s softmax.
    """
    cross_entropy, partners = _cross_entropy(-squared_distances(embeddings) / loss_temperature, labels)
    return masked_mean(cross_entropy - jnp.log(jnp.maximum(partners, 1)), partners > 0)


def supcon(embeddings: Array, labels: Array, *, loss_temperature: float = 0.07) -> Array:
    """Supervised contrastive loss (Khosla et al.): the mean over rows i of the mean of ``-log p_ij`` over positives j.

    p is `cosine_nca`'s softmax.
    """
    cross_entropy, partners = _cross_entropy(inner_products(unit_rows(embeddings)) / loss_temperature, labels)
    return masked_mean(cross_entropy, partners > 0)


def multi_similarity(
    embeddings: Array, labels: Array, *, alpha: float = 2.0, beta: float = 50.0, margin: float = 0.5
) -> Array:
    """Multi-similarity loss (Wang et al.): the mean over rows of a pull and a push, on the cosines s.

    ``pull = log(1 + sum exp(alpha (margin - s))) / alpha`` over the row's positives, and
    ``push = log(1 + sum exp(beta (s - margin))) / beta`` over its negatives.
    """
    positives, negatives = pair_masks(labels)
    excess = inner_products(unit_rows(embeddings)) - margin
    pull = _log_one_plus_sum(-alpha * excess, positives) / alpha
    push = _log_one_plus_sum(beta * excess, negatives) / beta
    return (pull + push).mean()


def proxy_nca(embeddings: Array, labels: Array, *, proxies: Array, loss_temperature: float = 0.07) -> Array:
    """Proxy NCA (Movshovitz-Attias et al.): the mean of ``-log p_i``, where a row picks among the classes' proxies.

    p_i is its own class's share of the softmax of ``cos(row, proxy) / loss_temperature``. ``proxies`` is shaped
    (classes, dim) and is learned too, so a row meets every class, however few of them fit in a batch.
    """
    return arcface(embeddings, labels, proxies=proxies, margin=0.0, scale=1 / loss_temperature)


def arcface(embeddings: Array, labels: Array, *, proxies: Array, margin: float = 0.1, scale: float = 16.0) -> Array:
    """ArcFace (Deng et al.): `proxy_nca` at temperature ``1 / scale``, with ``margin`` radians added to the own angle.

    Where that would pass pi, the cosine is lowered by ``margin sin(margin)`` instead, so that it keeps falling.
    """
    cosines = jnp.matmul(unit_rows(embeddings), unit_rows(proxies).T, precision="highest")
    sines = jnp.sqrt(jnp.maximum(1 - cosines**2, 1e-12))
    widened = cosines * jnp.cos(margin) - sines * jnp.sin(margin)
    widened = jnp.where(cosines >= -jnp.cos(margin), widened, cosines - margin * jnp.sin(margin))
    own = labels[:, None] == jnp.arange(len(proxies))
    return -masked_mean(jax.nn.log_softmax(scale * jnp.where(own, widened, cosines)), own)


def mlkr(embeddings: Array, values: Array, *, loss_temperature: float = 0.07) -> Array:
    """Metric learning for kernel regression (Weinberger and Tesauro): the mean squared error of leave-one-out.

    ``values`` is shaped (batch, outputs). Row i's are predicted as the mean of the others', weighted by `nca`'s p_ij.
    """
    others = ~jnp.eye(len(embeddings), dtype=bool)
    shares = jax.nn.softmax(-squared_distances(embeddings) / loss_temperature, where=others)
    return jnp.square(jnp.matmul(shares, values, precision="highest") - values).mean()


def _cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Each row's mean of ``-log p_ij`` over its positives j, and their number."""
    positives, negatives = pair_masks(labels)
    cross_entropy = masked_logsumexp(logits, positives | negatives) - masked_mean(logits, positives, axis=1)
    return cross_entropy, positives.sum(axis=1)


def _log_one_plus_sum(exponents: Array, mask: Array) -> Array:
    return jnp.where(mask.any(axis=1), jax.nn.softplus(masked_logsumexp(exponents, mask)), 0)


def _log_right(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Each row's log-probability of picking its own class, and whether it has a positive to pick."""
    positives, negatives = pair_masks(labels)
    counted = positives.any(axis=1)
    log_right = masked_logsumexp(logits, positives) - masked_logsumexp(logits, positives | negatives)
    return jnp.where(counted, log_right, 0), counted


def _farthest(pairwise: Array, positives: Array) -> Array:
    return jax.lax.stop_gradient(jnp.where(positives, pairwise, 0).max())


def _held_open(pairwise: Array, margin: Margin) -> Array:
    """Without a fixed margin the zero matrix is optimal; distances relative to their mean gain nothing by shrinking."""
    if margin not in (0, "adaptive"):
        return pairwise
    mean = pairwise.mean()
    return pairwise / jnp.where(mean == 0, 1, mean)
