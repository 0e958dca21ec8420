"""The end of the tile kernel: a warp's totals are tested in its registers, and only the candidates are written out.

A *bar* is the total above which a reference of one error level is no neighbour of one query. The four lanes that share
a query mark their candidates in one word, reserve places for all with one atomic addition, and write them side by side.
"""

from functools import cache
from typing import Any, NamedTuple

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import from_member, member
from metricknn.search.cuda.block import add_atomically, natural
from metricknn.search.cuda.casts import float32, int32, uint32
from metricknn.search.cuda.instructions import count_bits, from_on, load4, store
from metricknn.search.cuda.kernels import unrolled
from metricknn.search.cuda.packing import LEVEL_BITS, LEVELS, TAG
from metricknn.search.precision.rounding import BIAS, GAIN, product_total

TILE = 128
"""The references of a block, and the most queries."""
BAR_PITCH = TILE + 8
"""From one level's bars to the next in shared memory. The padding spreads the levels over the banks."""

_EIGHT = (0, 0, 0, 0, 0, 0, 0, 0)


class Lists(NamedTuple):
    """Each query's candidates, in no order. A count above the capacity means that the list is incomplete."""

    entries: Any
    """Flat, with ``capacity`` entries for each query. An entry is two words: a float32 total, and a reference's tag."""
    counts: Any
    capacity: int


class Tile(NamedTuple):
    """What a block knows of its rows. The first three arrays hold `TILE` queries and then as many references."""

    biases: Any
    gains: Any
    groups: Any
    tags: Any
    bars: Any
    first_query: int
    queries: int
    references: int
    has_groups: bool


@kernel_helper
def _stage_terms(tile: Tile, place: int, terms: Any, row: int) -> int:
    own = load4(terms, 4 * row)
    tile.biases[place] = int32(own[BIAS]).view(float32)
    tile.gains[place] = int32(own[GAIN]).view(float32)
    return own[TAG]


@kernel_helper
def stage_query(tile: Tile, place: int, terms: Any, groups: Any, bars: Any) -> None:
    """Copy to shared memory what is needed of one query. The last one stands in for those beyond it."""
    query = natural(tile.first_query + min(place, tile.queries - 1))
    _stage_terms(tile, place, terms, query)
    tile.groups[place] = groups[query]
    for level in range(LEVELS):
        tile.bars[level * BAR_PITCH + place] = bars[level, query]


@kernel_helper
def stage_reference(tile: Tile, place: int, terms: Any, groups: Any, first_reference: int) -> None:
    tag = _stage_terms(tile, TILE + place, terms, first_reference + min(place, tile.references - 1))
    tile.tags[place] = tag
    if tile.has_groups:
        tile.groups[TILE + place] = groups[natural(tag >> LEVEL_BITS)]


@kernel_helper
def _column(first: int, i: int) -> int:
    """The place in the tile of the i-th of a lane's eight references."""
    return first + 8 * (i >> 1) + (i & 1)


@kernel_helper
def _mark_if(condition: bool, i: int) -> int:
    return uint32(1 << 4 * i) if condition else uint32(0)


@kernel_helper
def _union(marks: tuple) -> int:
    return uint32(marks[0] | marks[1] | marks[2] | marks[3] | marks[4] | marks[5] | marks[6] | marks[7])


@kernel_helper
def _load_reference(item: int, i: int, common: tuple) -> tuple:
    """A reference's bias, its gain, and the bars of its level from the lane's first query on."""
    tile, first, top = common
    place = _column(first, i)
    level = tile.tags[place] & (LEVELS - 1)
    return tile.biases[TILE + place], tile.gains[TILE + place], natural(level * BAR_PITCH + top)


@kernel_helper
def _mark_present(item: int, i: int, common: tuple) -> int:
    tile, first = common
    return _mark_if(_column(first, i) < tile.references, i)


@kernel_helper
def _mark_other_group(item: int, i: int, common: tuple) -> int:
    tile, first, group = common
    return _mark_if(tile.groups[TILE + _column(first, i)] != group, i)


@kernel_helper
def _finish_product(product: float, i: int, common: tuple) -> float:
    bias, gain, references = common
    return product_total(product, bias, gain, references[i][0], references[i][1])


@kernel_helper
def _mark_under_bar(total: float, i: int, common: tuple) -> int:
    bars, offset, references = common
    return _mark_if(not total > bars[references[i][2] + offset], i)


@kernel_helper
def _write(total: float, i: int, common: tuple) -> bool:
    """``shifted_marks`` is the four lanes' marks, moved up so that this lane's first is bit 3."""
    entries, tile, first, own_marks, shifted_marks = common
    if own_marks & uint32(1 << 4 * i):
        earlier = natural(count_bits(shifted_marks << (29 - 4 * i)))
        store(entries, 2 * earlier, (float32(total).view(int32), tile.tags[_column(first, i)]))
    return True


_load_references = unrolled(_load_reference, 8)
_mark_all_present = unrolled(_mark_present, 8)
_mark_other_groups = unrolled(_mark_other_group, 8)
_finish_products = unrolled(_finish_product, 8)
_mark_candidates = unrolled(_mark_under_bar, 8)
_write_candidates = unrolled(_write, 8)


class _Lane(NamedTuple):
    """A lane's place in its tile: its first query and reference, and which of the four lanes of a query it is."""

    tile: Tile
    lists: Lists
    top: int
    first: int
    quarter: int
    references: tuple
    present: int


@cache
def admitter(cell_totals: Function, strips: int, are_products: bool) -> Function:
    """``admit(sums, tile, lists, top, left, lane)`` for a warp whose sums start at that query and reference."""
    strip_totals = unrolled(kernel_helper(lambda cell, i, _: cell_totals(cell)), 4)

    @kernel_helper
    def reserve(totals: tuple, offset: int, lane: _Lane) -> tuple:
        tile = lane.tile
        place = lane.top + offset
        if are_products:
            totals = _finish_products(totals, (tile.biases[place], tile.gains[place], lane.references))
        marks = _union(_mark_candidates(totals, (tile.bars, offset, lane.references)))
        own_marks = uint32(marks & lane.present if place < tile.queries else 0)
        if tile.has_groups and own_marks:
            own_marks = uint32(own_marks & _union(_mark_other_groups(_EIGHT, (tile, lane.first, tile.groups[place]))))
        all_marks = uint32(own_marks << lane.quarter)
        all_marks = uint32(all_marks | from_member(all_marks, member() ^ 1))
        all_marks = uint32(all_marks | from_member(all_marks, member() ^ 2))
        taken = int32(0)
        if all_marks and member() & 3 == 0:
            taken = add_atomically(lane.lists.counts, natural(tile.first_query + place), count_bits(all_marks))
        return totals, own_marks, all_marks, taken

    @kernel_helper
    def write(reserved: tuple, offset: int, lane: _Lane) -> None:
        totals, own_marks, all_marks, taken = reserved
        lists = lane.lists
        taken = natural(from_member(taken, member() & ~3))
        # A slab's lists have fewer than 2 ** 31 places. Counting them in 64 bits would spill registers on sm_120.
        if own_marks and int32(taken + count_bits(all_marks)) <= int32(lists.capacity):
            start = natural((lane.tile.first_query + lane.top + offset) * lists.capacity + taken)
            shifted_marks = natural(all_marks) << (3 - lane.quarter)
            _write_candidates(
                totals, (from_on(lists.entries, 2 * start), lane.tile, lane.first, own_marks, shifted_marks)
            )

    @kernel_helper
    def admit_strip(cells: tuple, i: int, lane: _Lane) -> bool:
        a, b, c, d = strip_totals(cells, 0)
        # Each half is written before the next is reserved, since holding both spills registers on sm_90.
        upper = reserve((a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]), 16 * i, lane)
        write(upper, 16 * i, lane)
        lower = reserve((a[2], a[3], b[2], b[3], c[2], c[3], d[2], d[3]), 16 * i + 8, lane)
        write(lower, 16 * i + 8, lane)
        return True

    admit_strips = unrolled(admit_strip, strips)

    @kernel_helper
    def admit(sums: tuple, tile: Tile, lists: Lists, top: int, left: int, lane: int) -> None:
        quarter = lane & 3
        first = left + 2 * quarter
        top += lane >> 2
        references = _load_references(_EIGHT, (tile, first, top))
        present = _union(_mark_all_present(_EIGHT, (tile, first)))
        admit_strips(sums, _Lane(tile, lists, top, first, quarter, references, present))

    return admit
