"""For one format and one set of references: how rows are centred, scaled and rounded, and what totals then prove.

The centre and scale come from a sample. A poor choice costs time only, since every row's error is measured.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from metricknn.search.compiling.jit import Function
from metricknn.search.distances.definitions import Bracketed, Distance, Divergence, Norm, Product
from metricknn.search.precision import rounding, scales
from metricknn.search.precision.bounds import Conversion
from metricknn.search.precision.formats import Format
from metricknn.search.precision.rounding import EPSILON

SAMPLE_ROWS = 256
_LARGEST = {
    Format.BYTES: 127,
    Format.SMALL_BYTES: rounding.LARGEST_SMALL_BYTE,
    Format.WORDS: 127 * 256 + 127,  # a word is to split into two signed bytes
}
_TOP_LEVEL = {Format.LEVELS: 255, Format.LARGEST_LEVEL: 127}


class SideRounding(NamedTuple):
    """How the queries, or the references, are rounded."""

    pack: Function
    scaling: np.ndarray


class Packed(NamedTuple):
    """Rounded rows in a kernel's layout, with what `rounding` measured and the largest errors of runs of rows."""

    values: Any
    errors: Any
    terms: Any
    worst: Any


class RoundingPlan(NamedTuple):
    """How both sides are rounded for one format, and how the kernel's totals then become distances."""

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
        if isinstance(distance, Product):
            return _product_plan(format, sample, roundings)
    side = SideRounding(rounding.pack_unchanged, _scaling(np.zeros(1), 1, {}))
    # Beside the rounding to float32, a GPU may fuse the step's products differently in two kernels.
    return RoundingPlan(format, sample.shape[1], side, side, Conversion(relative=4 * EPSILON, floor=-math.inf))


def _norm_plan(format: Format, distance: Norm, sample: np.ndarray, roundings: float) -> RoundingPlan:
    features = sample.shape[1]
    p = format.p(distance)
    centre, scale, whole = _centre_and_scale(format, distance, sample)
    # Below p = 1 the sum itself is the metric, and its root is not.
    bend = min(p, 1)
    root = 1 / p if 1 < p < math.inf else 1.0
    constants = {
        rounding.ROUNDINGS: roundings,
        rounding.ANGULAR: distance.angular,
        rounding.REACH: features ** min(1 / p, 1),
        rounding.BEND: bend,
        rounding.WHOLE: whole,
    }
    side = SideRounding(_norm_packer(format), _scaling(centre, scale, constants))
    conversion = Conversion(
        relative=_relative_error(format, p, roundings),
        root=root,
        unit=scale**-bend,
        exponent=distance.outer / root if p <= 2 else 1.0,
        factor=distance.weight**distance.outer,
        high_ratio=features ** (1 / distance.p - 1 / p),
        cap=2.0 if distance.angular else math.inf,
    )
    if isinstance(distance, Bracketed):
        conversion = conversion._replace(
            factor=conversion.factor * distance.low, high_ratio=distance.high / distance.low
        )
    return RoundingPlan(format, features, side, side, conversion)


def _centre_and_scale(format: Format, distance: Norm, sample: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The centre, the scale, and the size under which whole numbers have exact totals (0 if they never do)."""
    features = sample.shape[1]
    is_float32 = sample.dtype != np.float64
    sample = sample.astype(np.float64)
    if format in _TOP_LEVEL:
        top = _TOP_LEVEL[format]
        if exact := scales.whole_levels(sample, top):
            return *exact, top + 1
        chosen = scales.levels(sample) if format is Format.LEVELS else scales.covering_levels(sample, top)
        return *chosen, 0
    if distance.p in (1, math.inf) and (grid := scales.grid(sample)):
        return np.zeros(features), grid, 2**23 // (features if distance.p == 1 else 1)
    centre = scales.centre(sample)
    scale = scales.power_of_two(sample - centre, 1000)
    if distance.p < 1 and is_float32:
        centre[:] = 0  # a small power would magnify the rounding that centring brings
    return centre, scale, 0


def _norm_packer(format: Format) -> Function:
    if format in _TOP_LEVEL:
        return rounding.level_packer(float(_TOP_LEVEL[format]), format is Format.LEVELS)
    if format.is_product:
        return rounding.product_packer(_LARGEST.get(format, 0))
    return rounding.pack_floats


def _relative_error(format: Format, p: float, roundings: float) -> float:
    """A total's relative rounding error. That of a product is not relative, and counts as its rows' noise."""
    if format.is_product:
        return 0.0
    if p == math.inf:
        return (roundings + 4) * EPSILON
    relative = (roundings + 4 + 2 * p) * EPSILON
    if 2 * p % 1:  # neither products nor a square root give this power
        relative += 2.0**-15 + p * 2.0**-21
    return relative


def _product_plan(format: Format, sample: np.ndarray, roundings: float) -> RoundingPlan:
    sample = sample.astype(np.float64)
    centre = scales.centre(sample)
    scale = scales.power_of_two(sample - centre, 480)
    constants = {rounding.ROUNDINGS: roundings, rounding.WEIGHT: 2 * scale**2}
    side = SideRounding(rounding.inner_product_packer(_LARGEST.get(format, 0)), _scaling(centre, scale, constants))
    conversion = Conversion(relative=0.0, unit=0.5 / scale**2, crossed=1.0, floor=-math.inf)
    return RoundingPlan(format, sample.shape[1], side, side, conversion)


def _divergence_plan(format: Format, sample: np.ndarray, roundings: float) -> RoundingPlan:
    features = sample.shape[1] // 2
    value_centre = scales.centre(sample[:, :features])
    gradient_centre = scales.centre(sample[:, features:-1])
    values = sample[:, :features] - value_centre
    gradients = sample[:, features:-1] - gradient_centre
    balance = scales.balance(values, gradients)
    scale = scales.power_of_two(values * balance, 300)
    height = np.nan_to_num(np.median(sample[:, -1] - values @ gradient_centre), posinf=0, neginf=0)
    constants = {rounding.ROUNDINGS: roundings, rounding.HEIGHT: height, rounding.WEIGHT: 2 * scale**2}

    query_scaling = _scaling(value_centre, scale * balance, constants)
    query_scaling[rounding.OTHER_CENTRE, :features] = gradient_centre
    reference_scaling = _scaling(gradient_centre, scale / balance, constants)
    reference_scaling[rounding.OTHER_CENTRE, :features] = value_centre

    largest = _LARGEST.get(format, 0)
    queries = SideRounding(rounding.tangent_packer(largest, True), query_scaling)
    references = SideRounding(rounding.tangent_packer(largest, False), reference_scaling)
    conversion = Conversion(relative=0.0, unit=0.5 / scale**2, crossed=1.0)
    return RoundingPlan(format, features, queries, references, conversion)


def _scaling(centre: np.ndarray, scale: np.ndarray | float, constants: dict[int, float]) -> np.ndarray:
    features = len(centre)
    scaling = np.zeros((4, max(features, 8)))
    scaling[rounding.CENTRE, :features] = centre
    scaling[rounding.SCALE, :features] = scale
    for column, value in constants.items():
        scaling[rounding.CONSTANTS, column] = value
    return scaling
