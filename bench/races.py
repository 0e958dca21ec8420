"""Which contenders meet on which work."""

from typing import NamedTuple

AWA2 = "AwA2 shape"


class Race(NamedTuple):
    name: str
    data: str
    entrants: dict[str, float]
    """Each contender, and the share of the queries on which it is timed. Its time is then scaled up."""
    metric: str = "euclidean"
    k: int = 16
    mode: str = "search"
    p: float | None = None
    queries: int | None = None


def cpu_races(files):
    ours, both = {"metricknn": 1}, {"metricknn": 1, "metricknn, float32": 1}
    quarter = {"P": 1 / 4, "NumPy": 1 / 4, "Faiss": 1 / 4}
    peers = ours | {"NumPy": 1, "Faiss": 1, "scikit-learn": 1}
    slow = {"P": 1 / 4, "Faiss": 1 / 64, "scikit-learn": 1 / 128}
    trees = {"scikit-learn, k-d tree": 1 / 10, "scikit-learn, ball tree": 1 / 10}
    return [
        Race("Euclidean, k=16", AWA2, both | quarter | {"scikit-learn": 1 / 8}),
        Race("Cosine, k=16", AWA2, ours | quarter, "cosine"),
        Race("Euclidean, every K to 5,000", AWA2, ours | quarter | {"scikit-learn": 1 / 8}, k=5000, mode="votes"),
        Race("Manhattan, k=16", AWA2, ours | slow, "manhattan"),
        Race("Chebyshev, k=16", AWA2, ours | slow, "chebyshev"),
        Race("Minkowski p=3, k=16", AWA2, ours | {"P": 1 / 4, "Faiss": 1 / 1024}, "minkowski", p=3),
        Race("Leave-one-out, k=16", AWA2, ours | {"metricknn, rows as queries": 1}, mode="leave-one-out"),
        *(Race(file.stem, str(file), peers) for file in files),
        *(Race(name, name, peers) for name in ("60,000 x 784 uint8", "100,000 x 128")),
        Race("1,000,000 x 128", "1,000,000 x 128", ours | dict.fromkeys(("NumPy", "Faiss", "scikit-learn"), 1 / 4)),
        Race("100,000 x 16", "100,000 x 16", peers | trees),
        Race("10,000 classes, every K to 100", "50,000 x 128, 10,000 classes", peers, k=100, mode="votes"),
        Race("Fitted, 1 query", AWA2, peers, mode="fitted", queries=1),
        Race("Fitted, 100 queries", AWA2, peers, mode="fitted", queries=100),
        *(Race(name.capitalize(), name, both | {"NumPy": 1}) for name in ("heavy tails", "near ties")),
    ]


def gpu_races(files):
    ours = dict.fromkeys(("metricknn GPU", "metricknn GPU, from the host", "PyTorch GPU", "JAX GPU"), 1)
    products = ours | {"metricknn GPU, tensor cores": 1, "CuPy": 1}
    shapes = ["60,000 x 784 uint8", "1,000,000 x 128", "100,000 x 16", *map(str, files)]
    return [
        Race("GPU: Euclidean, k=16", AWA2, products | {"FlashLib": 1, "textbook kernels": 1}),
        Race("GPU: cosine, k=16", AWA2, products, "cosine"),
        Race("GPU: every K to 5,000", AWA2, products | {"textbook kernels": 1}, k=5000, mode="votes"),
        *(Race(f"GPU: {metric}, k=16", AWA2, ours, metric) for metric in ("manhattan", "chebyshev")),
        *(Race(f"GPU: {name}", name, products) for name in shapes),
        *(Race(f"GPU: fitted, {count} queries", AWA2, products, mode="fitted", queries=count) for count in (1, 100)),
    ]
