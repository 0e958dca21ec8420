"""Rounding rows into the panels that the tiled loop reads."""

import math
from functools import cache

import numpy as np

from metricknn.data.rows import Rows, frozen
from metricknn.search.compiling.jit import Function, cpu_kernel
from metricknn.search.cpu.panels import ALIGNMENT, STRIPE, SUM, aligned_zeros, panel_shape, rounded_up, words_in_row
from metricknn.search.cpu.workers import Workers
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import RoundingPlan, SideRounding
from metricknn.search.shards.shard import Packed


@cache
def _pack_kernel(pack_row: Function, with_sums: bool) -> Function:
    @cpu_kernel
    def pack_rows(
        rows: np.ndarray, start: int, scaling: np.ndarray, values: np.ndarray, words: np.ndarray, packed: Packed
    ) -> None:
        """``values`` and ``words`` are two views of room for one rounded row."""
        panel_rows = packed.values.shape[2]
        for i in range(start, start + len(rows)):
            errors = packed.errors[i]
            pack_row(rows[i - start], scaling, values, errors, packed.terms[:, i])
            panel = packed.values[i // panel_rows]
            lane = i % panel_rows
            for w in range(len(words)):
                panel[w, lane] = words[w]
            if with_sums:
                total = 0
                for f in range(len(values)):
                    total += values[f]
                packed.terms[SUM, i] = total
            worst = packed.worst[i // STRIPE]
            for column in range(len(errors)):
                worst[column] = max(worst[column], errors[column])

    return pack_rows


def pack(rows: Rows, plan: RoundingPlan, side: SideRounding, workers: Workers) -> Packed:
    """The rows in the plan's format, padded with zeros to whole words and to a multiple of `ALIGNMENT` rows."""
    shape = panel_shape(plan.format)
    words = words_in_row(plan.format, plan.features)
    count = rows.shape[0]
    padded = rounded_up(count, ALIGNMENT)
    packed = Packed(
        values=aligned_zeros((padded // shape.rows, words, shape.rows), shape.word),
        errors=np.empty((count, 4)),
        terms=np.zeros((3, padded), np.float32),
        worst=np.zeros((math.ceil(count / STRIPE), 4)),
    )
    kernel = _pack_kernel(side.pack, plan.format is Format.BYTES)

    def pack_span(span: slice) -> None:
        room = np.zeros(words, shape.word)
        kernel(frozen(rows[span]), span.start, side.scaling, room.view(plan.format.dtype), room, packed)

    workers.split(pack_span, count, plan.features + 16, STRIPE)
    return packed
