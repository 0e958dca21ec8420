"""Learning from pairs and triplets, for unseen classes, with a network, and on small data; beside metric-learn.

    python bench/supervision.py pairs DATA.npz       MAP@R after 2,000 pairs or triplets
    python bench/supervision.py unseen DATA.npz      MAP@R on the half of the classes that was not learned from
    python bench/supervision.py lmnn DATA.npz        3-NN error with all rows split 70/30
    python bench/supervision.py network DATA.npz ... accuracy of a matrix, a network and extra trees
    python bench/supervision.py iris                 class separation, over ten seeds

DATA.npz holds X_train, y_train, X_test and y_test. metric-learn needs scikit-learn<1.8, so it runs in an environment
of its own: give that one's Python with --peer-python. bench/learning_speed.py has pytorch-metric-learning.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.ensemble import ExtraTreesClassifier

import metricknn as mk
from metricknn.data.schema import Schema
from metricknn.transforms.linear import Linear

PAIRS = 2000
PEER = """
import sys, numpy as np, metric_learn
np.save(sys.argv[2], eval("metric_learn." + sys.argv[3], {"metric_learn": metric_learn, **np.load(sys.argv[1])}))
"""


def peer(python: str, fit: str, **arrays: np.ndarray) -> mk.Projection:
    """The matrix that a call of metric-learn, such as ``NCA().fit(X, y)``, finds."""
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder, "given.npz")
        found = Path(folder, "matrix.npy")
        np.savez(given, **arrays)
        subprocess.run([python, "-W", "ignore", "-c", PEER, given, found, f"{fit}.components_"], check=True)
        matrix = np.load(found).real
    return mk.Projection(Schema(matrix.shape[1]), (Linear(matrix),))


def load(path: str) -> list[np.ndarray]:
    with np.load(path) as file:
        return [file[key] for key in ("X_train", "y_train", "X_test", "y_test")]


def header(*names: str) -> None:
    line(*names)
    line(*["---"] * len(names))


def line(*cells: Any) -> None:
    print("|", " | ".join(f"{100 * cell:.1f}" if isinstance(cell, float) else cell for cell in cells), "|", flush=True)


def map_at_r(rows: np.ndarray, labels: np.ndarray) -> float:
    """Each row is a query among the others."""
    return mk.evaluate(rows, labels, k_max=1, retrieval=True).retrieval["map_at_r"].value


def unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(float)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def verdict(projection: mk.Projection) -> str:
    return projection.notes[-1].partition(":")[0]


def pairs(arguments: argparse.Namespace) -> None:
    rows, labels, queries, truth = load(arguments.data[0])
    rng = np.random.default_rng(arguments.seed)
    numbers = np.arange(len(rows))
    anchors = rng.choice(numbers, PAIRS, replace=False)
    nearer = [rng.choice(numbers[(labels == labels[row]) & (numbers != row)]) for row in anchors]
    farther = [rng.choice(numbers[labels != labels[row]]) for row in anchors]
    triplets = np.column_stack([anchors, nearer, farther])
    both = np.concatenate([triplets[:, [0, 1]], triplets[:, [0, 2]]])
    similar = np.arange(len(both)) < PAIRS
    given = {
        "alike pairs": {"pairs": both[similar]},
        "alike and unlike pairs": {"pairs": both, "similar": similar},
        "triplets": {"triplets": triplets},
    }
    header("Supervision", "Method", "MAP@R", "Held-out AUC", "Verdict")
    line("none", "unit rows", map_at_r(unit(queries), truth), "", "")
    for kind, supervision in given.items():
        for method in arguments.methods or ["cosine-nca", "itml", "mmc", "rca"]:
            found = mk.learn(rows, method=method, seed=arguments.seed, **supervision)
            line(kind, method, map_at_r(found.transform(queries), truth), found.auc or "", verdict(found))
    if arguments.peer_python:
        fit = "ITML(max_iter=20).fit(X, y)"
        found = peer(arguments.peer_python, fit, X=unit(rows)[both], y=np.where(similar, 1, -1))
        line("alike and unlike pairs", "metric-learn's ITML", map_at_r(found.transform(unit(queries)), truth), "", "")


def unseen(arguments: argparse.Namespace) -> None:
    rows, labels, queries, truth = load(arguments.data[0])
    classes = np.unique(labels)
    seen = classes[: len(classes) // 2] if arguments.seen is None else np.array(arguments.seen, classes.dtype)
    taught = np.isin(labels, seen)
    new = ~np.isin(truth, seen)
    header("Method", "Validated on", "MAP@R", "Verdict")
    line("unit rows", "", map_at_r(unit(queries[new]), truth[new]), "")
    for method in arguments.methods or ["cosine-nca", "whiten", "lda"]:
        for validate in ("rows", "classes"):
            found = mk.learn(rows[taught], labels[taught], method, validate=validate, seed=arguments.seed)
            line(method, validate, map_at_r(found.transform(queries[new]), truth[new]), verdict(found))


def lmnn(arguments: argparse.Namespace) -> None:
    parts = load(arguments.data[0])
    rows = np.concatenate(parts[0::2])
    labels = np.concatenate(parts[1::2])
    errors: dict[str, list[float]] = {}
    for seed in range(arguments.seed, arguments.seed + arguments.splits):
        train, test = np.split(np.random.default_rng(seed).permutation(len(rows)), [round(0.7 * len(rows))])
        found = {"Euclidean": None, "lmnn": mk.learn(rows[train], labels[train], "lmnn", target_neighbors=3, seed=seed)}
        if arguments.peer_python:
            fit = "LMNN(n_neighbors=3, max_iter=100).fit(X, y)"
            found["metric-learn's LMNN"] = peer(arguments.peer_python, fit, X=rows[train], y=labels[train])
        for name, projection in found.items():
            split = rows[train], labels[train], rows[test], labels[test]
            result = mk.evaluate(*split, projection=projection, k=3, k_max=3, copies=False)
            errors.setdefault(name, []).append(1 - result.test_accuracy)
    header("Metric", "Error")
    for name, values in errors.items():
        line(name, f"{100 * np.mean(values):.2f}")


def network(arguments: argparse.Namespace) -> None:
    header("Table", "z-scores", "Matrix", "Network", "Network, all rows", "Extra trees")
    for path in arguments.data:
        data = load(path)
        plain = mk.Pipeline("zscore", k=1).fit(*data[:2]).projection
        matrix = mk.learn(*data[:2], seed=arguments.seed)
        layered = mk.learn(*data[:2], hidden=(256, 256), seed=arguments.seed)
        whole = mk.learn(*data[:2], hidden=(256, 256), holdout=0, seed=arguments.seed)
        projections = (plain, matrix, layered, whole)
        results = [mk.evaluate(*data, projection=found, cv="loo", copies=False) for found in projections]
        trees = ExtraTreesClassifier(300, random_state=arguments.seed).fit(*data[:2])
        line(Path(path).stem, *(result.test_accuracy for result in results), trees.score(*data[2:]))


def iris(arguments: argparse.Namespace) -> None:
    rows, labels = load_iris(return_X_y=True)

    def separation(projection: mk.Projection) -> float:
        """The mean distance within a class over that to the other classes, as in metric-learn's tests."""
        found = projection.transform(rows)
        classes = [labels == label for label in range(3)]
        return np.mean(
            [cdist(found[own], found[own]).mean() / cdist(found[own], found[~own]).mean() for own in classes]
        )

    header("Method", "Best seed", "Worst seed", "metric-learn")
    peers = {"nca": "NCA()", "lmnn": "LMNN(n_neighbors=4)", "mlkr": "MLKR()", "lfda": "LFDA()"}
    for method, estimator in peers.items():
        ours = [separation(mk.learn(rows, labels, method, seed=seed)) for seed in range(10)]
        theirs = ""
        if arguments.peer_python:
            theirs = f"{separation(peer(arguments.peer_python, f'{estimator}.fit(X, y)', X=rows, y=labels)):.3f}"
        line(method, f"{min(ours):.3f}", f"{max(ours):.3f}", theirs)


def main() -> None:
    tables = {table.__name__: table for table in (pairs, unseen, lmnn, network, iris)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=list(tables))
    parser.add_argument("data", nargs="*")
    parser.add_argument("--methods", nargs="+", help="for pairs and unseen")
    parser.add_argument("--seen", nargs="+", help="for unseen: the classes to learn from; by default the first half")
    parser.add_argument("--splits", type=int, default=3, help="for lmnn")
    parser.add_argument("--peer-python")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not arguments.data and arguments.table != "iris":
        parser.error(f"{arguments.table} needs DATA.npz")
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main()
