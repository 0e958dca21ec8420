"""The float64 arithmetic of the commonest kernels, by NumPy. Sums are in the same order, so the bits are the same.

NumPy adds in order along any axis but the one whose values are adjacent. Only `einsum` may fuse a product with a sum.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import spans
from metricknn.search.compiling.arithmetic import power, raised
from metricknn.search.compiling.jit import Function
from metricknn.search.distances.definitions import RIGHT_ANGLE, Norm, Product
from metricknn.search.distances.preparing import Preparation, centred_unit_rows, square_roots, unit_rows
from metricknn.search.distances.steps import PARTIAL_SUMS, PRODUCT_RUN
from metricknn.search.reducers.vote_rule import ClassRule

_CACHED_VALUES = 1 << 16  # of each side of some pairs, so that their terms stay in the processor's cache


class Pairs(NamedTuple):
    """Pair i is of ``queries[asking[i]]`` and ``references[numbers[i]]``."""

    queries: np.ndarray
    references: np.ndarray
    asking: np.ndarray
    numbers: np.ndarray

    def rows(self, places: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the query and of the reference of the pairs at these places."""
        return self.queries.take(self.asking[places], axis=0), self.references.take(self.numbers[places], axis=0)

    def terms(self, combine: np.ufunc, *changes: np.ufunc) -> Iterator[np.ndarray]:
        """For a few pairs at a time, each feature's two values combined and then changed."""
        for part in spans(0, len(self.asking), _CACHED_VALUES // self.queries.shape[1] + 1):
            terms, references = self.rows(part)
            combine(terms, references, out=terms)
            for change in changes:
                change(terms, out=terms)
            yield terms


def ordered_sums(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The sum of each row of some blocks of terms, in the order of `PARTIAL_SUMS`.

    All blocks' partial sums are merged at once, since threads wait for each other in every small call to NumPy.
    """
    partial_sums = []
    rests = []
    for terms in blocks:
        groups = terms.shape[1] // PARTIAL_SUMS
        whole = groups * PARTIAL_SUMS
        by_group = np.ascontiguousarray(terms)[:, :whole].reshape(len(terms), groups, PARTIAL_SUMS)
        partial_sums.append(np.einsum("igs->is", by_group))
        rests.append(terms[:, whole:].copy())
    sums = np.concatenate(partial_sums).T
    while half := len(sums) // 2:
        sums = sums[:half] + sums[half:]
    return sum(np.concatenate(rests).T, sums[0])


@np.errstate(all="ignore")
def scores(distance: Norm | Product, pairs: Pairs) -> np.ndarray:
    """The deciding score of each pair of prepared float64 rows. A norm's p is 1, 2 or ∞."""
    if isinstance(distance, Product):
        products = ordered_sums(pairs.terms(np.multiply))
        return np.where(np.isfinite(products), 0.0 - products, math.nan)
    if distance.p != 2:
        gaps = pairs.terms(np.subtract, np.abs)
        return ordered_sums(gaps) if distance.p == 1 else np.concatenate([block.max(axis=1) for block in gaps])
    totals = ordered_sums(pairs.terms(np.subtract, np.square))
    found = _from_squares(distance, totals)
    is_unusual = (totals <= 1e-280) | (totals >= 1e280)
    if distance.angular:
        if len(places := np.flatnonzero(abs(found - 1) < RIGHT_ANGLE)):
            found[places] = 1 - ordered_sums([np.multiply(*pairs.rows(places))])
        places = np.flatnonzero(is_unusual | (abs(found - 0.5) < RIGHT_ANGLE))
        queries, references = pairs.rows(places)
        found[places[~(queries.any(axis=1) & references.any(axis=1))]] = 1
        np.minimum(found, 2, out=found)
    if len(places := np.flatnonzero(is_unusual)):
        queries, references = pairs.rows(places)
        differ = (queries != references).any(axis=1)
        found[places[differ]] = _extreme_scores(distance, queries[differ] - references[differ])
    return found


def _from_squares(norm: Norm, totals: np.ndarray) -> np.ndarray:
    return np.sqrt(norm.weight * totals) if norm.outer == 0.5 else norm.weight * totals


def _extreme_scores(norm: Norm, gaps: np.ndarray) -> np.ndarray:
    """`extreme_scorer` for rows of gaps that are not all zero, whose squares overflow or vanish."""
    tops = np.abs(gaps).max(axis=1)
    totals = np.square(gaps / tops[:, None]).cumsum(axis=1)[:, -1]  # feature by feature
    found = _from_squares(norm, totals) * (tops if norm.outer == 0.5 else tops * tops)
    return np.where(tops < math.inf, found, math.inf)


def _divide(rows: np.ndarray, divisors: np.ndarray) -> None:
    rows /= np.where(divisors > 0, divisors, 1.0)[:, None]


def _to_unit_norm(rows: np.ndarray, p: float) -> None:
    _divide(rows, np.abs(rows).max(axis=1))
    if p < math.inf:
        totals = ordered_sums([power(p)(np.abs(rows))])
        _divide(rows, np.array([raised(total, 1 / p) for total in totals.tolist()]))


def _to_centred_unit_rows(rows: np.ndarray) -> None:
    rows *= 0.5
    rows -= rows[:, :1].copy()
    _to_unit_norm(rows, math.inf)
    rows -= (ordered_sums([rows]) / rows.shape[1])[:, None]
    _to_unit_norm(rows, 2.0)


PREPARATIONS: dict[Preparation, Function] = {
    **{unit_rows(p): lambda rows, p=p: _to_unit_norm(rows, p) for p in (1.0, 2.0, 3.0, 4.0, math.inf)},
    centred_unit_rows: _to_centred_unit_rows,
    square_roots: lambda rows: np.sqrt(rows, out=rows),
}
"""What prepares a block of float64 rows in place."""


@np.errstate(all="ignore")
def product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``rows @ matrix`` in the order of `PRODUCT_RUN`."""
    run_product = _einsum_product if matrix.shape[1] >= 16 and _einsum_is_faithful() else _stepwise_product
    rows = np.ascontiguousarray(rows)
    out = np.zeros((len(rows), matrix.shape[1]))
    for run in spans(0, len(matrix), PRODUCT_RUN):
        out += run_product(rows[:, run], matrix[run])
    return out


def _stepwise_product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(rows), matrix.shape[1]))
    terms = np.empty_like(sums)
    for values, weights in zip(rows.T, matrix, strict=True):
        sums += np.einsum("i,j->ij", values, weights, out=terms)
    return sums


def _einsum_product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.einsum("if,fj->ij", rows, matrix)


@cache
def _einsum_is_faithful() -> bool:
    """Whether it gives the bits of `_stepwise_product`, in a third of the time. NumPy's builds for Arm fuse it."""
    values = np.sin(np.arange(PRODUCT_RUN * 43.0)).reshape(PRODUCT_RUN, -1)
    rows = values.T.copy()
    return np.array_equal(_einsum_product(rows, values), _stepwise_product(rows, values))


def elect(weights: np.ndarray, codes: np.ndarray, rule: ClassRule, totals: np.ndarray | None) -> np.ndarray:
    """`voting.elect`, a rank at a time for all queries."""
    count, classes = len(codes), len(rule.priority)
    sums = np.zeros(count * classes) if totals is None else totals.reshape(-1)
    standings = np.empty(codes.shape)
    for rank, places in enumerate(codes.T + classes * np.arange(count)):
        sums[places] = standings[:, rank] = sums[places] + weights[:, rank]
    standings /= rule.divisors[codes]
    most = np.maximum.accumulate(standings, axis=1)
    # A neighbour takes the lead if it sets a new best standing, or equals the best with a lower priority.
    records = (np.diff(most, axis=1, prepend=-1.0) > 0).cumsum(axis=1)
    claims = np.where(standings == most, records * classes - rule.priority[codes], 0)
    takes_lead = np.diff(np.maximum.accumulate(claims, axis=1), axis=1, prepend=0) > 0
    leaders = np.maximum.accumulate(takes_lead * np.arange(codes.shape[1]), axis=1)
    return np.take_along_axis(codes, leaders, axis=1)
