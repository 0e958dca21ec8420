"""Seeded data with class structure, in the shapes that the races use. Each gives references, labels and queries."""

from functools import partial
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


def unlabelled(rows, queries):
    rows = rows.astype(np.float32)
    labels = np.zeros(len(rows), int)
    return rows[:-queries], labels[:-queries], rows[-queries:], labels[-queries:]


def gaussian(references, queries, features):
    return unlabelled(np.random.default_rng(0).standard_normal((references + queries, features), np.float32), queries)


def token_vectors():
    """Real rows: the 250,037 x 384 token embeddings of a multilingual MiniLM, which is a download of 470 MB."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    path = hf_hub_download("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "model.safetensors")
    with safe_open(path, "np") as file:
        rows = file.get_tensor("embeddings.word_embeddings.weight")
    return unlabelled(rows[np.random.default_rng(0).permutation(len(rows))], 10_000)


CLIFFS = {
    "Gaussian rows": lambda rng, rows: rows,
    "60% zero rows": lambda rng, rows: rows * (rng.random((len(rows), 1)) > 0.6),
    "all rows equal": lambda rng, rows: rows[np.zeros(len(rows), int)],
    "20 distinct rows": lambda rng, rows: rows[rng.integers(20, size=len(rows))],
    "tight far clusters": lambda rng, rows: 1000 * rows[rng.integers(10, size=len(rows))] + rows / 100,
    "row scales from 1e-20 to 1e20": lambda rng, rows: rows * 10 ** rng.uniform(-20, 20, (len(rows), 1)),
    "ratings from 1 to 5": lambda rng, rows: rng.integers(1, 6, rows.shape),
}
"""What becomes of Gaussian rows, so that a filter meets ties, or differences that its precision cannot see."""


def cliff(name, references=50_000, queries=5_000, features=128):
    rng = np.random.default_rng(0)
    return unlabelled(CLIFFS[name](rng, rng.standard_normal((references + queries, features))), queries)


MADE = {
    "AwA2 shape": lambda: embeddings(22_393, 14_929, 2048, 50),
    "60,000 x 784 uint8": pixels,
    "1,000,000 x 128": lambda: embeddings(1_000_000, 2_000, 128, 100),
    "100,000 x 128": lambda: embeddings(100_000, 2_000, 128, 100),
    "100,000 x 16": lambda: embeddings(100_000, 10_000, 16, 20),
    "50,000 x 128, 10,000 classes": lambda: embeddings(50_000, 10_000, 128, 10_000),
    "token vectors": token_vectors,
    "heavy tails": heavy_tails,
    "near ties": near_ties,
    **{f"400,000 x {features}": partial(gaussian, 400_000, 100_000, features) for features in (2, 3, 8)},
    **{name: partial(cliff, name) for name in CLIFFS},
}


def make(name):
    """A set of `MADE`, or the split in the ``.npz`` file of that name as float32."""
    if name in MADE:
        return MADE[name]()
    with np.load(Path(name)) as file:
        codes = np.unique(np.r_[file["y_train"], file["y_test"]], return_inverse=True)[1]
        references, queries = (file[key].astype(np.float32) for key in ("X_train", "X_test"))
    return references, codes[: len(references)], queries, codes[len(references) :]
