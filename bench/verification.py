"""Verification: scores and times beside scikit-learn's, the intervals' coverage, and thresholds on new identities.

    python bench/verification.py identities [DATA.npz]   FAR on new identities, in a simulation or on half the classes

DATA.npz holds X_train, y_train, X_test and y_test.
"""

import argparse
import re

import numpy as np
from scipy.spatial.distance import pdist

import metricknn as mk


def line(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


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
    tables = {table.__name__: table for table in (identities,)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=list(tables))
    parser.add_argument("data", nargs="?")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main()
