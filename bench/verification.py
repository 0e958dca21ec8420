"""Verification: scores and times beside scikit-learn's, the intervals' coverage, and thresholds on new identities.

    python bench/verification.py scores DATA.npz         every pair of the test rows, each contender in its own process
    python bench/verification.py coverage --seeds 1000   how often the 95% intervals hold the truth, in a simulation
    python bench/verification.py identities [DATA.npz]   FAR on new identities, in a simulation or on half the classes
    python bench/verification.py matching SHOPS.npz      mutual nearest neighbours between two shops

DATA.npz holds X_train, y_train, X_test and y_test. SHOPS.npz holds X, each row's shop (0 or 1) and the matching pairs.
"""

import argparse
import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy.spatial.distance import pdist

import metricknn as mk

FAR = 0.001


def line(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def metricknn(rows: np.ndarray, labels: np.ndarray) -> list[float]:
    """With an interval for each score."""
    found = mk.evaluate_pairs(rows, labels, metric="cosine", far=FAR)
    return [score.value for score in (found.auc, found.eer, found.at_far(FAR).tar, found.average_precision)]


def scikit_learn(rows: np.ndarray, labels: np.ndarray) -> list[float]:
    """One product and one sort, from which all four scores are read. It gives no intervals."""
    from sklearn.metrics import auc, roc_curve
    from sklearn.metrics.pairwise import cosine_similarity

    upper = np.triu(np.ones((len(rows), len(rows)), bool), 1)
    alike = (labels[:, None] == labels)[upper]
    far, tar, _ = roc_curve(alike, cosine_similarity(rows.astype(float))[upper], drop_intermediate=False)
    precision = tar[1:] / (tar[1:] + far[1:] * (1 / alike.mean() - 1))
    return [auc(far, tar), np.interp(1, far + tar, far), tar[far <= FAR].max(), np.diff(tar) @ precision]


def race(contender: Callable[..., list[float]], path: str) -> list[object]:
    """The scores, the seconds after a warm-up on fewer rows, and this process's peak memory."""
    with np.load(path) as file:
        rows, labels = file["X_test"].astype(np.float32), np.unique(file["y_test"], return_inverse=True)[1]
    contender(rows[::10], labels[::10])
    start = time.perf_counter()
    found = contender(rows, labels)
    seconds = time.perf_counter() - start
    return [*(f"{score:.9f}" for score in found), seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024]


def scores(arguments: argparse.Namespace) -> None:
    line("Contender", "AUC", "EER", f"TAR at FAR {FAR}", "Average precision", "Seconds", "Peak MB")
    for contender in (metricknn, scikit_learn):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            line(contender.__name__, *process.submit(race, contender, arguments.data).result())


def coverage(arguments: argparse.Namespace) -> None:
    """Gaussian identities of 5 rows. Squared distances are then chi-squared, so the true scores are known."""
    from scipy.stats import chi2

    width, spread = 6, 0.6
    grid = np.linspace(0, 100, 200_001)
    tar, far = (chi2.cdf(grid / (2 * variance), width) for variance in (spread**2, 1 + spread**2))
    truth = [np.diff(far) @ tar[1:], np.interp(1, far + tar, far), np.interp(0.01, far, tar)]
    line("Identities", "AUC covered, %", "EER", "TAR at FAR 0.01")
    for count in (10, 30, 100):
        labels = np.arange(5 * count) % count
        covered = []
        for seed in range(arguments.seeds):
            rng = np.random.default_rng(seed)
            rows = rng.normal(size=(count, width))[labels] + spread * rng.normal(size=(len(labels), width))
            found = mk.evaluate_pairs(rows, labels)
            estimates = found.auc, found.eer, found.at_far(0.01).tar
            covered.append([low <= true <= high for (_, low, high), true in zip(estimates, truth, strict=True)])
        line(count, *100 * np.mean(covered, axis=0))


def matching(arguments: argparse.Namespace) -> None:
    """F1 on all products, and on the 40% that a metric did not learn from."""
    from scipy.sparse import coo_array, csgraph

    with np.load(arguments.data) as file:
        rows, shop, pairs = file["X"].astype(np.float32), file["shop"], file["pairs"]
    product = csgraph.connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=(len(rows),) * 2))[1]

    def f1(mapped: np.ndarray, scored: np.ndarray) -> list[float]:
        left, right = (np.flatnonzero(scored & (shop == side)) for side in (0, 1))
        same = product[left, None] == product[right]
        nearest = mk.nearest(mapped[right], mapped[left], k=1, metric="cosine").indices[:, 0]
        mutual = mk.match(mapped[right], mapped[left], metric="cosine")
        said = same[np.arange(len(left)), nearest], same[mutual.queries, mutual.references]
        return [2 * hits.sum() / (len(hits) + same.sum()) for hits in said]

    runs = []
    for seed in range(arguments.seeds):
        taught = np.random.default_rng(seed).random(product.max() + 1)[product] < 0.6
        projection = mk.learn(rows[taught], pairs=(np.cumsum(taught) - 1)[pairs[taught[pairs[:, 0]]]])
        runs.append([f1(rows, ~taught), f1(projection.transform(rows), ~taught)])
    plain, learned = np.mean(runs, axis=0)
    line("Products", "Metric", "F1 of each row's nearest", "Of mutual nearest")
    line("all", "cosine", *f1(rows, np.ones(len(rows), bool)))
    line("40%", "cosine", *plain)
    line("40%", "cosine-nca", *learned)


def simulated(seed: int) -> tuple[np.ndarray, ...]:
    """40 identities to learn from and 100 new ones, of 15 rows each. Half of the 64 directions are mostly noise."""
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(64, 64)))[0]

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        labels = np.arange(15 * count) % count
        centres = rng.normal(size=(count, 64))[labels]
        return (centres + np.repeat([0.8, 2.5], 32) * rng.normal(size=centres.shape)) @ turn, labels

    return *draw(40), *draw(100)


def halved(path: str, seed: int) -> tuple[np.ndarray, ...]:
    """The training rows of half of the classes, and the test rows of the others."""
    with np.load(path) as file:
        classes, labels = np.unique(file["y_train"], return_inverse=True)
        truth = classes.searchsorted(file["y_test"])
        seen = np.random.default_rng(seed).permutation(len(classes)) <= len(classes) // 2
        return file["X_train"][seen[labels]], labels[seen[labels]], file["X_test"][~seen[truth]], truth[~seen[truth]]


def identities(arguments: argparse.Namespace) -> None:
    """cosine-nca from 2,000 random alike pairs and 2,000 unlike ones."""
    line("Validated on", "FAR in the note, %", "FAR on new identities", "Worst seed", "TAR on new identities")
    for validate in ("rows", "classes"):
        runs = []
        for seed in range(arguments.seeds):
            rows, labels, new, truth = halved(arguments.data, seed) if arguments.data else simulated(seed)
            rng = np.random.default_rng(seed)
            numbers = np.arange(len(rows))
            anchors = rng.choice(numbers, 2000)
            alike = [rng.choice(numbers[(labels == labels[row]) & (numbers != row)]) for row in anchors]
            unlike = [rng.choice(numbers[labels != labels[row]]) for row in anchors]
            given = {"pairs": np.c_[np.tile(anchors, 2), alike + unlike], "similar": np.arange(4000) < 2000}
            found = mk.learn(rows, labels if validate == "classes" else None, **given, validate=validate, seed=seed)
            accepted = pdist(found.transform(new)) <= found.threshold
            same = pdist(truth[:, None]) == 0
            noted = float(re.findall(r"([\d.e-]+)% of the others", found.notes[-2])[0])
            runs.append([noted, 100 * accepted[~same].mean(), 100 * accepted[same].mean()])
        noted, far, tar = np.transpose(runs)
        line(validate, noted.mean(), far.mean(), far.max(), tar.mean())


def main() -> None:
    tables = {table.__name__: table for table in (scores, coverage, identities, matching)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=list(tables))
    parser.add_argument("data", nargs="?")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main()
