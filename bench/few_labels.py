"""What `select` and unlabelled rows are worth. FILE.npz holds X_train, y_train, X_test and y_test.

    python bench/few_labels.py chosen FILE.npz 231              chosen at once, beside random rows and a linear probe
    python bench/few_labels.py chosen FILE.npz 385 --rounds 5   chosen in rounds
    python bench/few_labels.py shots FILE.npz 5                 random rows of each class; the rest are unlabelled
    python bench/few_labels.py time FILE.npz 200                the time of `select`, on 100,000 noisy copies

Figures are test accuracy in percent. The test rows are never among the unlabelled ones.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import metricknn as mk

KEYS = ("X_train", "y_train", "X_test", "y_test")
TIMED_ROWS = 100_000


def chosen(rows: np.ndarray, labels: np.ndarray, budget: int, rounds: int, seed: int) -> np.ndarray:
    known = np.full(len(rows), None)
    picks = []
    for part in np.array_split(np.arange(budget), rounds):
        picks += mk.select(rows, len(part), labels=known, seed=seed).tolist()
        known[picks] = labels[picks]
    return np.array(picks)


def shots(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(labels))
    return np.concatenate([order[labels[order] == label][:count] for label in np.unique(labels)])


def probe(data: list[np.ndarray], picks: np.ndarray) -> float:
    """Logistic regression on rows of unit length, centred on the mean of all training rows."""
    rows, queries = (normalize(side.astype(float)) for side in data[::2])
    rows, queries = (normalize(side - rows.mean(axis=0)) for side in (rows, queries))
    return 100 * LogisticRegression(C=30, max_iter=200).fit(rows[picks], data[1][picks]).score(queries, data[3])


def time_select(rows: np.ndarray, budget: int) -> None:
    random = np.random.default_rng(0)
    many = rows[random.integers(len(rows), size=TIMED_ROWS)].astype(np.float32)
    many += 0.5 * many.std() * random.standard_normal(many.shape, np.float32)
    works = {
        "select": lambda rows: mk.select(rows, budget),
        "search": lambda rows: mk.nearest(rows, k=15, metric="cosine"),
    }
    for name, work in works.items():
        work(many[:15_000])  # loads the kernels
        start = time.perf_counter()
        work(many)
        print(f"{name}: {time.perf_counter() - start:.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["chosen", "shots", "time"])
    parser.add_argument("file", type=Path)
    parser.add_argument("count", type=int)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-learners", action="store_true", help="race no learned metrics, which take most time")
    given = parser.parse_args()
    settings = {"probe": False} | ({"methods": ()} if given.no_learners else {})
    with np.load(given.file) as file:
        data = [file[key] for key in KEYS]
    rows, labels, queries, truth = data
    if given.job == "time":
        time_select(rows, given.count)
        return
    warnings.simplefilter("ignore")
    figures = []
    for seed in range(given.seeds):
        if given.job == "shots":
            picks = at_random = shots(labels, given.count, seed)
        else:
            picks = chosen(rows, labels, given.count, given.rounds, seed)
            at_random = np.random.default_rng(seed).choice(len(rows), given.count, replace=False)
        tuning = mk.tune(rows[picks], labels[picks], queries, truth, unlabelled=rows, seed=seed, **settings)
        figures.append([probe(data, at_random), 100 * tuning.winner.test_accuracy])
        winner = tuning.leaderboard[0]
        print(
            f"seed {seed}: {figures[-1][1]:.2f} in {tuning.seconds:.0f} s; validation {100 * winner.validation:.1f}; "
            f"{winner.candidate.name}, {winner.vote}, K={winner.k}",
            flush=True,
        )
    print("mean: random rows and a probe {:.2f}, tune {:.2f}".format(*np.mean(figures, axis=0)))


if __name__ == "__main__":
    main()
