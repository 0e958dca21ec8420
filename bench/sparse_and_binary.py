"""Races on sparse rows against scikit-learn, and on binary codes against Faiss. Prints a Markdown table.

    python bench/sparse_and_binary.py [--only TEXT] [--rounds 3]

Each contender has a process of its own and is warmed up. Its best time counts, building its index included.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Race(NamedTuple):
    name: str
    rows: Callable
    queries: int
    metric: str
    k: int
    peer: str


def texts(count, vocabulary, words, exponent):
    """TF-IDF rows of unit length. A word's frequency falls as its rank to that power: 1 is Zipf's law."""
    random = np.random.default_rng(0)
    frequencies = np.arange(1.0, vocabulary + 1) ** -exponent
    columns = random.permutation(vocabulary)[
        random.choice(vocabulary, count * words, p=frequencies / frequencies.sum())
    ]
    places = np.repeat(np.arange(count), words).astype(np.int32), columns.astype(np.int32)
    rows = sparse.csr_array((np.ones(count * words), places), shape=(count, vocabulary))
    rows.data *= 1 + np.log(count / np.bincount(rows.indices)[rows.indices])
    rows.data /= np.repeat(np.sqrt((rows * rows).sum(axis=1)), np.diff(rows.indptr))
    return rows


def codes(count, bits, packed=True):
    rows = np.random.default_rng(0).integers(256, size=(count, bits // 8), dtype=np.uint8)
    return rows if packed else np.unpackbits(rows, axis=1).view(bool)


SMALL = partial(texts, 4000, 20_000, 60, 1.0)
LARGE = partial(texts, 22_000, 100_000, 100, 1.0)
RARE = partial(texts, 22_000, 100_000, 20, 0.0)
RACES = [
    *(Race("3,000 x 20,000, 60 words", SMALL, 1000, metric, 10, "scikit-learn") for metric in ("euclidean", "cosine")),
    *(
        Race("20,000 x 100,000, 100 words", LARGE, 2000, metric, 10, "scikit-learn")
        for metric in ("euclidean", "cosine", "inner-product")
    ),
    *(
        Race("20,000 x 100,000, 20 rare words", RARE, 2000, metric, k, "scikit-learn")
        for metric in ("euclidean", "cosine")
        for k in (10, 100)
    ),
    *(
        Race(f"1,000,000 x {bits} bits", partial(codes, 1_000_500, bits), 500, "packed-hamming", 10, "Faiss")
        for bits in (64, 256)
    ),
    Race("100,000 x 1,024 bits", partial(codes, 101_000, 1024), 1000, "packed-hamming", 100, "Faiss"),
    Race("100,000 x 256 booleans", partial(codes, 102_000, 256, False), 2000, "hamming", 10, "Faiss"),
]


def ours(references, queries, metric, k):
    import metricknn as mk

    return mk.nearest(references, queries, k=k, metric=metric, backend="cpu").distances


def scikit_learn(references, queries, metric, k):
    """It has no inner product; on these unit rows its cosine does the same work."""
    from sklearn.neighbors import NearestNeighbors

    name = "cosine" if metric == "inner-product" else metric
    distances, _ = NearestNeighbors(n_neighbors=k, metric=name).fit(references).kneighbors(queries)
    return distances - (metric == "inner-product")


def faiss(references, queries, metric, k):
    import faiss

    divisor = 1
    if metric == "hamming":
        divisor = references.shape[1]
        references = np.packbits(references, axis=1)
        queries = np.packbits(queries, axis=1)
    index = faiss.IndexBinaryFlat(8 * references.shape[1])
    index.add(references)
    return index.search(queries, k)[0] / divisor


def run(contender, race, rounds):
    """In the contender's process: its best time, the most that it allocates through Python, and its distances."""
    rows = race.rows()
    call = partial(contender, rows[race.queries :], rows[: race.queries], race.metric, race.k)
    contender(rows[:500], rows[:5], race.metric, race.k)
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        distances = call()
        times.append(time.perf_counter() - start)
    if not sparse.issparse(rows):  # Faiss allocates where Python cannot see
        return min(times), "", distances
    tracemalloc.start()
    call()
    return min(times), f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}", distances


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="run the races whose names hold this text")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| References | Queries | Metric | k | Seconds | MB | Peer | Its seconds | Its MB | Largest difference |")
    print("|---|--:|---|--:|--:|--:|---|--:|--:|--:|")
    for race in (race for race in RACES if options.only in race.name):
        results = []
        for contender in (ours, faiss if race.peer == "Faiss" else scikit_learn):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                results.append(process.submit(run, contender, race, options.rounds).result())
        (seconds, size, found), (peer_seconds, peer_size, peer_found) = results
        cells = [race.name, f"{race.queries:,}", race.metric, race.k, f"{seconds:.3f}", size, race.peer]
        cells += [f"{peer_seconds:.3f}", peer_size, f"{np.abs(found - peer_found).max():.0e}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
