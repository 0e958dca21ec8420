"""Times whole processes with an empty kernel cache, and again with the cache that they left.

python bench/first_run.py [--baseline CHECKOUT]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SEARCH = "import numpy, metricknn; metricknn.nearest(numpy.random.default_rng(0).random((10_000, 384)), k=10)"
JOBS = {
    "`metricknn eval --metric cosine --norm l2`": ["-m", "metricknn", "eval", "--metric", "cosine", "--norm", "l2"],
    "`nearest` among 10,000 x 384": ["-c", SEARCH],
}


def measure(arguments, checkout, cache):
    """Seconds and peak bytes."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "NUMBA_CACHE_DIR": cache}
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *arguments], cwd=cache, env=environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", type=Path, help="another checkout of metricknn to time too")
    checkouts = {"metricknn": Path(__file__).parents[1], "baseline": parser.parse_args().baseline}
    print("| Work | Contender | First run, seconds | Peak GB | Second run, seconds |\n|---|---|--:|--:|--:|")
    for job, arguments in JOBS.items():
        for name, checkout in checkouts.items():
            if checkout:
                with tempfile.TemporaryDirectory() as cache:
                    first, peak = measure(arguments, checkout, cache)
                    second, _ = measure(arguments, checkout, cache)
                print(f"| {job} | {name} | {first:.1f} | {peak / 1e9:.2f} | {second:.1f} |", flush=True)


if __name__ == "__main__":
    main()
