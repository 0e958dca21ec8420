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
    return mean([-log(sum(shares)) for shares in own_class_shares(cosines(rows, rows) / loss_temperature, labels)])


def mcml(rows, frozen, labels, loss_temperature):
    every = own_class_shares(-squares(rows) / loss_temperature, labels)
    return mean([sum(log(1 / len(shares) / share) / len(shares) for share in shares) for shares in every])


def cosines(rows, others):
    return np.array([[a @ b / np.sqrt((a @ a) * (b @ b)) for b in others] for a in rows])


def supcon(rows, frozen, labels, loss_temperature):
    every = own_class_shares(cosines(rows, rows) / loss_temperature, labels)
    return mean([mean([-log(share) for share in shares]) for shares in every])


def multi_similarity(rows, frozen, labels, alpha, beta, margin):
    s, terms = cosines(rows, rows), []
    for i in range(len(rows)):
        pull = log(1 + sum(exp(-alpha * (s[i, j] - margin)) for j in partners(labels, i, True))) / alpha
        push = log(1 + sum(exp(beta * (s[i, j] - margin)) for j in partners(labels, i, False))) / beta
        terms.append(pull + push)
    return mean(terms)


def proxy_nca(rows, frozen, labels, proxies, loss_temperature):
    weights = np.exp(cosines(rows, proxies) / loss_temperature)
    return mean([-log(row[label] / sum(row)) for row, label in zip(weights, labels, strict=True)])


def arcface(rows, frozen, labels, proxies, margin, scale):
    terms = []
    for row, label in zip(cosines(rows, proxies), labels, strict=True):
        angle = np.arccos(row[label])
        row[label] = np.cos(angle + margin) if angle + margin <= np.pi else row[label] - margin * np.sin(margin)
        terms.append(log(sum(np.exp(scale * row))) - scale * row[label])
    return mean(terms)


def mlkr(rows, values, loss_temperature):
    weights = np.exp(-squares(rows) / loss_temperature) * (1 - np.eye(len(rows)))
    return np.mean([(row @ values / sum(row) - own) ** 2 for row, own in zip(weights, values, strict=True)])


def local_scatters(rows, labels, neighbors):
    """LFDA's scatter between and within classes, pair by pair as Sugiyama defines them."""
    d, n = squares(rows), len(rows)
    reach = [sorted(d[i, labels == labels[i]])[: neighbors + 1][-1] ** 0.5 for i in range(n)]
    between, within = np.zeros((2, rows.shape[1], rows.shape[1]))
    for i, j in pairs(labels, False):
        between += np.outer(rows[i] - rows[j], rows[i] - rows[j]) / n / 2
    for i, j in pairs(labels, True):
        term = exp(-d[i, j] / (reach[i] * reach[j])) * np.outer(rows[i] - rows[j], rows[i] - rows[j]) / 2
        between += term * (1 / n - 1 / sum(labels == labels[i]))
        within += term / sum(labels == labels[i])
    return between, within


def network(row, mean, matrix, layers, biases):
    units = row - mean
    for layer, bias in zip(layers[:-1], biases, strict=True):
        units = np.array([value * min(1, max(0, value / 4 + 0.5)) for value in layer @ units + bias])
    return matrix @ (row - mean) + layers[-1] @ units


def map_at_r(rows, labels):
    """Each row is a query among the others."""
    terms = []
    for i, row in enumerate(rows):
        ranked = [j for j in ((rows - row) ** 2).sum(axis=1).argsort() if j != i]
        hits = labels[ranked[: sum(labels == labels[i]) - 1]] == labels[i]
        terms.append(sum(hits * hits.cumsum() / np.arange(1, len(hits) + 1)) / len(hits))
    return mean(terms)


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
