"""For a k that is a large share of the references: sorting each query's totals themselves, with no pool.

Where the rows' errors are alike, one bound serves all references. The totals' order is then good enough for all
but a short *head* of each list, which is scored. A query whose head would be long is left to the pools.
"""

import math

import numpy as np

from metricknn.search.compiling.arithmetic import raised
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.ordering import reorder
from metricknn.search.cpu.pool import spare_totals, total_above_k
from metricknn.search.cpu.schedule import Chunk, wide_chunks
from metricknn.search.cpu.scoring import Pending
from metricknn.search.cpu.table import Headers, Table, Tile, largest_errors, list_within
from metricknn.search.precision.bounds import BLANK, NOISE, TOLERANCE, Conversion, interval
from metricknn.search.slabs import Neighbors

_KEY = np.dtype([("number", np.int32), ("total", np.float32)])
"""From zero up, the bits of floats are in the order of their values, so keys sort as little-endian int64."""
_LEFT = -1


def chunks_for(table: Table) -> list[Chunk]:
    """Chunks of one tile each, if sorting the totals is sound for this table and likely to be quicker than pools."""
    request = table.request
    conversion = table.plan.conversion
    worst = table.headers.worst
    count = table.shape[1]
    chunks = wide_chunks(*table.shape, request.k, table.workers.threads)
    if not chunks or chunks[0].width < count:
        return []
    has_late_ranks = 4 * request.exact_ranks <= request.k <= count and np.isinf(request.ceilings).all()
    is_norm = conversion.floor == 0 and conversion.high_ratio == 1 and not conversion.crossed
    return chunks if has_late_ranks and is_norm and np.isfinite(worst).all() and not worst[:, BLANK].any() else []


def search(table: Table, chunks: list[Chunk]) -> tuple[Neighbors, np.ndarray]:
    """The neighbours, and the numbers of the queries whose lists are still to be found."""
    request = table.request
    count = table.shape[0]
    k = request.k
    found = Neighbors(np.empty((count, k)), np.empty((count, k), np.int32))
    heads = np.empty(count, np.int64)

    def rank_chunk(chunk: Chunk) -> None:
        rows = chunk.rows
        [tile] = table.tiles(chunk)
        keys = np.empty((len(tile.totals), k + spare_totals(k)), _KEY)
        _list_keys(tile, table.headers, k, np.empty(chunk.width + 2, np.int32), keys)
        keys.view(np.int64).sort()
        lists = found.of(rows)
        _read_keys(keys, tile.first, table.headers, request.exact_ranks, lists, heads[rows])
        pending = Pending(heads[rows].clip(0), lists.indices, lists.distances, lists.distances)
        table.scorer.score(table.queries[rows], pending)
        reorder(lists)

    table.run(rank_chunk, chunks)
    return found, np.flatnonzero(heads == _LEFT)


@cpu_kernel
def _list_keys(tile: Tile, headers: Headers, k: int, columns: np.ndarray, keys: np.ndarray) -> None:
    """Write the keys of each query's k least totals and a few more, and then infinite ones; or only those."""
    for at in range(len(keys)):
        totals = tile.totals[at]
        errors = headers.query_errors[tile.first + at]
        largest = total_above_k(totals[: tile.stop], headers, tile.first + at, k)
        is_bounded = largest < math.inf and errors[NOISE] < math.inf and not errors[BLANK]
        count = list_within(totals, 0, tile.stop, largest, columns) if is_bounded else 0
        surplus = count - keys.shape[1]  # of those that tie with the largest, the last are left out
        filled = 0
        for column in columns[:count][::-1]:
            if surplus > 0 and not totals[column] < largest:
                surplus -= 1
            else:
                key = keys[at, filled]
                key.number, key.total = headers.numbers[column], max(totals[column], 0)
                filled += 1
        for key in keys[at, filled:]:
            key.number, key.total = 0, math.inf


@cpu_kernel
def _read_keys(
    keys: np.ndarray, first: int, headers: Headers, exact_ranks: int, found: Neighbors, heads: np.ndarray
) -> None:
    """Write the sorted keys of the queries from ``first`` on as their lists, each with its `head_length`."""
    conversion = headers.conversion
    worst = largest_errors(headers.worst, 0, len(headers.numbers))
    for i, line in enumerate(keys):
        heads[i] = head_length(line["total"], headers.query_errors[first + i], worst, conversion, exact_ranks)
        for at in range(found.indices.shape[1]):
            found.distances[i, at] = _distance_of(line[at].total, conversion)
            found.indices[i, at] = line[at].number


@kernel_helper
def _distance_of(total: float, conversion: Conversion) -> float:
    """The distance that a total would stand for if nothing had been rounded."""
    norm = raised(np.float64(total), conversion.root) * conversion.unit
    return min(conversion.factor * raised(norm, conversion.exponent), conversion.cap)


@kernel_helper
def head_length(
    totals: np.ndarray, query: np.ndarray, worst: np.ndarray, conversion: Conversion, exact_ranks: int
) -> int:
    """How many of some rising totals must be scored, or `_LEFT` if too many must.

    The next can hold no exact rank, and is close enough to its distance. So are all later ones, all the more.
    """
    if totals[0] == math.inf:
        return _LEFT
    _, exact_ceiling = interval(np.float64(totals[exact_ranks - 1]), query, worst, conversion)
    for at in range(exact_ranks, min(2 * exact_ranks + 64, len(totals))):
        lower, upper = interval(np.float64(totals[at]), query, worst, conversion)
        distance = _distance_of(totals[at], conversion)
        width = 2 * max(upper - distance, distance - lower)
        if lower > exact_ceiling and width <= TOLERANCE * lower:
            return at
    return _LEFT
