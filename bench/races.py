"""Which contenders meet on which work."""

from typing import NamedTuple

from shapes import CLIFFS

AWA2 = "AwA2 shape"
OURS = {"metricknn": 1, "baseline": 1}
INDEXES = {"Faiss": 1, "Faiss Panorama": 1, "rabitqlib": 1}


class Race(NamedTuple):
    name: str
    data: str
    entrants: dict[str, float]
    """Each contender, and the share of the queries on which it is timed: all, unless that takes over a minute."""
    metric: str = "euclidean"
    k: int = 16
    mode: str = "search"
    p: float | None = None
    queries: int | None = None


def cpu_races(files):
    return [*_real_races(files), *_awa2_races(), *_shape_races(), *_hard_races(), *_short_races(files)]


def _real_races(files):
    peers = OURS | {"NumPy": 1, "scikit-learn": 1} | INDEXES
    for file in files:
        for metric in ("euclidean", "cosine"):
            yield Race(f"{file.stem}, {metric}, k=10", str(file), peers, metric, k=10)
    yield Race("Token vectors, k=10", "token vectors", OURS | {"Faiss": 1, "rabitqlib": 1}, k=10)
    built = {"metricknn": 1, "Faiss Panorama": 1 / 50, "rabitqlib": 1}
    yield Race("Token vectors, on a built index", "token vectors", built, k=10, mode="fitted")


def _awa2_races():
    unit = {"P": 1 / 4}
    products = OURS | unit | {"NumPy": 1, "Faiss": 1, "scikit-learn": 1}
    gaps = OURS | unit | {"Faiss": 1 / 256, "scikit-learn": 1 / 256}
    yield Race("AwA2: Euclidean", AWA2, products)
    yield Race("AwA2: cosine", AWA2, OURS | unit | {"NumPy": 1, "Faiss": 1}, "cosine")
    yield Race("AwA2: every K to 5,000", AWA2, products, k=5000, mode="votes")
    yield Race("AwA2: Manhattan", AWA2, gaps, "manhattan")
    yield Race("AwA2: Chebyshev", AWA2, gaps, "chebyshev")
    yield Race("AwA2: Minkowski p=3", AWA2, OURS | unit | {"Faiss": 1 / 1024}, "minkowski", p=3)
    yield Race("AwA2: leave-one-out", AWA2, OURS | {"metricknn, rows as queries": 1}, mode="leave-one-out")


def _shape_races():
    peers = OURS | {"NumPy": 1, "Faiss": 1, "scikit-learn": 1}
    for name in ("60,000 x 784 uint8", "100,000 x 128", "100,000 x 16"):
        yield Race(name, name, peers)
    yield Race("1,000,000 x 128", "1,000,000 x 128", OURS | {"Faiss": 1})
    yield Race("10,000 classes, every K to 100", "50,000 x 128, 10,000 classes", peers, k=100, mode="votes")
    for features in (2, 3, 8):
        name = f"400,000 x {features}"
        yield Race(name, name, {"metricknn": 1, "baseline": 1 / 10, "SciPy k-d tree": 1})


def _hard_races():
    peer = {"Faiss": 1}
    for name in ("heavy tails", "near ties"):
        yield Race(f"Hard: {name}", name, OURS | peer)
    for name in CLIFFS:
        if name != "ratings from 1 to 5":
            yield Race(f"Hard: {name}", name, {"metricknn": 1, "baseline": 1 if "Gaussian" in name else 1 / 4} | peer)
    for name in ("Gaussian rows", "ratings from 1 to 5"):
        yield Race(f"Hard: Chebyshev, {name}", name, OURS | {"Faiss": 1}, "chebyshev")


def _short_races(files):
    peers = OURS | {"NumPy": 1, "Faiss": 1, "scikit-learn": 1}
    yield Race("Fitted: 1 query", AWA2, peers, mode="fitted", queries=1)
    yield Race("Fitted: 100 queries", AWA2, peers, mode="fitted", queries=100)
    for file in files[:1]:
        entrants = OURS | {"NumPy": 1}
        yield Race(f"Singly: index of {file.stem}", str(file), entrants | INDEXES, k=10, mode="singly", queries=1000)
        yield Race(f"Singly: model of {file.stem}", str(file), entrants, k=10, mode="model", queries=1000)


def gpu_races(files):
    ours = dict.fromkeys(("metricknn GPU", "metricknn GPU, from the host", "PyTorch GPU", "JAX GPU"), 1)
    products = ours | {"metricknn GPU, float32": 1, "CuPy": 1}
    shapes = ["60,000 x 784 uint8", "1,000,000 x 128", "100,000 x 16", *map(str, files)]
    return [
        Race("GPU: Euclidean, k=16", AWA2, products | {"FlashLib": 1, "textbook kernels": 1}),
        Race("GPU: cosine, k=16", AWA2, products, "cosine"),
        Race("GPU: every K to 5,000", AWA2, products | {"textbook kernels": 1}, k=5000, mode="votes"),
        *(Race(f"GPU: {metric}, k=16", AWA2, ours, metric) for metric in ("manhattan", "chebyshev")),
        *(Race(f"GPU: {name}", name, products) for name in shapes),
        *(Race(f"GPU: fitted, {count} queries", AWA2, products, mode="fitted", queries=count) for count in (1, 100)),
    ]
