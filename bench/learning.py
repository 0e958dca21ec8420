"""Test accuracy at K=10 of each learner with its defaults, and the seconds that learning took.

    python bench/learning.py DATA.npz [METHOD ...] [--recipe paper] [--seed N]

DATA.npz holds X_train, y_train, X_test and y_test.
"""

import argparse
import time

import numpy as np

import metricknn as mk
from metricknn.learning import METHODS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("methods", nargs="*", default=[name for name in METHODS if "classes" in METHODS[name].takes])
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with np.load(arguments.data) as file:
        rows = [file[key] for key in ("X_train", "y_train", "X_test", "y_test")]

    def accuracy(**pipeline: object) -> str:
        return f"{100 * mk.evaluate(*rows, k=10, k_max=10, copies=False, **pipeline).test_accuracy:.2f}"

    print("| Method | Norm | Accuracy | Seconds |\n|---|---|---|---|")
    for norm in ("none", "l2"):
        print(f"| no learning | {norm} | {accuracy(norm=norm)} | |", flush=True)
    for method in arguments.methods:
        start = time.perf_counter()
        projection = mk.learn(*rows[:2], method, recipe=arguments.recipe, seed=arguments.seed)
        seconds = time.perf_counter() - start
        print(
            f"| {method} | {mk.Pipeline(projection).norm} | {accuracy(projection=projection)} | {seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
