"""Centres and scales that bring rows into a format's range, from a float64 sample. Any choice is safe."""

import math

import numpy as np


def usual_rows(sample: np.ndarray) -> np.ndarray:
    """The rows that are not outliers."""
    few = sample[:: len(sample) // 16 + 1]
    middle = np.sort(few, axis=0)[len(few) // 2]
    reach = np.abs(sample - middle).max(axis=1)
    is_outlier = reach > 16 * np.median(reach)
    return sample[~is_outlier]


def centre(sample: np.ndarray) -> np.ndarray:
    """The mean of the usual rows; exactly its value where a column is constant."""
    usual = usual_rows(sample)
    mean = usual[0] + (usual - usual[0]).mean(axis=0)
    return np.nan_to_num(mean, posinf=0, neginf=0)


def power_of_two(centred: np.ndarray, bits: int) -> float:
    """The power of two, at most ``bits`` from 1, that brings a typical row's largest entry to about 1."""
    reach = np.abs(centred).max(axis=1)
    _, exponent = math.frexp(np.median(reach) or reach.max())
    return 2.0 ** -min(max(exponent, -bits), bits)


def balance(values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """For each feature, a power of two to multiply its values by and to divide its gradients by.

    That leaves their product as it was, and makes both about as large, which tightens Cauchy-Schwarz.
    """
    log_ratio = np.log2(np.abs(gradients).mean(axis=0)) - np.log2(np.abs(values).mean(axis=0))
    is_known = np.isfinite(log_ratio)
    log_ratio[~is_known] = np.median(log_ratio[is_known]) if is_known.any() else 0
    return 2.0 ** np.rint(log_ratio / 2).clip(-700, 700)


def grid(sample: np.ndarray) -> float:
    """The least power of two, up to 16, that makes all of the sample small whole numbers; or 0 if none does."""
    for scale in (1.0, 2.0, 4.0, 8.0, 16.0):
        # One row settles it for most data.
        if not (sample[-1] * scale % 1).any() and not (sample * scale % 1).any():
            return scale if np.abs(sample).max() < 2**18 else 0.0
    return 0.0


def whole_levels(sample: np.ndarray, top: int) -> tuple[np.ndarray, float] | None:
    """The start and scale of levels from 0 to ``top`` that hold the sample without rounding, if there are any."""
    scale = grid(sample)
    span = np.ptp(sample) or 1.0
    if not 0 < scale * span <= top:
        return None
    while 4 * scale * span <= top:  # finer levels, for values that the sample lacks
        scale *= 2
    start = sample.min() - (top - scale * span) // 2 / scale
    return np.full(sample.shape[1], start), scale


def covering_levels(sample: np.ndarray, top: int) -> tuple[np.ndarray, float]:
    """The start and scale of levels that clip almost nothing, since a largest gap comes from the extreme values."""
    sample = usual_rows(sample)
    low = sample.min(axis=0)
    spans = sample.max(axis=0) - low
    covered = 1.25 * float(np.clip(spans.max() or 1.0, 1e-300, 1e300))
    return np.nan_to_num(low - (covered - spans) / 2, posinf=0, neginf=0), top / covered


def levels(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Where each column's 256 levels start, and the levels per unit: the choice that moves the sample least."""
    sample = usual_rows(sample)
    low = sample.min(axis=0)
    middle = np.median(sample, axis=0)
    widest = (sample.max(axis=0) - low).max() or 1.0
    widest = float(np.clip(widest, 1e-300, 1e300))
    few = sample[::4]

    def start(scale: float) -> np.ndarray:
        if scale * widest <= 256:
            return low
        return np.maximum(low, middle - 128 / scale)

    def moved(scale: float) -> float:
        scaled = (few - start(scale)) * scale
        rounded = np.rint(scaled.clip(0, 255))
        return np.abs(scaled - rounded).sum() / scale

    choices = [255 / widest * 2 ** (step / 2) for step in range(10)]
    best = min(choices, key=moved)
    return start(best), best
