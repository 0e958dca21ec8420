"""Slow, obvious float64 versions of the losses and of RMSProp. Nothing here imports the package.

Each loss takes the embeddings twice: margins and targets, through which no gradient flows, come from ``frozen``.
"""

from itertools import product
from math import exp, log

import naive_evaluation
import numpy as np


def squares(rows, relative=False):
    table = np.array([[sum((a - b) ** 2) for b in rows] for a in rows])
    return table / table.mean() if relative else table


def pairs(labels, same):
    return [(i, j) for i, j in product(range(len(labels)), repeat=2) if i != j and (labels[i] == labels[j]) == same]


def partners(labels, row, same):
    return [j for i, j in pairs(labels, same) if i == row]


def mean(values):
    return sum(values) / len(values) if values else 0.0


def lmnn(rows, frozen, labels, inputs, target_neighbors=4, mu=0.5, margin=0.1):
    d, before, terms = squares(rows, margin == 0), squares(inputs), []
    for i in range(len(rows)):
        for j in sorted(partners(labels, i, True), key=before[i].__getitem__)[:target_neighbors]:
            push = sum(max(0, margin + d[i, j] - d[i, other]) for other in partners(labels, i, False))
            terms.append((1 - mu) * d[i, j] + mu * push)
    return mean(terms)


def contrastive(rows, frozen, labels, margin=0.8, positive_margin=0.6):
    d = np.sqrt(squares(rows))
    if margin == "adaptive":
        fixed = np.sqrt(squares(frozen))
        d, margin, positive_margin = d / d.mean(), max(fixed[pair] for pair in pairs(labels, True)) / fixed.mean(), 0
    pull = [d[pair] - positive_margin for pair in pairs(labels, True) if d[pair] > positive_margin]
    return mean(pull) + mean([margin - d[pair] for pair in pairs(labels, False) if d[pair] < margin])


def semihard(rows, frozen, labels, margin=0.1, band=False):
    d = squares(rows, margin == 0)
    gaps = [d[a, p] - d[a, n] for a, p in pairs(labels, True) for n in range(len(rows)) if labels[n] != labels[a]]
    return mean([gap + margin for gap in gaps if gap + margin > 0 and (gap < 0 or not band)])


def semihard_lite(rows, frozen, labels, margin=0.1):
    d, terms = squares(rows, margin == 0), []
    for a in range(len(rows)):
        if (near := partners(labels, a, True)) and (far := partners(labels, a, False)):
            terms.append(max(0, max(d[a, near]) - min(d[a, far]) + margin))
    return mean(terms)


def binomial(rows, frozen, labels, margin, alpha, negative_cost):
    similarity, fixed = -squares(rows), -squares(frozen)
    positives, negatives = pairs(labels, True), pairs(labels, False)
    if margin == "adaptive":
        beta_positive, beta_negative = max(fixed[pair] for pair in negatives), min(fixed[pair] for pair in positives)
    else:
        beta_positive = beta_negative = -margin
    pull = [log(1 + exp(-alpha * (similarity[pair] - beta_positive))) for pair in positives]
    push = [log(1 + exp(alpha * negative_cost * (similarity[pair] - beta_negative))) for pair in negatives]
    return mean(pull) + mean(push)


def own_class_shares(logits, labels):
    """For each row that has a positive, the softmax's shares for the other rows of its class."""
    shares = []
    for i in range(len(labels)):
        total = sum(exp(logits[i, j]) for j in range(len(labels)) if j != i)
        if near := partners(labels, i, True):
            shares.append([exp(logits[i, j]) / total for j in near])
    return shares


def nca(rows, frozen, labels, loss_temperature):
    return mean([1 - sum(shares) for shares in own_class_shares(-squares(rows) / loss_temperature, labels)])


def cosine_nca(rows, frozen, labels, loss_temperature):
    cosines = np.array([[a @ b / np.sqrt((a @ a) * (b @ b)) for b in rows] for a in rows])
    return mean([-log(sum(shares)) for shares in own_class_shares(cosines / loss_temperature, labels)])


def mcml(rows, frozen, labels, loss_temperature):
    every = own_class_shares(-squares(rows) / loss_temperature, labels)
    return mean([sum(log(1 / len(shares) / share) / len(shares) for share in shares) for shares in every])


def gradient(function, point, step=1e-6):
    """Central differences."""
    slopes = np.zeros_like(point)
    for index in np.ndindex(point.shape):
        nudge = np.zeros_like(point)
        nudge[index] = step
        slopes[index] = (function(point + nudge) - function(point - nudge)) / (2 * step)
    return slopes


def rmsprop(gradient_at, point, rate, steps):
    """PyTorch's RMSprop with its defaults."""
    average = np.zeros_like(point)
    for _ in range(steps):
        slopes = gradient_at(point)
        average = 0.99 * average + 0.01 * slopes**2
        point = point - rate * slopes / (np.sqrt(average) + 1e-8)
    return point


def blobs(n=90, d=5, classes=3, gap=2.0, seed=0):
    return naive_evaluation.blobs(n, d, classes, gap, seed)


def noisy_blobs(seed=0):
    """Classes that plain k-NN cannot find: eight loud features of noise, mixed into all ten."""
    rows, labels = blobs(150, d=10, gap=3.0, seed=seed)
    rows[:, 2:] *= 5
    return rows @ np.linalg.qr(np.random.default_rng(9).normal(size=(10, 10)))[0], labels


def one_nn(references, labels, queries, truth):
    """The share of queries whose nearest reference has their label."""
    return np.mean([labels[((references - query) ** 2).sum(axis=1).argmin()] for query in queries] == truth)
