"""Seeded data with class structure, in the shapes that the races use. Each gives references, labels and queries."""

from pathlib import Path

import numpy as np


def embeddings(references, queries, features, classes, seed=0):
    """Like a ReLU network's features: class means, a few dozen shared directions of falling size, and noise."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=references + queries)
    rank = min(features, 64)
    directions = rng.standard_normal((rank, features), np.float32) * (
        0.4 / np.arange(1, rank + 1, dtype="f4")[:, None] ** 0.5
    )
    means = 0.5 * rng.standard_normal((classes, features), np.float32)
    rows = np.empty((len(labels), features), np.float32)
    for start in range(0, len(rows), 4096):
        part = rows[start : start + 4096]
        rng.standard_normal(dtype=np.float32, out=part)
        part *= 0.6
        part += means[labels[start : start + 4096]] + rng.standard_normal((len(part), rank), np.float32) @ directions
    np.maximum(rows, 0 if features > 16 else -np.inf, out=rows)
    return rows[:references], labels[:references], rows[references:], labels[references:]


def pixels():
    references, labels, queries, truth = embeddings(60_000, 5_000, 784, 10)
    references, queries = (np.minimum(80 * rows, 255).astype(np.uint8) for rows in (references, queries))
    return references, labels, queries, truth


def heavy_tails():
    """A few huge values set each row's scale, and rounding blurs all the others."""
    rows = np.random.default_rng(0).standard_cauchy((26_000, 512)).astype(np.float32)
    return rows[:20_000], np.zeros(20_000, int), rows[20_000:], np.zeros(6_000, int)


def near_ties():
    """Twenty tight clusters: within one, all distances are lost in the rounding."""
    rng = np.random.default_rng(0)
    labels = rng.integers(20, size=26_000)
    rows = (rng.normal(size=(20, 512))[labels] + 1e-3 * rng.normal(size=(26_000, 512))).astype(np.float32)
    return rows[:20_000], labels[:20_000], rows[20_000:], labels[20_000:]


MADE = {
    "AwA2 shape": lambda: embeddings(22_393, 14_929, 2048, 50),
    "60,000 x 784 uint8": pixels,
    "1,000,000 x 128": lambda: embeddings(1_000_000, 2_000, 128, 100),
    "100,000 x 128": lambda: embeddings(100_000, 2_000, 128, 100),
    "100,000 x 16": lambda: embeddings(100_000, 10_000, 16, 20),
    "50,000 x 128, 10,000 classes": lambda: embeddings(50_000, 10_000, 128, 10_000),
    "heavy tails": heavy_tails,
    "near ties": near_ties,
}


def make(name):
    """A set of `MADE`, or the split in the ``.npz`` file of that name, as float32."""
    if name in MADE:
        return MADE[name]()
    with np.load(Path(name)) as file:
        codes = np.unique(np.r_[file["y_train"], file["y_test"]], return_inverse=True)[1]
        references, queries = (file[key].astype(np.float32) for key in ("X_train", "X_test"))
    return references, codes[: len(references)], queries, codes[len(references) :]
