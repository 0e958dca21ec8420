"""Slow, obvious float64 versions of the search and the vote. Nothing here imports metricknn."""

import numpy as np


def unit(rows):
    largest = np.abs(rows).max(axis=1, keepdims=True)
    rows = rows / np.where(largest > 0, largest, 1)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def p_norm(gaps, p):
    """Of each row. Plain where the powers stay in range, so that equal sums of whole numbers tie."""
    gaps = np.abs(gaps)
    top = gaps.max(axis=1)
    if p == np.inf:
        return top
    with np.errstate(over="ignore", under="ignore"):
        sums = (gaps**p).sum(axis=1)
        scaled = top * ((gaps / np.where(top > 0, top, 1)[:, None]) ** p).sum(axis=1) ** (1 / p)
        return np.where((sums > 1e-250) & (sums < 1e250), sums ** (1 / p), scaled)


def log_ratio(a, b):
    return np.sign(a - b) * np.log1p(np.abs(a - b) / np.minimum(a, b))


def ratio(top, bottom):
    return np.divide(top, bottom, out=np.zeros(top.shape), where=top != 0)


def jensen_shannon(p, q):
    """Of each row of p. The two logarithms cancel for close shares, where their series is summed instead."""
    mean = (p + q) / 2
    skew = ratio(p - q, p + q)
    logs = sum(share * np.log(np.where(share > 0, ratio(share + 0 * mean, mean), 1)) for share in (p, q))
    series = mean * sum(skew ** (2 * n) / (n * (2 * n - 1)) for n in range(1, 9))
    return np.sqrt(np.where(np.abs(skew) < 0.1, series, logs).sum(axis=1) / 2)


def haversine(x, q):
    sines = np.sin((x - q) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(sines[:, 0] + np.cos(x[:, 0]) * np.cos(q[0]) * sines[:, 1]).clip(0, 1))


def rows_for(metric, rows):
    """Rows that the metric is defined for, from rows that are not negative."""
    if metric == "haversine":
        return rows[:, :2] % 1.5
    if metric in ("hamming", "jaccard"):
        return np.floor(3 * rows)
    return np.floor(100 * rows % 256) if metric == "packed-hamming" else rows


def distances(references, queries, metric="euclidean", p=None, matrix=None, smoothing=0.1):
    """Shaped (queries, references)."""
    references, queries = np.array(references, np.float64), np.array(queries, np.float64)
    if metric in ("cosine", "correlation"):
        if metric == "correlation":
            references, queries = (
                (rows - rows.mean(axis=1, keepdims=True)) * (np.ptp(rows, axis=1, keepdims=True) > 0)
                for rows in (references, queries)
            )
        blank = ~queries.any(axis=1)[:, None] | ~references.any(axis=1)
        return np.where(blank, 1.0, (distances(unit(references), unit(queries), "sqeuclidean") / 2).clip(max=2))
    if metric == "mahalanobis" and matrix is None:
        matrix = np.linalg.pinv(np.cov(references.T), rcond=1e-11, hermitian=True)
    if metric in ("kl", "itakura-saito"):
        shift = smoothing * references.mean()
        references, queries = references + shift, queries + shift
    if metric == "jensen-shannon":
        references, queries = (
            ratio(rows, rows.sum(axis=1, keepdims=True)) for rows in (unit(references), unit(queries))
        )
    x = references
    formula = {
        "euclidean": lambda q: p_norm(x - q, 2),
        "sqeuclidean": lambda q: ((x - q) ** 2).sum(axis=1),
        "manhattan": lambda q: p_norm(x - q, 1),
        "chebyshev": lambda q: p_norm(x - q, np.inf),
        "minkowski": lambda q: p_norm(x - q, p),
        "hellinger": lambda q: p_norm(np.sqrt(x) - np.sqrt(q), 2) / np.sqrt(2),
        "mahalanobis": lambda q: np.sqrt((((x - q) @ matrix) * (x - q)).sum(axis=1).clip(0)),
        "kl": lambda q: (q * log_ratio(q, x) - (q - x)).clip(0).sum(axis=1),
        "itakura-saito": lambda q: ((q - x) / x - log_ratio(q, x)).clip(0).sum(axis=1),
        "inner-product": lambda q: -(x * q).sum(axis=1),
        "hamming": lambda q: (x != q).mean(axis=1),
        "packed-hamming": lambda q: np.unpackbits((x.astype(int) ^ q.astype(int)).astype(np.uint8), axis=1).sum(axis=1),
        "jaccard": lambda q: ratio(((x != 0) ^ (q != 0)).sum(axis=1), ((x != 0) | (q != 0)).sum(axis=1)),
        "canberra": lambda q: ratio(np.abs(x - q), np.abs(x) + np.abs(q)).sum(axis=1),
        "bray-curtis": lambda q: ratio(np.abs(x - q).sum(axis=1), np.abs(x + q).sum(axis=1)),
        "jensen-shannon": lambda q: jensen_shannon(x, q),
        "haversine": lambda q: haversine(x, q),
    }[metric]
    return np.array([formula(q) for q in queries], np.float64)


def without_own_group(table, groups=None):
    groups = np.arange(len(table)) if groups is None else np.asarray(groups)
    return np.where(groups[:, None] == groups, np.inf, table)


def assert_same_answer(found, table, exact_ranks=None, rtol=1e-11, atol=0.0):
    """``found`` keeps the promise against the true ``table``: exact up to ``exact_ranks``, and within 1e-3 beyond."""
    found_distances, indices = found
    k = indices.shape[1]
    exact_ranks = k if exact_ranks is None else exact_ranks
    assert indices.min() >= 0
    assert all(len(set(row)) == k for row in indices.tolist()), "a reference appears twice"
    assert (np.diff(found_distances, axis=1) >= 0).all(), "distances decrease"
    tolerance = np.where(np.arange(k) < exact_ranks, rtol, 1e-3)
    true, best = np.take_along_axis(table, indices, axis=1), np.sort(table, axis=1)[:, :k]
    assert (np.abs(true - best) <= tolerance * np.abs(best) + atol).all(), "wrong neighbours"
    assert (np.abs(found_distances - true) <= tolerance * np.abs(true) + atol).all(), "wrong distances"
    tied = np.diff(found_distances[:, :exact_ranks], axis=1) == 0
    assert (np.diff(indices[:, :exact_ranks], axis=1)[tied] > 0).all(), "a tie went to the higher row"


def ranking(table, k):
    return np.argsort(table, axis=1, kind="stable")[:, :k]


def weights(near, vote, temperature):
    if vote == "distance":
        return (near == 0).astype(float) if near[0] == 0 else 1 / near
    return np.exp(-(near - near[0]) / temperature) if vote == "softmax" else np.ones(len(near))


def elect(near, labels, vote="uniform", ties="first", temperature=0.07, sizes=None):
    """The winner among neighbours at distances ``near`` with these labels. ``sizes`` divides each label's total."""
    totals, reached = {}, {}
    for rank, (label, weight) in enumerate(zip(labels, weights(near, vote, temperature), strict=True)):
        if weight > 0:
            totals[label], reached[label] = totals.get(label, 0) + weight, rank
    if sizes:
        totals = {label: total / sizes[label] for label, total in totals.items()}
    tied = [label for label in totals if totals[label] == max(totals.values())]
    return min(tied, key=reached.get) if ties == "first" else min(tied)


def predictions(table, labels, k_max, **vote):
    """Shaped (queries, k_max): each query's label at every K."""
    labels = np.asarray(labels)
    return np.array(
        [
            [elect(row[order[:k]], labels[order[:k]].tolist(), **vote) for k in range(1, k_max + 1)]
            for row, order in zip(table, ranking(table, k_max), strict=True)
        ]
    )
