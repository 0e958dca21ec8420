"""Runs every search race that this machine allows, and prints a Markdown table.

    python bench/search.py [SPLIT.npz ...] [--only TEXT] [--rounds 3] [--json FILE] [--plot FILE]

Each contender has a process of its own and is warmed up. They then take turns, and each one's best time counts.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import contenders
import gpu_contenders
import numpy as np
import races
import shapes
from threadpoolctl import threadpool_info

CHECKED_RANKS = 16
_PARTS = ("references", "labels", "queries", "truth")
_call = None


def enter(race, name, folder):
    """In the contender's process: load its share of the data, and warm it up."""
    global _call
    references, labels, queries, truth = (np.load(folder / f"{part}.npy") for part in _PARTS)
    count = max(round((race.queries or len(queries)) * race.entrants[name]), 1)
    job = contenders.Job(references, labels, queries[:count], truth[:count], race.metric, race.p, race.k, race.mode)
    make = (contenders.CONTENDERS | gpu_contenders.CONTENDERS)[name]
    _call = make(job)
    if race.mode == "fitted" or name in gpu_contenders.CONTENDERS:
        _call()
    else:
        few, some = slice(max(count // 16, 1)), slice(max(2 * race.k, 6000))
        make(job._replace(references=references[some], labels=labels[some], queries=queries[few], truth=truth[few]))()
    return (race.queries or len(queries)) / count


def run(repeats):
    """In the contender's process: the best time, the peak memory, and the first neighbour lists."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        indices = _call()
        times.append(time.perf_counter() - start)
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss carries over from the parent
        peak = 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return min(times), peak, None if indices is None else np.array(indices[:1000, :CHECKED_RANKS])


def float64_lists(race, folder):
    """The true lists of the first queries: up to 1,000 where a product can shortlist, and otherwise 16."""
    references = np.load(folder / "references.npy").astype(np.float64)
    queries = references if race.mode == "leave-one-out" else np.load(folder / "queries.npy").astype(np.float64)
    p = {"manhattan": 1, "chebyshev": np.inf, "minkowski": race.p}.get(race.metric, 2)
    queries = queries[: min(race.queries or 1000, 16 if p != 2 else 2 * 10**8 // len(references))]
    if race.metric == "cosine":
        references, queries = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (references, queries))
    if p == 2:
        rough = np.einsum("ij,ij->i", references, references) - 2 * queries @ references.T
        shortlists = np.sort(np.argpartition(rough, 64, axis=1)[:, :64], axis=1)
    else:
        shortlists = [np.arange(len(references))] * len(queries)
    lists = []
    for i, (query, rows) in enumerate(zip(queries, shortlists, strict=True)):
        rows = rows[rows != i] if race.mode == "leave-one-out" else rows
        gaps = (np.abs(references[part] - query) for part in np.array_split(rows, len(rows) // 32))
        totals = [gap.max(1) if p == np.inf else np.prod([gap] * int(p), axis=0).sum(1) for gap in gaps]
        lists.append(rows[np.concatenate(totals).argsort(kind="stable")[:CHECKED_RANKS]])
    return np.array(lists)


def hold(race, folder, rounds):
    """One race's rows. A contender whose library is missing, or fails, is reported and left out."""
    with ExitStack() as stack:
        entered = {}
        for name in race.entrants:
            process = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            try:
                entered[name] = process, process.submit(enter, race, name, folder).result()
            except Exception as error:
                print(f"{race.name}: {name} did not run: {error!r}", file=sys.stderr)
        runs = {name: [] for name in entered}
        for _ in range(rounds):
            for name, (process, _) in entered.items():
                time.sleep(0.15)  # the last contender's idle threads stop spinning
                runs[name].append(process.submit(run, 5 if race.mode == "fitted" else 1).result())
    truth = None if race.mode == "votes" else float64_lists(race, folder)
    for name, (_, scale) in entered.items():
        _, peak, lists = runs[name][-1]
        checked = 0 if lists is None or truth is None else min(len(lists), len(truth))
        wrong = int((lists[:checked] != truth[:checked]).any(axis=1).sum()) if checked else None
        seconds = scale * min(taken for taken, _, _ in runs[name])
        yield {
            "race": race.name,
            "name": name,
            "seconds": seconds,
            "peak": peak,
            "wrong": wrong,
            "checked": checked,
            "share": race.entrants[name],
        }


def show(rows):
    unit = next((row["seconds"] for row in rows if row["name"] == "P"), None)
    for row in rows:
        share = "" if row["share"] == 1 else f" (1/{1 / row['share']:g})"
        cells = [
            row["race"] * (row is rows[0]),
            row["name"] + share,
            f"{row['seconds']:.3g}" if row["seconds"] < 100 else f"{row['seconds']:.0f}",
            f"{row['seconds'] / unit:.2f}" if unit else "",
            f"{row['seconds'] / rows[0]['seconds']:.2f}",
            f"{row['peak'] / 1e9:.2f}",
            f"{row['wrong']} of {row['checked']}" if row["checked"] else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def plot(results, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(8, 1.2 + 0.3 * len(results)), layout="constrained").subplots()
    for name, marker in zip(
        ("NumPy", "Faiss", "scikit-learn", "PyTorch GPU", "JAX GPU", "CuPy"), "os^Dv*", strict=True
    ):
        points = [
            (row["seconds"] / rows[0]["seconds"], y)
            for y, rows in enumerate(results)
            for row in rows
            if row["name"] == name
        ]
        if points:
            axes.scatter(*zip(*points, strict=True), marker=marker, label=name, zorder=3)
    axes.axvline(1, color="black", label="metricknn")
    axes.set(xscale="log", xlabel="time, as a multiple of metricknn's", ylim=(len(results) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(results)), [rows[0]["race"] for rows in results])
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    axes.figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="real splits to race on too")
    parser.add_argument("--only", action="append", help="run the races whose names hold this text")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    from metricknn.search import describe_devices

    devices = describe_devices()
    # Faiss's wheel carries an old OpenBLAS, which takes new processors for ancient ones: tell it NumPy's choice.
    for library in threadpool_info():
        if library.get("architecture") and "numpy" in library["filepath"]:
            os.environ["OPENBLAS_CORETYPE"] = (
                library["architecture"].replace("SapphireRapids", "SkylakeX").replace("Cooperlake", "SkylakeX")
            )
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    chosen = races.cpu_races(options.files) + races.gpu_races(options.files) * devices["GPU"].startswith("GPU")
    print(
        *(f"{name}: {text}" for name, text in devices.items()),
        f"BLAS kernels: {os.environ.get('OPENBLAS_CORETYPE')}\n",
        sep="\n",
    )
    print("| Work | Contender | Seconds | P | Times ours | Peak GB | Wrong lists |\n|---|---|--:|--:|--:|--:|--:|")
    results = []
    with tempfile.TemporaryDirectory() as root:

        @cache
        def saved(data):
            folder = Path(tempfile.mkdtemp(dir=root))
            for part, array in zip(_PARTS, shapes.make(data), strict=True):
                np.save(folder / f"{part}.npy", array)
            return folder

        for race in chosen:
            if not options.only or any(text in race.name for text in options.only):
                results.append(list(hold(race, saved(race.data), options.rounds)))
                show(results[-1])
                if options.json:
                    options.json.write_text(json.dumps(results, indent=1))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
