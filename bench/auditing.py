"""How well flipped labels are found, and how quickly, beside cleanlab.

    python bench/auditing.py DATA.npz [--share 0.05] [--seeds 3] [--cleanlab PYTHON]

DATA.npz holds X_train and y_train. PYTHON is an interpreter that has cleanlab. Each contender runs in a process of its
own. Labels are flipped to any other class, and then to the class of the nearest row of another class, which is harder.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, pairwise_distances


def metricknn(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    import metricknn as mk

    return mk.audit(rows, labels).suspicion


def cleanlab_with_probe(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Its recommended use: a classifier's out-of-fold probabilities. The rows are unit and centred, and C is 10."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import normalize

    prepared = normalize(rows)
    prepared -= prepared.mean(axis=0)
    chances = cross_val_predict(LogisticRegression(C=10, max_iter=300), prepared, labels, method="predict_proba")
    return -get_label_quality_scores(labels, chances)


def cleanlab_with_neighbors(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Its use without a model: out-of-fold shares among 10 neighbours."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.model_selection import cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier

    chances = cross_val_predict(KNeighborsClassifier(10, metric="cosine"), rows, labels, method="predict_proba")
    return -get_label_quality_scores(labels, chances)


CONTENDERS = {contender.__name__: contender for contender in (metricknn, cleanlab_with_probe, cleanlab_with_neighbors)}


def flips(rows: np.ndarray, codes: np.ndarray, share: float, seed: int) -> np.ndarray:
    """The labels with random flips, and with flips to a near class."""
    random = np.random.default_rng(seed)
    chosen = random.choice(len(codes), round(share * len(codes)), replace=False)
    classes = codes.max() + 1
    labels = np.array([codes, codes])
    labels[0, chosen] = (codes[chosen] + random.integers(1, classes, len(chosen))) % classes
    distances = pairwise_distances(rows[chosen], rows)
    distances[codes[chosen, None] == codes] = np.inf
    labels[1, chosen] = codes[distances.argmin(axis=1)]
    return labels


def race(name: str, path: str) -> None:
    """Print the mean average precision under each kind of flip, and the median seconds of a run."""
    with np.load(path) as file:
        rows, codes, trials = file["rows"], file["codes"], file["trials"]
    precisions = []
    seconds = []
    for labels in trials.reshape(-1, len(codes)):
        start = time.perf_counter()
        suspicion = CONTENDERS[name](rows, labels)
        seconds.append(time.perf_counter() - start)
        precisions.append(average_precision_score(labels != codes, suspicion))
    print(json.dumps([*np.reshape(precisions, (-1, 2)).mean(axis=0), np.median(seconds)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cleanlab", default=sys.executable)
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.contender:
        race(arguments.contender, arguments.data)
        return
    with np.load(arguments.data) as file:
        rows = file["X_train"].astype(np.float32)
        codes = np.unique(file["y_train"], return_inverse=True)[1]
    trials = [flips(rows, codes, arguments.share, seed) for seed in range(arguments.seeds)]
    print("| Contender | Random flips | Flips to a near class | Seconds |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.npz")
        np.savez(path, rows=rows, codes=codes, trials=trials)
        for name in CONTENDERS:
            python = sys.executable if name == "metricknn" else arguments.cleanlab
            output = subprocess.check_output([python, __file__, path, "--contender", name], text=True)
            print("| {} | {:.3f} | {:.3f} | {:.1f} |".format(name, *json.loads(output)), flush=True)


if __name__ == "__main__":
    main()
