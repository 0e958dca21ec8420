"""Seconds and peak memory of learning, beside the peers. Each contender runs in a process of its own.

    python bench/learning_speed.py DATA.npz semihard semihard-paper pml-semihard nca sklearn-nca
    python bench/learning_speed.py awa2 nca-10-epochs itml-128

The clock starts once the libraries are imported and the rows loaded, so it includes compiling. "awa2" is random
non-negative rows of AwA2's shape. The peers need the bench extra. "semihard-paper" does only what its peer does;
"semihard" also chooses a normalisation and validates after each epoch.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

Transform = Callable[[np.ndarray], np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray], Transform]
TEN_EPOCHS = {"epochs": 10, "batch_size": 500, "early_stopping": False}


def ours(method: str, **options: Any) -> Fit:
    from metricknn.learning import learn, training  # noqa: F401, imports JAX and optax before the clock starts

    return lambda rows, labels: learn(rows, labels, method, **options).transform


def pml_semihard() -> Fit:
    import torch
    from pytorch_metric_learning import losses, miners

    def fit(rows: np.ndarray, labels: np.ndarray) -> Transform:
        torch.manual_seed(0)
        inputs = torch.tensor(rows, dtype=torch.float32)
        codes = torch.tensor(np.unique(labels, return_inverse=True)[1])
        matrix = torch.eye(rows.shape[1], requires_grad=True)
        optimizer = torch.optim.RMSprop([matrix], lr=1e-4)
        loss, miner = losses.TripletMarginLoss(margin=0.1), miners.TripletMarginMiner(0.1, "semihard")
        for _ in range(10):
            for batch in torch.randperm(len(rows)).split(500):
                embeddings = inputs[batch] @ matrix.T
                optimizer.zero_grad()
                loss(embeddings, codes[batch], miner(embeddings, codes[batch])).backward()
                optimizer.step()
        # Its loss measures unit rows, so its neighbours are found among unit rows too.
        return lambda new: torch.nn.functional.normalize(torch.tensor(new).float() @ matrix.detach().T).numpy()

    return fit


def sklearn_nca() -> Fit:
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    return lambda rows, labels: NeighborhoodComponentsAnalysis(random_state=0).fit(rows, labels).transform


CONTENDERS: dict[str, Callable[[], Fit]] = {
    "semihard": partial(ours, "semihard", **TEN_EPOCHS),
    "semihard-paper": partial(ours, "semihard", recipe="paper", margin=0.1, band=True, cosine=True),
    "pml-semihard": pml_semihard,
    "nca": partial(ours, "nca"),
    "sklearn-nca": sklearn_nca,
    "nca-10-epochs": partial(ours, "nca", **TEN_EPOCHS),
    "itml-128": partial(ours, "itml", pca=128),
}


def awa2_shape() -> list[np.ndarray]:
    """22,393 training rows of 2,048 features in 50 overlapping classes, and 2,000 test rows."""
    rng = np.random.default_rng(0)
    labels = rng.integers(50, size=22_393 + 2000)
    factors = (0.4 * rng.normal(size=(50, 64))[labels] + rng.normal(size=(len(labels), 64))).astype(np.float32)
    rows = factors @ rng.standard_normal((64, 2048), np.float32)
    rows += 8 * rng.standard_normal(rows.shape, np.float32)
    np.maximum(rows, 0, out=rows)
    return [rows[:22_393], labels[:22_393], rows[22_393:], labels[22_393:]]


def measure(data: str, contender: str) -> str:
    fit = CONTENDERS[contender]()
    if data == "awa2":
        rows, labels, queries, truth = awa2_shape()
    else:
        with np.load(data) as file:
            rows, labels, queries, truth = (file[key] for key in ("X_train", "y_train", "X_test", "y_test"))
    start = time.perf_counter()
    transform = fit(rows, labels)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    from metricknn import evaluate

    result = evaluate(transform(rows), labels, transform(queries), truth, k=10, k_max=10, copies=False)
    return f"| {contender} | {seconds:.1f} | {peak / 1e9:.2f} | {100 * result.test_accuracy:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("contenders", nargs="+", choices=list(CONTENDERS))
    arguments = parser.parse_args()
    print("| Contender | Seconds | Peak GB | Accuracy at K=10 |\n|---|---|---|---|")
    for contender in arguments.contenders:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, arguments.data, contender).result(), flush=True)


if __name__ == "__main__":
    main()
