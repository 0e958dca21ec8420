"""`tune` with its defaults, beside its peers. Each FILE.npz holds X_train, y_train, X_test and y_test.

    python bench/tuning.py tables FILE.npz ...          beside a tuned SVM, gradient boosting and extra trees
    python bench/tuning.py embeddings FILE.npz ...      beside the default learner and a linear probe
    python bench/tuning.py few FILE.npz                 from 5 rows a class, beside the probe; the mean of 5 draws
    python bench/tuning.py time FILE.npz --other DIR    beside the checkout in DIR, each in a process of its own

Every setting, the peers' too, is chosen on training rows. Figures are test accuracy in percent.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import metricknn as mk

KEYS = ("X_train", "y_train", "X_test", "y_test")
SVM_GRID = {"C": [1, 10, 100], "gamma": [0.3, 1, 3]}
MOST_ROWS_FOR_THE_GRID = 3000
TIMED = f"""
import sys, time, warnings, numpy as np, metricknn as mk
warnings.simplefilter("ignore")
data = [np.load(sys.argv[1])[key] for key in {KEYS}]
mk.tune(*(part[::3] for part in data), methods=(), probe=False)  # compiles the search's kernels
start = time.perf_counter()
tuning = mk.tune(*data)
print(time.perf_counter() - start, 100 * tuning.winner.test_accuracy)
"""

Row = dict[str, float | str]


def read(path: Path) -> list[np.ndarray]:
    with np.load(path) as file:
        return [file[key] for key in KEYS]


def tuned(data: list[np.ndarray], seed: int) -> tuple[mk.Tuning, Row]:
    start = time.perf_counter()
    tuning = mk.tune(*data, seed=seed)
    winner = f"{tuning.winner.name}, K={tuning.winner.k}"
    seconds = f"{time.perf_counter() - start:.0f}"
    return tuning, {"tune": 100 * tuning.winner.test_accuracy, "Winner": winner, "Seconds": seconds}


def tuned_svm(data: list[np.ndarray]) -> float:
    """On standard columns. The grid's gamma is in units of 1 / features."""
    rows, labels, queries, truth = data
    scaler = StandardScaler().fit(rows)
    unit = np.sqrt(rows.shape[1])
    rows = scaler.transform(rows) / unit
    sample = np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS_FOR_THE_GRID]
    settings = GridSearchCV(SVC(), SVM_GRID, cv=3, refit=False).fit(rows[sample], labels[sample]).best_params_
    return 100 * SVC(**settings).fit(rows, labels).score(scaler.transform(queries) / unit, truth)


def tables(arguments: argparse.Namespace) -> Iterator[Row]:
    for path in arguments.files:
        data = read(path)
        row: Row = {"Table": path.stem, "RBF SVM": tuned_svm(data)}
        peers = {"Boosting": HistGradientBoostingClassifier(), "Extra trees": ExtraTreesClassifier(300)}
        for name, peer in peers.items():
            row[name] = 100 * peer.set_params(random_state=0).fit(*data[:2]).score(*data[2:])
        yield row | tuned(data, arguments.seed)[1]


def embeddings(arguments: argparse.Namespace) -> Iterator[Row]:
    for path in arguments.files:
        data = read(path)
        tuning, figures = tuned(data, arguments.seed)
        learned = mk.evaluate(*data, projection=mk.learn(*data[:2], seed=arguments.seed), cv="loo")
        yield {
            "Set": path.stem,
            "Euclidean": 100 * tuning.baseline.test_accuracy,
            "Default learner": 100 * learned.test_accuracy,
            "Linear probe": 100 * tuning.probe.test.hits.mean(),
            **figures,
        }


def few(arguments: argparse.Namespace) -> Iterator[Row]:
    rows, labels, queries, truth = read(arguments.files[0])
    for draw in range(5):
        random = np.random.default_rng(draw)
        taken = np.concatenate([random.permutation(np.flatnonzero(labels == name))[:5] for name in np.unique(labels)])
        tuning, figures = tuned([rows[taken], labels[taken], queries, truth], arguments.seed)
        yield {
            "Draw": str(draw),
            "Euclidean": 100 * tuning.baseline.test_accuracy,
            "Linear probe": 100 * tuning.probe.test.hits.mean(),
            **figures,
        }


def timings(arguments: argparse.Namespace) -> Iterator[Row]:
    for checkout in filter(None, (Path(mk.__file__).parents[1], arguments.other)):
        command = [sys.executable, "-P", "-c", TIMED, str(arguments.files[0])]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
        seconds, accuracy = map(float, output.split())
        yield {"Checkout": checkout.name, "Seconds": f"{seconds:.1f}", "Accuracy": f"{accuracy:.2f}"}


def show(cells: list[float | str]) -> None:
    print("|", " | ".join(cell if isinstance(cell, str) else f"{cell:.2f}" for cell in cells), "|", flush=True)


def main() -> None:
    parts = {"tables": tables, "embeddings": embeddings, "few": few, "time": timings}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--other", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows = []
    for row in parts[arguments.part](arguments):
        if not rows:
            show(list(row))
            show(["---"] * len(row))
        rows.append(list(row.values()))
        show(rows[-1])
    if arguments.part in ("tables", "few"):
        columns = list(zip(*rows, strict=True))[1:]
        show(["Mean", *("" if isinstance(column[0], str) else float(np.mean(column)) for column in columns)])


if __name__ == "__main__":
    main()
