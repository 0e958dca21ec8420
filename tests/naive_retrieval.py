"""Slow, obvious retrieval in float64, from whole matrices of distances. Nothing here is ours."""

import numpy as np


def squared(queries, references):
    return ((np.asarray(queries, float)[:, None] - references) ** 2).sum(axis=2)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def scores(distances, grades, hidden=None, at=(1, 5, 10, 100)):
    """The mean of each score over the queries that have anything to find. ``hidden`` marks pairs that never meet."""
    hidden = np.zeros(distances.shape, bool) if hidden is None else hidden
    found = []
    for line, gains, unseen in zip(distances, grades, hidden, strict=True):
        gains = [max(float(gains[row]), 0) for row in np.argsort(line, kind="stable") if not unseen[row]]
        ranks = [rank for rank, gain in enumerate(gains, 1) if gain]
        if not (r := len(ranks)):
            continue
        one = {
            "map": sum(hits / rank for hits, rank in enumerate(ranks, 1)) / r,
            "mrr": 1 / ranks[0],
            "precision_at_1": ranks[0] == 1,
            "r_precision": sum(rank <= r for rank in ranks) / r,
            "map_at_r": sum(hits / rank for hits, rank in enumerate(ranks, 1) if rank <= r) / r,
        }
        for k in at:
            one[f"hit_at_{k}"] = ranks[0] <= k
            one[f"recall_at_{k}"] = sum(rank <= k for rank in ranks) / r
            one[f"ndcg_at_{k}"] = _dcg(gains[:k]) / _dcg(sorted(gains, reverse=True)[:k])
        found.append(one)
    return {name: np.mean([one[name] for one in found]) for name in found[0]}


def _dcg(gains):
    return sum(gain / np.log2(1 + rank) for rank, gain in enumerate(gains, 1))


def k_reciprocal(rows, k1=20, k2=6, weight=0.3):
    """Zhong et al.'s distances among all the rows."""
    distances = squared(rows, rows)
    distances /= distances.max(axis=1, keepdims=True)
    order = np.argsort(distances, axis=1, kind="stable")

    def reciprocal(row, k):
        return {other for other in order[row, : k + 1] if row in order[other, : k + 1]}

    halves = [reciprocal(row, round(k1 / 2)) for row in range(len(rows))]
    codes = np.zeros(distances.shape)
    for row in range(len(rows)):
        own = reciprocal(row, k1)
        members = list(own.union(*(halves[one] for one in own if len(halves[one] & own) > 2 / 3 * len(halves[one]))))
        codes[row, members] = np.exp(-distances[row, members])
    codes = (codes / codes.sum(axis=1, keepdims=True))[order[:, :k2]].mean(axis=1)
    jaccard = [1 - np.minimum(code, codes).sum(axis=1) / np.maximum(code, codes).sum(axis=1) for code in codes]
    return weight * distances + (1 - weight) * np.array(jaccard)


def dino(references, labels, queries, truth, k, temperature=0.07):
    """Top-1 and top-5 accuracy of the weighted vote, for labels that are numbers from 0."""
    right = []
    for cosines, label in zip(unit(queries) @ unit(references).T, truth, strict=True):
        nearest = np.argsort(-cosines, kind="stable")[:k]
        votes = np.bincount(labels[nearest], np.exp(cosines[nearest] / temperature), labels.max() + 1)
        order = np.argsort(-votes, kind="stable")
        right.append((label == order[0], label in order[: min(5, k)]))
    return np.mean(right, axis=0)
