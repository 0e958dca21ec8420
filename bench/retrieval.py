"""Retrieval: scores and times beside the peers', each contender in a process of its own.

    python bench/retrieval.py race [DATA.npz]    full mAP, on DATA or on simulated rows of Market-1501's shape
    python bench/retrieval.py rerank DATA.npz    400 of its test rows search 1,600 others
    python bench/retrieval.py dino DATA.npz      DINO's table, beside its protocol in PyTorch
    python bench/retrieval.py judged JUDGED.npz  scores beside trec_eval's, and learning from 60% of the queries

DATA.npz holds X_train, y_train, X_test and y_test. JUDGED.npz holds documents, queries and relevant.
The peers come with the extra "bench".
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np

import metricknn as mk


def line(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def labelled(path: str | None) -> tuple[np.ndarray, ...]:
    """References, their classes, queries and theirs. The simulation has 750 identities in 128 of 2,048 directions."""
    if path:
        with np.load(path) as file:
            classes, labels = np.unique(file["y_train"], return_inverse=True)
            rows, queries = (file[name].astype(np.float32) for name in ("X_train", "X_test"))
            return rows, labels, queries, classes.searchsorted(file["y_test"])
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    labels = np.arange(23_400) % 750
    rows = (normal((750, 128))[labels] + 1.4 * normal((23_400, 128))) @ normal((128, 2048)) + 4 * normal((23_400, 2048))
    return rows[:20_000], labels[:20_000], rows[20_000:], labels[20_000:]


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def our_map(rows, labels, queries, truth, rerank=None) -> float:
    found = mk.evaluate_retrieval(rows, queries, labels=labels, query_labels=truth, metric="cosine", rerank=rerank)
    return found.scores["map"].value


def numpy_map(dtype, rows, labels, queries, truth) -> float:
    """A product, a sort and a loop, as the scripts of re-identification have them."""
    rows, queries = (unit(part.astype(dtype, copy=False)) for part in (rows, queries))
    ranks = np.arange(1, len(rows) + 1)
    precisions = []
    for order, label in zip(np.argsort(1 - queries @ rows.T, axis=1), truth, strict=True):
        hits = labels[order] == label
        precisions.append((hits.cumsum() / ranks * hits).sum() / hits.sum())
    return np.mean(precisions)


def pml_map(*data) -> float:
    import torch
    from pytorch_metric_learning.distances import CosineSimilarity
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
    from pytorch_metric_learning.utils.inference import CustomKNN

    rows, labels, queries, truth = map(torch.from_numpy, data)
    calculator = AccuracyCalculator(("mean_average_precision",), knn_func=CustomKNN(CosineSimilarity()))
    return calculator.get_accuracy(queries, truth, rows, labels)["mean_average_precision"]


def our_table(*data) -> list[float]:
    table = mk.knn_table(*data)
    return [top[k].value for k in table.top1 for top in (table.top1, table.top5)]


def torch_table(*data) -> list[float]:
    """One search for each K, in a hundred chunks of queries."""
    import torch

    rows, labels, queries, truth = map(torch.from_numpy, data)
    rows, queries = map(torch.nn.functional.normalize, (rows, queries))
    table = []
    for k in (10, 20, 100, 200):
        firsts = []
        for chunk in queries.chunk(100):
            cosines, nearest = (chunk @ rows.T).topk(k)
            votes = torch.zeros(len(chunk), labels.max() + 1).scatter_add_(1, labels[nearest], (cosines / 0.07).exp())
            firsts.append(votes.sort(1, True).indices[:, :5])
        hits = (torch.cat(firsts) == truth[:, None]).numpy()
        table += [hits[:, 0].mean(), hits.any(axis=1).mean()]
    return table


def best_time(contender, path: str | None, repeats: int) -> tuple[object, float]:
    data = labelled(path)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = contender(*data)
        times.append(time.perf_counter() - start)
    return answer, min(times)


def run(contenders: dict, arguments: argparse.Namespace) -> None:
    line("Contender", "Scores, %", "Best seconds", "Ours over theirs")
    ours = None
    for name, contender in contenders.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            answer, seconds = pool.submit(best_time, contender, arguments.data, arguments.repeats).result()
        ours = ours or seconds
        line(name, " ".join(f"{100 * value:.4f}" for value in np.ravel(answer)), seconds, ours / seconds)


def race(arguments: argparse.Namespace) -> None:
    by_numpy = {f"NumPy, {dtype}": partial(numpy_map, dtype) for dtype in ("float32", "float64")}
    run({"metricknn": our_map, **by_numpy, "pytorch-metric-learning": pml_map}, arguments)


def dino(arguments: argparse.Namespace) -> None:
    run({"metricknn": our_table, "PyTorch": torch_table}, arguments)


def rerank(arguments: argparse.Namespace) -> None:
    *_, rows, labels = labelled(arguments.data)
    line("Re-ranking", "mAP, % (mean of 5 draws)", "Least", "Most")
    for name in (None, "query-expansion", "k-reciprocal"):
        draws = (np.split(np.random.default_rng(seed).permutation(len(rows))[:2000], [400]) for seed in range(5))
        found = [100 * our_map(rows[known], labels[known], rows[asked], labels[asked], name) for asked, known in draws]
        line(name, np.mean(found), min(found), max(found))


def judged(arguments: argparse.Namespace) -> None:
    import pytrec_eval

    with np.load(arguments.data) as file:
        documents, queries, pairs = (file[name] for name in ("documents", "queries", "relevant"))
    score = partial(mk.evaluate_retrieval, documents, queries)
    ours = score(relevant=pairs, metric="cosine").scores
    cosines = unit(queries.astype(float)) @ unit(documents.astype(float)).T
    # pytrec_eval holds its scores in float32, in which some cosines would tie. So it is given their order.
    orders = enumerate(np.argsort(-cosines, axis=1, kind="stable"))
    lists = {str(query): {str(row): -rank for rank, row in enumerate(order)} for query, order in orders}
    qrels = {str(query): {str(row): 1 for row in pairs[pairs[:, 0] == query, 1]} for query in set(pairs[:, 0])}
    names = {"map": "map", "mrr": "recip_rank", "ndcg_at_10": "ndcg_cut_10", "recall_at_100": "recall_100"}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(lists).values()
    line("Score", "metricknn", "Less trec_eval's")
    for key, name in names.items():
        line(key, ours[key].value, ours[key].value - np.mean([one[name] for one in theirs]))
    line("Seed", "Plain nDCG@10 of the other queries", "Gain", "Verdict")
    for seed in range(arguments.seeds):
        teaches = (np.random.default_rng(seed).random(len(queries)) < 0.6)[pairs[:, 0]]
        projection = mk.learn(documents, queries=queries, relevant=pairs[teaches], seed=seed)
        plain = score(relevant=pairs[~teaches], metric="cosine")
        gain = score(relevant=pairs[~teaches], projection=projection).against(plain).gain
        line(seed, plain.scores["ndcg_at_10"].value, gain.value, projection.notes[-1])


def main() -> None:
    tables = {table.__name__: table for table in (race, rerank, dino, judged)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=list(tables))
    parser.add_argument("data", nargs="?")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main()
