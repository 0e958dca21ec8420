"""Time to read AwA2's text files, and to classify a few rows with a saved model, at the AwA2 shape.

python bench/reading.py FOLDER    # writes about 1 GB of files there on the first run; later runs time them
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

import metricknn as mk

ROWS, FEATURES, CLASSES, DISTINCT = 37_322, 2_048, 50, 1_000


def write_awa2(folder):
    """Random rows in AwA2's layout. The lines repeat, since writing them is slower than reading them."""
    rows = np.abs(np.random.default_rng(0).normal(size=(DISTINCT, FEATURES)))
    lines = [" ".join(f"{value:.7f}" for value in row) + "\n" for row in rows.tolist()]
    folder.mkdir(parents=True, exist_ok=True)
    np.savetxt(folder / "AwA2-labels.txt", np.arange(ROWS) % CLASSES + 1, fmt="%d")
    with (folder / "AwA2-features.txt").open("w") as file:
        file.writelines(lines[row % DISTINCT] for row in range(ROWS))


def write_model(path):
    random, labels = np.random.default_rng(0), np.arange(22_393) % CLASSES
    rows = np.abs(random.normal(size=(CLASSES, FEATURES))[labels] + random.normal(size=(len(labels), FEATURES)))
    mk.KNNClassifier(10, norm="l2").fit(rows.astype(np.float32), labels).model_.save(path)


def timed(name, work, repeats=1):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    print(f"{name:32} {min(seconds):8.3f} s", flush=True)
    return result


def main(folder):
    if not (folder / "model.npz").exists():
        write_awa2(folder)
        write_model(folder / "model.npz")
        print("Wrote the files. Run this again to time them, in a process that has not held them.")
        return
    size = (folder / "AwA2-features.txt").stat().st_size
    timed(f"read {size / 1e6:.0f} MB of text", lambda: mk.load_dataset(folder, test_size=0))
    print(f"{'peak memory':32} {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:8.3f} GB")
    model = timed("load the model", lambda: mk.load(folder / "model.npz"), 3)
    queries = np.abs(model.references[:100] + np.random.default_rng(1).normal(size=(100, FEATURES)))
    timed("first query", lambda: model.predict(queries[:1]))
    timed("1 query", lambda: model.predict(queries[1:2]), 5)
    timed("100 queries", lambda: model.predict(queries), 5)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
