"""Conformal intervals for numbers at 90%, beside MAPIE's.

    python bench/intervals.py [DATA.npz]

DATA.npz holds X_train, y_train, X_test and y_test; without it, the rows are simulated, with noise that grows along one
column. Every contender learns from two thirds of the training rows and calibrates on the rest. The hardest third are
the noisiest simulated rows, or else those of the highest predicted values.
"""

import sys
from collections.abc import Iterator

import numpy as np
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import metricknn as mk

COVERAGE = 0.9


def simulated(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    rows = random.random((count, 3))
    return rows, np.sin(5 * rows[:, 0]) + 2 * rows[:, 1] + (0.1 + rows[:, 2] ** 2) * random.normal(size=count)


def intervals(rows: np.ndarray, values: np.ndarray, queries: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each contender's name, and its lower and upper ends shaped (2, queries)."""
    judges = np.random.default_rng(0).permutation(len(rows)) % 3 == 0
    teaching, judging = (rows[~judges], values[~judges]), (rows[judges], values[judges])
    for vote, k in (("ridge", 64), ("uniform", 15)):
        model = mk.Pipeline("zscore", vote=vote, k=k).fit(*teaching, task="regression").calibrate(*judging)
        seen = model.assess(queries, coverage=COVERAGE)
        yield f"`assess`, {vote} vote, K={k}", np.array([seen.low, seen.high])
    neighbors = make_pipeline(StandardScaler(), KNeighborsRegressor(15))
    boosting = HistGradientBoostingRegressor(loss="quantile", random_state=0)
    for name, peer in {
        "MAPIE, split, on K=15": SplitConformalRegressor(neighbors, COVERAGE, prefit=False),
        "MAPIE, quantile boosting": ConformalizedQuantileRegressor(boosting, COVERAGE),
    }.items():
        yield name, peer.fit(*teaching).conformalize(*judging).predict_interval(queries)[1][..., 0].T


def main() -> None:
    if sys.argv[1:]:
        with np.load(sys.argv[1]) as file:
            rows, values, queries, truth = (file[key] for key in ("X_train", "y_train", "X_test", "y_test"))
        hardness = HistGradientBoostingRegressor(random_state=0).fit(rows, values).predict(queries)
    else:
        (rows, values), (queries, truth) = simulated(4500, 0), simulated(5000, 1)
        hardness = queries[:, 2]
    hardest = hardness > np.quantile(hardness, 2 / 3)
    print("| Intervals | Covered | Of the hardest third | Mean width |\n|---|--:|--:|--:|")
    for name, (low, high) in intervals(rows, values, queries):
        covered = 100 * ((low <= truth) & (truth <= high))
        print(f"| {name} | {covered.mean():.1f} | {covered[hardest].mean():.1f} | {np.mean(high - low):,.2f} |")


if __name__ == "__main__":
    main()
