"""Rounding rows into the panels that the tiled loop reads."""

from functools import cache

import numpy as np

from metricknn.search.compiling.jit import Function, cpu_kernel
from metricknn.search.cpu.tiles import ALIGNMENT, SUM, layout
from metricknn.search.cpu.workers import Workers
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import RoundingPlan, SideRounding
from metricknn.search.shards.shard import Packed

STRIPE = 2 * ALIGNMENT
"""References that share one row of ``Packed.worst``."""


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


@cache
def _pack_kernel(pack: Function, with_sums: bool) -> Function:
    @cpu_kernel
    def pack_rows(
        rows: np.ndarray, start: int, scaling: np.ndarray, values: np.ndarray, words: np.ndarray, packed: Packed
    ) -> None:
        """``values`` and ``words`` are two views of room for one rounded row."""
        width = packed.values.shape[2]
        for i in range(start, start + len(rows)):
            pack(rows[i - start], scaling, values, packed.errors[i], packed.terms[:, i])
            panel, lane = packed.values[i // width], i % width
            for w in range(len(words)):
                panel[w, lane] = words[w]
            if with_sums:
                total = 0
                for f in range(len(values)):
                    total += values[f]
                packed.terms[SUM, i] = total
            for column in range(packed.errors.shape[1]):
                packed.worst[i // STRIPE, column] = max(packed.worst[i // STRIPE, column], packed.errors[i, column])

    return pack_rows


def pack(rows: np.ndarray, plan: RoundingPlan, side: SideRounding, workers: Workers) -> Packed:
    """The rows in the plan's format, padded with zeros to whole words and to a multiple of `ALIGNMENT` rows."""
    word, width = layout(plan.format)
    words = -(-plan.features * plan.format.dtype.itemsize // word.itemsize)
    padded = len(rows) + -len(rows) % ALIGNMENT
    packed = Packed(
        aligned_zeros((padded // width, words, width), word),
        np.empty((len(rows), 4)),
        np.zeros((3, padded), np.float32),
        np.zeros((-(-len(rows) // STRIPE), 4)),
    )
    kernel = _pack_kernel(side.pack, plan.format is Format.BYTES)

    def pack_span(span: slice) -> None:
        room = np.zeros(words, word)
        kernel(rows[span], span.start, side.scaling, room.view(plan.format.dtype), room, packed)

    workers.split(pack_span, len(rows), plan.features + 16, STRIPE)
    return packed
