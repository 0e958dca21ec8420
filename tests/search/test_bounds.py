"""Every pair's interval holds its true distance, in every format and on hostile rows; a tighter bound does not."""

import hostile
import naive
import numpy as np
import pytest
from rough_totals import all_totals

from metricknn.search import Engine, Metric
from metricknn.search.cpu import processor
from metricknn.search.cpu.device import cpu
from metricknn.search.cpu.integers import BYTE_PRODUCTS
from metricknn.search.cpu.packing import pack
from metricknn.search.cpu.planner import Planner
from metricknn.search.precision import bounds, plan as plans, rounding
from metricknn.search.precision.formats import Format
from metricknn.search.shards.shard import Log, ReferenceSet


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


BYTE_FORMATS = [Format.BYTES, Format.SMALL_BYTES] if processor.AVX2 else [Format.BYTES]
KERNELS = [
    (BYTE_PRODUCTS, "euclidean", None),
    *(slow(format, "euclidean", None) for format in BYTE_FORMATS if format is not BYTE_PRODUCTS),
    (Format.WORDS, "euclidean", None),
    (Format.GAPS, "euclidean", None),
    (Format.LEVELS, "manhattan", None),
    (Format.LARGEST_LEVEL, "chebyshev", None),
    slow(Format.BLAS, "euclidean", None),
    slow(Format.FLOATS, "euclidean", None),
    slow(Format.WORDS, "cosine", None),
    slow(Format.WORDS, "kl", None),
    (Format.WORDS, "inner-product", None),
    slow(BYTE_PRODUCTS, "inner-product", None),
    slow(Format.FLOATS, "inner-product", None),
    (Format.WORDS, "jensen-shannon", None),
    slow(Format.GAPS, "haversine", None),
    slow(Format.FLOATS, "itakura-saito", None),
    slow(Format.GAPS, "manhattan", None),
    slow(Format.GAPS, "chebyshev", None),
    *(slow(Format.GAPS, "minkowski", p) for p in (0.3, 3, 40)),
    slow(Format.LARGEST_GAP, "minkowski", 40),
]


def escapes(format, name, p, kind, features, tighten=lambda errors, conversion: conversion):
    """How many pairs lie outside their interval, or above the limit that their own distance sets."""
    rows = kind(np.random.default_rng(features), 48, features)
    rows = np.abs(rows) if name in ("kl", "itakura-saito", "jensen-shannon") else rows
    rows = np.fmod(rows[:, :2], [1.5, 6]) if name == "haversine" else rows
    references, queries = rows[:40], rows[36:]
    shard = Planner(
        ReferenceSet(references, Metric.of(name, p=p).fit(references), Engine(), Log()),
        slice(0, 40),
        cpu(Engine()),
        1 << 30,
    )
    prepared = shard.load(queries, slice(0, 12), "queries")
    plan, packed = shard.packed_in(format)
    asking = pack(prepared, plan, shard.workers, is_query=True)
    totals = all_totals(shard.distance, plan, asking, packed)
    tighten(asking.errors, plan.conversion)
    conversion, count = tighten(packed.errors, plan.conversion), 0
    with np.errstate(all="ignore"):
        for (i, j), true in np.ndenumerate(naive.distances(references, queries, name, p=p)):
            lower, upper = bounds.interval(np.float64(totals[i, j]), asking.errors[i], packed.errors[j], conversion)
            bar = bounds.limit(true, asking.errors[i], packed.errors[j], conversion)
            strict_bar = bounds.strict_limit(np.nextafter(true, np.inf), asking.errors[i], packed.errors[j], conversion)
            count += not lower <= true <= upper or totals[i, j] > min(bar, strict_bar)
    return count


@pytest.mark.parametrize(("format", "name", "p"), KERNELS)
def test_intervals_hold_the_distance(format, name, p):
    counts = {(kind.__name__, d): escapes(format, name, p, kind, d) for kind in hostile.KINDS for d in (3, 600)}
    assert {case: count for case, count in counts.items() if count} == {}


def shrunk(column, factor):
    def tighten(errors, conversion):
        errors[:, column] *= np.where(np.isfinite(errors[:, column]), factor, 1)
        return conversion

    return tighten


@pytest.mark.parametrize(
    ("format", "name", "p", "tighten"),
    [
        (BYTE_PRODUCTS, "euclidean", None, shrunk(bounds.RADIUS, 0.05)),
        (Format.WORDS, "euclidean", None, shrunk(bounds.RADIUS, 0.05)),
        (Format.WORDS, "euclidean", None, shrunk(bounds.NOISE, 0.01)),
        slow(Format.FLOATS, "euclidean", None, shrunk(bounds.NOISE, 0.01)),
        (Format.WORDS, "kl", None, shrunk(bounds.LENGTH, 0.05)),
        (Format.WORDS, "inner-product", None, shrunk(bounds.LENGTH, 0.05)),
        (Format.WORDS, "inner-product", None, shrunk(bounds.NOISE, 0.01)),
        (Format.WORDS, "jensen-shannon", None, lambda errors, conversion: conversion._replace(high_ratio=1.19)),
        (Format.LEVELS, "manhattan", None, shrunk(bounds.RADIUS, 0.9)),
        (Format.LARGEST_LEVEL, "chebyshev", None, shrunk(bounds.RADIUS, 0.9)),
        (Format.GAPS, "chebyshev", None, shrunk(bounds.RADIUS, 0.5)),
        slow(Format.GAPS, "minkowski", 40, shrunk(bounds.NOISE, 0)),
        (
            Format.GAPS,
            "manhattan",
            None,
            lambda errors, conversion: conversion._replace(relative=conversion.relative / 100),
        ),
        slow(
            Format.LARGEST_GAP,
            "minkowski",
            40,
            lambda errors, conversion: conversion._replace(high_ratio=conversion.high_ratio**0.9),
        ),
    ],
)
def test_a_bound_made_too_tight_is_caught(format, name, p, tighten):
    assert any(escapes(format, name, p, kind, d, tighten) for kind in hostile.KINDS for d in (3, 600))


@pytest.mark.parametrize(("format", "name"), [(Format.LEVELS, "manhattan"), (Format.LARGEST_LEVEL, "chebyshev")])
def test_a_row_that_is_only_nearly_whole_may_not_count_as_exact(format, name):
    def tighten(errors, conversion):
        errors[errors < 1e-6] = 0
        return conversion

    assert escapes(format, name, None, hostile.ratings, 3, tighten)


def test_a_run_of_words_cannot_overflow_32_bits_nor_a_half_run_of_small_bytes_16():
    assert (rounding._RUN_LENGTH + rounding.RUN**0.5 / 2) ** 2 < 2**31
    assert (rounding._HALF_RUN_LENGTH + (rounding.SMALL_RUN / 2) ** 0.5 / 2) ** 2 < 2**15


def one_heavy_half(rng, n, d):
    """All of a row's length lies in the features that share one 16-bit sum."""
    return hostile.extreme_signs(rng, n, d) * (np.arange(d) % 4 < 2)


@pytest.mark.skipif(BYTE_PRODUCTS is not Format.SMALL_BYTES, reason="this processor has other products of bytes")
@pytest.mark.parametrize("features", [33, 64, 126, 127, 129, 258])
def test_small_bytes_hold_at_any_width_when_one_sum_takes_all(features):
    assert not escapes(Format.SMALL_BYTES, "euclidean", None, one_heavy_half, features)


@pytest.mark.slow
@pytest.mark.skipif(not processor.AVX2, reason="it needs AVX2")
def test_small_bytes_whose_half_runs_are_not_kept_short_are_caught(monkeypatch):
    monkeypatch.setitem(plans._LARGEST, Format.SMALL_BYTES, 62)  # which only keeps the runs of 16-bit products short
    assert escapes(Format.SMALL_BYTES, "euclidean", None, one_heavy_half, 64)
