"""What a sample shows of the references: whether many are copies, and where they crowd together."""

import math
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, read

_SAMPLE_ROWS = 512
_SAMPLE_COLUMNS = 128
_TIGHT = 1 / 32  # of the usual distance between two rows
_LEAST_RUN = 3
_LEAST_CROWDED = 1 / 16  # of the sample
_MOST_CENTRES = 64


class Survey(NamedTuple):
    """What a sample shows. It only guides the choice of a route, so a wrong one costs time and never correctness."""

    has_copies: bool
    centres: np.ndarray
    """The number of one row from each cluster that is tight beside the spread of all rows; often there is none."""


def random_rows(total: int, count: int) -> np.ndarray:
    """The numbers of up to ``count`` different rows of so many, the same in every run."""
    return np.random.default_rng(0).choice(total, min(count, total), replace=False)


@np.errstate(all="ignore")
def survey(rows: Rows) -> Survey:
    """Along a random direction, copies and the rows of a tight cluster follow one another."""
    numbers = random_rows(rows.shape[0], _SAMPLE_ROWS)
    column_step = math.ceil(rows.shape[1] / _SAMPLE_COLUMNS)
    sample = read(rows, numbers)[:, ::column_step].astype(np.float64)
    spread = np.sort(_steps(sample))[len(sample) * 4 // 5]
    direction = np.random.default_rng(0).standard_normal(sample.shape[1])
    order = np.einsum("ij,j->i", sample, direction).argsort()
    steps = _steps(sample[order])
    has_copies = np.count_nonzero(steps == 0) >= _LEAST_RUN
    return Survey(bool(has_copies), numbers[order][_middles_of_runs(steps, _TIGHT * spread)])


def _steps(sample: np.ndarray) -> np.ndarray:
    """The largest gap between each row and the next."""
    return np.abs(np.diff(sample, axis=0)).max(axis=1)


def _middles_of_runs(steps: np.ndarray, short: float) -> list[int]:
    """For each of the longest runs of short steps, the place of its shortest; nothing if there are few."""
    places = np.flatnonzero(steps < short)
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    # A run of copies is no cluster: it is thinned out instead.
    runs = [run for run in runs if np.count_nonzero(steps[run]) >= _LEAST_RUN]
    runs = sorted(runs, key=len)[-_MOST_CENTRES:]
    if sum(map(len, runs)) < _LEAST_CROWDED * len(steps):
        return []
    return [run[steps[run].argmin()] for run in runs]
