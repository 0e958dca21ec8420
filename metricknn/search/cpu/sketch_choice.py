"""Whether sketches would save time, and how long they should be, from a trial on a sample.

Costs are nanoseconds on one core of a recent processor. Only their ratios matter.
"""

import math
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, read
from metricknn.search.cpu.integers import BYTE_PRODUCTS
from metricknn.search.cpu.survey import random_rows
from metricknn.search.cpu.workers import one_blas_thread
from metricknn.search.precision import scales
from metricknn.search.precision.formats import Format
from metricknn.search.precision.sketch import LEAST_SIZE, Sketcher, principal_axes

_WIDTHS = (32, 48, 64, 80, 96, 128, 192)
_TRIAL_QUERIES = 64
_FLOAT_STEP = 0.02
_TILE_STEP, _SURVIVOR_STEP = (0.005, 0.0125) if BYTE_PRODUCTS is Format.BYTES else (0.008, 0.05)
_BYTE_READ = 0.05
_SWEEP_CALLS = 2e5  # the Python of one sweep
_TRIAL_SHARE = 0.08  # of a plain sweep's time, at most
_MOST_NEIGHBOURS = 0.02  # of the references; each of them survives, and so do several times as many
_WORTHWHILE = 0.8


class Job(NamedTuple):
    """A search, with what its ways of working would cost."""

    queries: int
    references: int
    features: int
    k: int

    @property
    def plain_pair(self) -> float:
        return self.features * _TILE_STEP + 0.3

    def sketched_pair(self, width: int, surviving: float) -> float:
        """Where that share of the pairs is not ruled out by sketches of that width."""
        survivor = 16 + self.features * _SURVIVOR_STEP
        return width * _TILE_STEP + 0.25 + surviving * survivor

    def sketching(self, width: int) -> float:
        """What making all sketches adds to each pair."""
        row = self.features * (width * _FLOAT_STEP + 1) + 4 * width
        return row * (1 / self.queries + 1 / self.references)


class LoneJob(Job):
    """Searches of one query each, whose time goes on reading bytes and on Python."""

    @property
    def plain_pair(self) -> float:
        return self.features * _BYTE_READ + _SWEEP_CALLS / self.references

    def sketched_pair(self, width: int, surviving: float) -> float:
        return width * _BYTE_READ + 0.5 + surviving * (20 + 2 * self.features * _BYTE_READ)


def choose(references: Rows, job: Job, threads: int, share: float) -> Sketcher | None:
    """The sketcher that suits the job best, if it clearly beats ``share`` of the time of a plain sweep."""
    widths = [width for width in _WIDTHS if 2 * width <= job.features]
    fitting = min(job.references // 4, (1 << 21) // job.features)
    trying = min(job.references // 8, (1 << 22) // job.features)
    if not widths or fitting < 2 * widths[-1] or job.k > _MOST_NEIGHBOURS * job.references:
        return None
    trial_cost = (3 * fitting + trying + 6 * widths[-1]) * job.features * widths[-1] * _FLOAT_STEP + 5e6
    if trial_cost > _TRIAL_SHARE * share * job.plain_pair * job.queries * job.references / threads:
        return None

    sample = read(references, random_rows(job.references, fitting + trying))
    with one_blas_thread(), np.errstate(all="ignore"):
        centre = scales.centre(sample[:256].astype(np.float64)).astype(np.float32)
        centred = (sample - centre).astype(np.float32, copy=False)
        sizes = np.abs(centred).max(axis=1)
        usual = np.median(sizes)
        if not LEAST_SIZE < usual < 1 / LEAST_SIZE:
            return None
        centred[sizes > 16 * usual] = 0
        centred /= usual
        axes = principal_axes(centred[:fitting], widths[-1] - 1)
        surviving = _surviving(centred[fitting:], axes, widths, job)
        costs = {width: job.sketched_pair(width, surviving[width]) + job.sketching(width) for width in widths}
        best = min(widths, key=costs.__getitem__)
        if not costs[best] < _WORTHWHILE * share * job.plain_pair:
            return None
        return Sketcher.of(centre, axes[: best - 1])


def _surviving(rows: np.ndarray, axes: np.ndarray, widths: list[int], job: Job) -> dict[int, float]:
    """For each width, the share of pairs that sketches would not rule out."""
    queries = slice(_TRIAL_QUERIES)
    others = slice(_TRIAL_QUERIES, None)
    squares = np.vecdot(rows, rows)
    sums = squares[queries, None] + squares[others]
    # A ceiling falls as the sweep goes on; on average it is about that of three times as many neighbours.
    rank = min(math.ceil(3 * job.k * sums.shape[1] / job.references), sums.shape[1]) - 1
    ceilings = np.partition(sums - 2 * rows[queries] @ rows[others].T, rank, axis=1)[:, [rank]]
    coordinates = rows @ axes.T
    shares = {}
    for width in widths:
        heads = coordinates[:, : width - 1]
        tails = np.sqrt((squares - np.vecdot(heads, heads)).clip(0))
        products = heads[queries] @ heads[others].T + tails[queries, None] * tails[others]
        shares[width] = float(np.mean(sums - 2 * products <= 1.05 * ceilings))
    return shares
