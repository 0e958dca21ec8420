"""Rounding rows into the panels that the tiled loop reads."""

import math
from functools import cache

import numpy as np
from numpy import uint64

from metricknn.data.rows import Rows, frozen
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu import integers, mixing
from metricknn.search.cpu.panels import (
    ALIGNMENT,
    SMALL_RUN_WORDS,
    STRIPE,
    SUM,
    aligned_zeros,
    panel_shape,
    rounded_up,
    words_in_row,
)
from metricknn.search.cpu.processor import REGISTER_BYTES
from metricknn.search.cpu.workers import Workers
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed, RoundingPlan, SideRounding
from metricknn.search.precision.rounding import LARGEST_SMALL_BYTE, product_packer


@kernel_helper
def _store(words: np.ndarray, panel: np.ndarray, lane: int) -> None:
    for w in range(len(words)):
        panel[w, lane] = words[w]


@kernel_helper
def _store_small_bytes(words: np.ndarray, panel: np.ndarray, lane: int) -> None:
    """x86 multiplies bytes only if one has no sign, so each value gains 64. Each run follows its two corrections.

    Over the n features of a half run, the sum of (q + 64)(x + 64) is too large by 64 sum(q) + 64 sum(x) + 4096 n.
    A row's correction takes off its own part of that, modulo 2 ** 16.
    """
    source = uint64(0)
    for start in range(0, len(words), SMALL_RUN_WORDS):
        stop = min(start + SMALL_RUN_WORDS, len(words))
        sums = 0  # of both halves, 16 bits each
        for w in range(uint64(start + 1), uint64(stop)):
            raised = (words[source] ^ 0x80808080) - 0x40404040
            panel[w, lane] = raised
            sums += (raised & 0x00FF00FF) + (raised >> 8 & 0x00FF00FF)
            source += uint64(1)
        features = 2 * (stop - start - 1)
        first = 2048 * features - 64 * (sums & 0xFFFF)
        second = 2048 * features - 64 * (sums >> 16)
        panel[start, lane] = second << 16 | first & 0xFFFF


@cache
def _pack_kernel(pack: Function, store: Function, with_sums: bool) -> Function:
    is_euclidean_bytes = pack in (product_packer(127), product_packer(LARGEST_SMALL_BYTE))
    pack_row = mixing.after_mixing(pack) if is_euclidean_bytes else mixing.without_mixing(pack)

    @cpu_kernel
    def pack_rows(rows: np.ndarray, start: int, scratch: tuple, packed: Packed) -> None:
        scaling, values, words, mixing_scratch = scratch
        panel_rows = packed.values.shape[2]
        for i in range(start, start + len(rows)):
            errors = packed.errors[i]
            pack_row(rows[i - start], scaling, values, errors, packed.terms[:, i], mixing_scratch)
            store(words, packed.values[i // panel_rows], i % panel_rows)
            if with_sums:
                total = np.int32(0)
                for f in range(len(values)):
                    total = np.int32(total + values[f])
                packed.terms[SUM, i] = total
            worst = packed.worst[i // STRIPE]
            for column in range(len(errors)):
                worst[column] = max(worst[column], errors[column])

    return pack_rows


class Packer:
    """Fills `packed` with rows in the plan's format, padded with zeros to whole words and to `ALIGNMENT` rows.

    With ``by_row``, each row is a panel of its own, and is padded to whole registers.
    """

    def __init__(self, count: int, plan: RoundingPlan, side: SideRounding, by_row: bool = False) -> None:
        word, panel_rows = panel_shape(plan.format)
        words = words_in_row(plan.format, plan.features)
        if by_row:
            panel_rows = 1
            words = rounded_up(words, REGISTER_BYTES // word.itemsize)
        padded = rounded_up(count, ALIGNMENT)
        self.packed = Packed(
            values=aligned_zeros((padded // panel_rows, words, panel_rows), word),
            errors=np.empty((count, 4)),
            terms=np.zeros((3, padded), np.float32),
            worst=np.zeros((math.ceil(count / STRIPE), 4)),
        )
        self._plan = plan
        self._scaling = side.scaling
        store = _store_small_bytes if plan.format is Format.SMALL_BYTES else _store
        self._kernel = _pack_kernel(side.pack, store, bool(integers.offset(plan.format)))

    def add(self, rows: np.ndarray, start: int) -> None:
        """Threads may add rows at once, if they share no stripe."""
        self._kernel(frozen(rows), start, self._scratch(), self.packed)

    def lone_adder(self) -> Function:
        """A quicker `add` of one frozen row in the first place, for one thread."""
        scratch = self._scratch()
        return lambda row: self._kernel(row, 0, scratch, self.packed)

    def _scratch(self) -> tuple:
        """The scaling, one rounded row as values and as words, and the scratch for mixing."""
        words = np.zeros(self.packed.values.shape[1], self.packed.values.dtype)
        values = words.view(self._plan.format.dtype)
        return self._scaling, values, words, mixing.mixing_scratch(self._scaling, self._plan.features)


def pack(rows: Rows, plan: RoundingPlan, side: SideRounding, workers: Workers) -> Packed:
    packer = Packer(rows.shape[0], plan, side)
    workers.split(lambda span: packer.add(rows[span], span.start), rows.shape[0], plan.features + 16, STRIPE)
    return packer.packed
