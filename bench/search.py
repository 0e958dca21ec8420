"""Runs every search race that this machine allows, and prints a Markdown table.

    python bench/search.py [SPLIT.npz ...] [--baseline CHECKOUT] [--only TEXT] [--rounds 3] [--json FILE]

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

CHECKED_RANKS = 16
CHECKED_VALUES = 7e8
_TURN_SECONDS = 0.4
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
    _call()  # the whole job, since a smaller one would leave some of its kernels to compile in a timed run
    return (race.queries or len(queries)) / count


def run():
    """In the contender's process, one turn: the best time, the peak memory, and the first neighbour lists."""
    times = []
    while sum(times) < _TURN_SECONDS:
        start = time.perf_counter()
        indices = _call()
        times.append(time.perf_counter() - start)
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss carries over from the parent
        peak = 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if callable(indices):
        indices = indices()
    return min(times), peak, None if indices is None else np.array(indices[:1000, :CHECKED_RANKS])


def float64_lists(race, folder):
    """The true lists of the first 1,000 queries, or of as many as `CHECKED_VALUES` allows."""
    references, _, queries, _ = (np.load(folder / f"{part}.npy") for part in _PARTS)
    queries = references if race.mode == "leave-one-out" else queries
    queries = queries[: min(race.queries or 1000, 2 * 10**8 // len(references))].astype(np.float64)
    references = references.astype(np.float64)
    if race.metric == "cosine":
        references, queries = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (references, queries))
    p = {"manhattan": 1, "chebyshev": np.inf, "minkowski": race.p}.get(race.metric, 2)
    lists = []
    values = 0
    for i, rows in enumerate(shortlists(references, queries, p)):
        rows = rows[rows != i] if race.mode == "leave-one-out" else rows
        gaps = (np.abs(references[part] - queries[i]) for part in np.array_split(rows, len(rows) // 64 + 1))
        totals = [gap.max(1) if p == np.inf else np.prod([gap] * int(p), axis=0).sum(1) for gap in gaps]
        lists.append(rows[np.concatenate(totals).argsort(kind="stable")[: min(race.k, CHECKED_RANKS)]])
        values += len(rows) * references.shape[1]
        if values > CHECKED_VALUES:
            break
    return np.array(lists)


def shortlists(references, queries, p):
    """For each query, the references that a float64 product, with ample room for its error, does not rule out."""
    if p != 2:
        yield from [np.arange(len(references))] * len(queries)
        return
    squares = np.einsum("ij,ij->i", references, references)
    for query, products in zip(queries, queries @ references.T, strict=True):
        rough = squares - 2 * products
        error = 1e-11 * (squares + query @ query)
        yield np.flatnonzero(rough - error <= np.partition(rough + error, CHECKED_RANKS)[CHECKED_RANKS])


def hold(race, folder, rounds):
    """One race's rows. A contender whose library is missing, or fails, is reported and left out."""
    with ExitStack() as stack:
        entered = {}
        for name in race.entrants:
            if name == "baseline" and "BASELINE" not in os.environ:
                continue
            process = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            try:
                entered[name] = process, process.submit(enter, race, name, folder).result()
            except Exception as error:
                print(f"{race.name}: {name} did not run: {error!r}", file=sys.stderr)
        runs = {name: [] for name in entered}
        for _ in range(rounds):
            for name, (process, _) in entered.items():
                time.sleep(0.15)  # the last contender's idle threads stop spinning
                runs[name].append(process.submit(run).result())
    truth = float64_lists(race, folder)
    for name, (_, scale) in entered.items():
        _, peak, lists = runs[name][0]
        checked = 0 if lists is None else min(len(lists), len(truth))
        wrong = int((lists[:checked] != truth[:checked]).any(axis=1).sum()) if checked else None
        seconds = scale * min(taken for taken, _, _ in runs[name])
        yield {
            "race": race.name,
            "name": name,
            "seconds": seconds,
            "peak": peak,
            "wrong": wrong,
            "recall": contenders.recall(lists[:checked], truth[:checked]) if checked else None,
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
            f"{row['recall']:.4f}" if row["checked"] else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="real splits to race on too")
    parser.add_argument("--baseline", type=Path, help="another checkout of metricknn to race against")
    parser.add_argument("--only", action="append", help="run the races whose names hold this text")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    if options.baseline:
        os.environ["BASELINE"] = str(options.baseline.resolve())
    from metricknn.search.devices import describe_devices

    devices = describe_devices()
    contenders.share_blas_kernels()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    chosen = races.cpu_races(options.files) + races.gpu_races(options.files) * devices["GPU"].startswith("GPU")
    print(
        *(f"{name}: {text}" for name, text in devices.items()),
        f"BLAS kernels: {os.environ.get('OPENBLAS_CORETYPE')}\n",
        sep="\n",
    )
    print("| Work | Contender | Seconds | P | Times ours | Peak GB | Wrong lists | Recall |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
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


if __name__ == "__main__":
    main()
