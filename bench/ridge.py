"""What the ridge vote costs on one core, beside NumPy's batched product and solve, which give one K and not all.

python bench/ridge.py DATA.npz

DATA.npz holds X_train and X_test. The neighbours are found beforehand; the figures are the best of five rounds.
"""

import sys
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

import metricknn as mk

QUERIES = 2000


def by_numpy(rows: np.ndarray, found: mk.Neighbors) -> None:
    for start in range(0, len(found.indices), 20):
        lengths, indices = (side[start : start + 20] for side in found)
        gram = rows[indices] @ rows[indices].swapaxes(1, 2)
        squares = gram.diagonal(axis1=1, axis2=2)
        among = np.sqrt((squares[:, None] + squares[..., None] - 2 * gram).clip(0))
        covariance = lengths[:, None] + lengths[..., None] - among + 0.07 * np.eye(lengths.shape[1])
        np.linalg.solve(covariance, np.ones_like(lengths)[..., None])


def microseconds(work) -> float:
    return 1e6 * min(timeit.repeat(work, number=1, repeat=5)) / QUERIES


def main() -> None:
    with np.load(sys.argv[1]) as file:
        rows, queries = file["X_train"].astype(float), file["X_test"][:QUERIES]
    index = mk.Index(rows, threads=1, backend="cpu")
    vote = mk.Vote("ridge").among(index)
    print("| Neighbours | Ridge vote at every K, µs a query | NumPy at one K |\n|--:|--:|--:|")
    for k in (128, 64, 16):
        found = index.nearest(queries, k=k)
        ours = microseconds(lambda found=found: vote.weigh(found).weights)
        print(f"| {k} | {ours:.0f} | {microseconds(lambda found=found: by_numpy(rows, found)):.0f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
