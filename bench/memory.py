"""Searches a 4 GB file under a 1 GB bound, beside the same search in memory. Linux only.

    python bench/memory.py [--rounds 3]

Private memory is the process's anonymous memory, sampled every 10 ms; the mapped file's pages are the system's cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shapes

REFERENCES, QUERIES, FEATURES = 1_000_000, 4_000, 1_000
IN_MEMORY = """
import json, numpy as np, metricknn as mk
sets = [np.load(f"{name}.npy") for name in ("references", "labels", "queries", "truth")]
result = mk.evaluate(*sets, k=10, k_max=50, norm=NORM, backend="cpu")
print(json.dumps({"results": [{"accuracy": result.accuracy.tolist()}]}))
"""
EVAL = "eval references.npy --labels labels.npy --test queries.npy --test-labels truth.npy --backend cpu --json -"


def measure(command, folder):
    """Seconds, peak private bytes, and the accuracy at each K."""
    start, peak = time.perf_counter(), 0
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL) as process,
    ):
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(1024 * int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return seconds, peak, json.load(output)["results"][0]["accuracy"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--norm", default="none")
    options = parser.parse_args()
    bounded = [Path(sys.executable).with_name("metricknn"), *EVAL.split(), "--k", "10", "--k-max", "50", "--cv", "none"]
    commands = {
        "in memory": [sys.executable, "-c", IN_MEMORY.replace("NORM", repr(options.norm))],
        "--memory 1GB": [*bounded, "--norm", options.norm, "--memory", "1GB"],
    }
    with tempfile.TemporaryDirectory() as folder:
        # So many classes that the accuracy is far from 100%, and tells two searches apart.
        sets = shapes.embeddings(REFERENCES, QUERIES, FEATURES, 200_000)
        for name, array in zip(("references", "labels", "queries", "truth"), sets, strict=True):
            np.save(Path(folder, name), array)
        del sets, array
        runs = [{name: measure(command, folder) for name, command in commands.items()} for _ in range(options.rounds)]
    print("| Run | Seconds | Peak private GB | Accuracy at K=1 and 50 | Same curve |\n|---|--:|--:|--:|---|")
    for name in commands:
        times, peaks, curves = zip(*(run[name] for run in runs), strict=True)
        same = all(curve == runs[0]["in memory"][2] for curve in curves)
        print(
            f"| {name} | {min(times):.1f} | {max(peaks) / 1e9:.2f} | {curves[0][0]:.2%}, {curves[0][-1]:.2%} | {same} |"
        )


if __name__ == "__main__":
    main()
