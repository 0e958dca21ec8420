"""Times whole processes: cold, with an empty kernel cache, and warm, with the cache that the cold one left.

    python bench/processes.py SPLIT.npz [--baseline CHECKOUT] [--only TEXT] [--rounds 3]

Contenders take turns, and each one's best time counts. A round that took long is not repeated.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import contenders
import numpy as np

LONG_SECONDS = 8
SEARCH = "A script that searches, k=10"
SCRIPT = """
import sys
import numpy as np
file = np.load(sys.argv[1])
references, queries = (file[key].astype(np.float32) for key in ("X_train", "X_test"))
width = references.shape[1]
{}
np.save(sys.argv[2], found)
"""
OUR_SEARCH = "import metricknn\nfound = metricknn.nearest(references, queries, k=10).indices"
PEERS = {
    "Faiss": "import faiss\nfound = faiss.knn(queries, references, 10)[1]",
    "Faiss Panorama": """
import faiss
index = faiss.index_factory(width, f"PCA{width},FlatL2Panorama12_256")
index.train(references)
index.add(references)
found = index.search(queries, 10)[1]
""",
    "rabitqlib": """
import rabitqlib
index = rabitqlib.IvfIndex(width, int(len(references) ** 0.5), seed=0)
index.add(references, num_threads=0, fast_quantization=True)
found = index.search(queries, 10, int(len(references) ** 0.5) // 4, num_threads=0)[0]
""",
}


def races(file, checkouts):
    """Each race's name, and for each of its contenders a name, Python's arguments, and a checkout if it is ours."""
    scripts = dict.fromkeys(checkouts, OUR_SEARCH) | PEERS
    searches = {name: ["-c", SCRIPT.format(text), file, f"{name}.npy"] for name, text in scripts.items()}
    yield SEARCH, [(name, arguments, checkouts.get(name)) for name, arguments in searches.items()]
    commands = {
        "`eval --metric cosine --norm l2`": ["eval", file, "--metric", "cosine", "--norm", "l2"],
        "`learn semihard`": ["learn", "semihard", file, "-o", "{}.npz"],
        "`predict` for 3 rows, with the model of `learn`": ["predict", "{}.npz", "three.npy"],
    }
    for race, words in commands.items():
        entrants = []
        for name, checkout in checkouts.items():
            entrants.append((name, ["-m", "metricknn", *(word.replace("{}", name) for word in words)], checkout))
        yield race, entrants


def measure(arguments, checkout, folder, cache):
    """One process's seconds and peak bytes."""
    environment = os.environ | {"PYTHONPATH": str(checkout or ""), "NUMBA_CACHE_DIR": cache}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def hold(race, entrants, folder, rounds):
    """Print one race's rows. A contender that fails, as one does whose library is missing, is reported and left out."""
    runs = {name: [] for name, _, _ in entrants}
    for _ in range(rounds):
        for name, arguments, checkout in entrants:
            if name not in runs or any(cold > LONG_SECONDS for cold, _, _ in runs[name]):
                continue
            try:
                with tempfile.TemporaryDirectory() as cache:
                    cold, peak = measure(arguments, checkout, folder, cache)
                    warm, _ = measure(arguments, checkout, folder, cache)
                runs[name].append((cold, warm, peak / 1e9))
            except subprocess.CalledProcessError:
                print(f"{race}: {name} did not run", file=sys.stderr)
                del runs[name]
    for name, figures in runs.items():
        cold, warm, peak = np.min(figures, axis=0)
        found = ""
        if race == SEARCH:
            found = f"{contenders.recall(np.load(folder / f'{name}.npy'), np.load(folder / 'metricknn.npy')):.4f}"
        print(f"| {race} | {name} | {cold:.2f} | {warm:.2f} | {peak:.2f} | {found} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="a split with X_train, y_train, X_test and y_test")
    parser.add_argument("--baseline", type=Path, help="another checkout of metricknn to race against")
    parser.add_argument("--only", action="append", help="run the races whose names hold this text")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"metricknn": Path(__file__).resolve().parents[1]}
    if options.baseline:
        checkouts["baseline"] = options.baseline.resolve()
    for checkout in checkouts.values():
        compileall.compile_dir(checkout / "metricknn", quiet=1)  # as pip does
    contenders.share_blas_kernels()
    print("| Work | Contender | Cold, seconds | Warm, seconds | Peak GB | Recall |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "three.npy"), np.load(options.file)["X_test"][:3])
        for race, entrants in races(str(options.file.resolve()), checkouts):
            if not options.only or any(text in race for text in options.only):
                hold(race, entrants, Path(folder), options.rounds)


if __name__ == "__main__":
    main()
