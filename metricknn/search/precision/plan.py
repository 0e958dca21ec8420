"""For one format and one set of references: how rows are centred, scaled and rounded, and what totals then prove.

The centre and scale come from a sample. A poor choice costs time only, since every row's error is measured.
"""

import math
from typing import NamedTuple

import numpy as np

from metricknn.search.compiling.jit import Function
from metricknn.search.distances.definitions import Distance, Divergence, Norm
from metricknn.search.precision import rounding
from metricknn.search.precision.bounds import Conversion
from metricknn.search.precision.formats import Format
from metricknn.search.precision.rounding import EPSILON

SAMPLE_ROWS = 256
_LARGEST = {Format.BYTES: 127, Format.WORDS: 127 * 256 + 127}  # a word is to split into two signed bytes


class SideRounding(NamedTuple):
    """How the queries, or the references, are rounded."""

    pack: Function
    scaling: np.ndarray


class RoundingPlan(NamedTuple):
    format: Format
    features: int
    queries: SideRounding
    references: SideRounding
    conversion: Conversion


def make_plan(format: Format, distance: Distance, sample: np.ndarray, roundings: float) -> RoundingPlan:
    """``sample`` holds prepared references; ``roundings`` is how often the kernel may round one term of a total."""
    roundings /= 1 - min(roundings * EPSILON, 0.5)
    with np.errstate(all="ignore"):
        if isinstance(distance, Norm):
            return _norm_plan(format, distance, sample, roundings)
        if isinstance(distance, Divergence):
            return _divergence_plan(format, sample, roundings)
    side = SideRounding(rounding.pack_unchanged, _scaling(np.zeros(1), 1, {}))
    # Beside the rounding to float32, a GPU may fuse the step's products differently in two kernels.
    return RoundingPlan(format, sample.shape[1], side, side, Conversion(relative=4 * EPSILON, floor=-math.inf))


def _norm_plan(format: Format, distance: Norm, sample: np.ndarray, roundings: float) -> RoundingPlan:
    features, p = sample.shape[1], format.p(distance)
    exact_in_float32 = sample.dtype != np.float64
    sample = sample.astype(np.float64)
    # Below p = 1 the sum itself is the metric, and its root is not.
    bend, root = min(p, 1), min(1 / p, 1) or 1.0
    relative = 0.0 if format.is_product else (roundings + 4 + (2 * p if p < math.inf else 0)) * EPSILON
    if format is Format.LEVELS:
        pack, (centre, scale) = rounding.pack_levels, _levels(sample)
    else:
        pack = rounding.product_packer(_LARGEST.get(format, 0)) if format.is_product else rounding.pack_floats
        centre = _centre(sample)
        scale = _scale(np.abs(sample - centre).max(axis=1), 1000)
        if p < 1 and exact_in_float32:
            centre[:] = 0  # a small power would magnify the rounding that centring brings
        if p < math.inf and 2 * p % 1:
            relative += 2.0**-15 + p * 2.0**-21
    constants = {
        rounding.ROUNDINGS: roundings,
        rounding.ANGULAR: distance.angular,
        rounding.REACH: features ** min(1 / p, 1),
        rounding.BEND: bend,
    }
    side = SideRounding(pack, _scaling(centre, scale, constants))
    conversion = Conversion(
        relative=relative,
        root=root,
        unit=scale**-bend,
        exponent=distance.outer / root if p <= 2 else 1.0,
        factor=distance.weight**distance.outer,
        stretch=features ** (1 / distance.p - 1 / p),
    )
    return RoundingPlan(format, features, side, side, conversion)


def _divergence_plan(format: Format, sample: np.ndarray, roundings: float) -> RoundingPlan:
    features = sample.shape[1] // 2
    values, gradients = sample[:, :features], sample[:, features:-1]
    value_centre, gradient_centre = _centre(values), _centre(gradients)
    values, gradients = values - value_centre, gradients - gradient_centre
    # Only the product of a feature's two scales matters. Sharing it evenly tightens Cauchy-Schwarz.
    ratio = np.log2(np.abs(gradients).mean(axis=0)) - np.log2(np.abs(values).mean(axis=0))
    known = np.isfinite(ratio)
    balance = 2.0 ** np.rint(np.where(known, ratio, np.median(ratio[known]) if known.any() else 0) / 2).clip(-700, 700)
    scale = _scale(np.abs(values * balance).max(axis=1), 300)
    height = np.nan_to_num(np.median(sample[:, -1] - values @ gradient_centre), posinf=0, neginf=0)
    constants = {rounding.ROUNDINGS: roundings, rounding.HEIGHT: height, rounding.WEIGHT: 2 * scale**2}
    largest = _LARGEST.get(format, 0)
    queries = SideRounding(rounding.tangent_packer(largest, True), _scaling(value_centre, scale * balance, constants))
    references = SideRounding(
        rounding.tangent_packer(largest, False), _scaling(gradient_centre, scale / balance, constants)
    )
    queries.scaling[rounding.OTHER_CENTRE, :features] = gradient_centre
    references.scaling[rounding.OTHER_CENTRE, :features] = value_centre
    return RoundingPlan(
        format, features, queries, references, Conversion(relative=0.0, unit=0.5 / scale**2, crossed=1.0)
    )


def _scaling(centre: np.ndarray, scale: np.ndarray | float, constants: dict[int, float]) -> np.ndarray:
    scaling = np.zeros((4, max(len(centre), 8)))
    scaling[rounding.CENTRE, : len(centre)], scaling[rounding.SCALE, : len(centre)] = centre, scale
    scaling[rounding.CONSTANTS, list(constants)] = list(constants.values())
    return scaling


def _usual(sample: np.ndarray) -> np.ndarray:
    """The rows that are not outliers."""
    few = sample[:: len(sample) // 16 + 1]
    reach = np.abs(sample - np.sort(few, axis=0)[len(few) // 2]).max(axis=1)
    return sample[~(reach > 16 * np.median(reach))]


def _centre(sample: np.ndarray) -> np.ndarray:
    usual = _usual(sample)
    return np.nan_to_num(usual[0] + (usual - usual[0]).mean(axis=0), posinf=0, neginf=0)


def _scale(reach: np.ndarray, bits: int) -> float:
    """The power of two, at most ``bits`` from 1, that brings a typical row's reach to about 1."""
    return 2.0 ** -min(max(math.frexp(np.median(reach) or reach.max())[1], -bits), bits)


def _levels(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Where each column's 256 levels start, and the levels per unit: the choice that moves the sample least."""
    sample = _usual(sample)
    low, middle = sample.min(axis=0), np.median(sample, axis=0)
    widest = float(np.clip((sample.max(axis=0) - low).max() or 1.0, 1e-300, 1e300))
    few = sample[::4]

    def start(scale: float) -> np.ndarray:
        return np.maximum(low, middle - 128 / scale) if scale * widest > 256 else low

    def moved(scale: float) -> float:
        levels = (few - start(scale)) * scale
        return np.abs(levels - np.rint(levels.clip(0, 255))).sum() / scale

    scale = min((255 / widest * 2 ** (halvings / 2) for halvings in range(10)), key=moved)
    return start(scale), scale
