"""Rounding rows into the panels that the tiled loop reads."""

import math
from functools import cache, partial

import numpy as np
from numpy import int32, uint64

from metricknn.data.rows import Rows, frozen
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu import integers, panels
from metricknn.search.cpu.mixing import mix
from metricknn.search.cpu.panels import ALIGNMENT, EXCESS, SMALL_RUN_WORDS, STRIPE, rounded_up
from metricknn.search.cpu.processor import REGISTER_BYTES
from metricknn.search.cpu.workers import Workers
from metricknn.search.precision.bounds import BLANK
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed, RoundingPlan
from metricknn.search.precision.rounding import ANGULAR, CENTRE, CONSTANTS, SCALE, is_blank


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
def _pack_kernel(pack: Function, is_mixed: bool, is_small: bool, offset: int) -> Function:
    @cpu_kernel
    def pack_rows(packed: Packed, is_query: bool, scratch: tuple, rows: np.ndarray, start: int) -> None:
        scaling, neutral, mixed, values, words = scratch
        for i in range(start, start + len(rows)):
            row = rows[i - start]
            errors = packed.errors[i]
            terms = packed.terms[:, i]
            if is_mixed:
                for f in range(len(row)):
                    mixed[f] = (row[f] - scaling[CENTRE, f]) * scaling[SCALE, f]
                mix(mixed)
                pack(mixed, neutral, values, errors, terms)
                errors[BLANK] = is_blank(row, scaling)
            else:
                pack(row, scaling, values, errors, terms)
            if offset:
                total = int32(0)
                for f in range(len(row)):
                    total = int32(total + values[f])
                    values[f] += is_query * offset
                terms[EXCESS] = offset * total
            panel, lane = divmod(i, packed.values.shape[2])
            if is_small:
                _store_small_bytes(words, packed.values[panel], lane)
            else:
                for w in range(len(words)):
                    packed.values[panel, w, lane] = words[w]
            worst = packed.worst[i // STRIPE]
            for column in range(len(errors)):
                worst[column] = max(worst[column], errors[column])

    return pack_rows


def empty_packed(count: int, plan: RoundingPlan, by_row: bool = False) -> Packed:
    """The place for so many rows in the plan's format, padded with zeros to whole words and to `ALIGNMENT` rows.

    With ``by_row``, each row is a panel of its own, and is padded to whole registers.
    """
    word = panels.word_of(plan.format)
    words = panels.words_in_row(plan.format, plan.features)
    panel_rows = panels.panel_rows(plan.format)
    if by_row:
        panel_rows = 1
        words = rounded_up(words, REGISTER_BYTES // word.itemsize)
    padded = rounded_up(count, ALIGNMENT)
    return Packed(
        values=panels.aligned_zeros((padded // panel_rows, words, panel_rows), word),
        errors=np.empty((count, 4)),
        terms=np.zeros((3, padded), np.float32),
        worst=np.zeros((math.ceil(count / STRIPE), 4)),
    )


def packer(packed: Packed, plan: RoundingPlan, is_query: bool) -> Function:
    """One thread's ``add(rows, start)``, which packs frozen rows from that place on. No two threads share a stripe."""
    format = plan.format
    pack, scaling = plan.queries if is_query else plan.references
    is_euclidean_bytes = format.is_product and format.is_coarse and not plan.conversion.crossed
    kernel = _pack_kernel(pack, is_euclidean_bytes, format is Format.SMALL_BYTES, integers.offset(format))
    neutral = scaling.copy()  # for a mixed row, which is centred and scaled already
    neutral[CENTRE] = neutral[CONSTANTS, ANGULAR] = 0
    neutral[SCALE] = 1
    words = np.zeros_like(packed.values[0, :, 0])
    scratch = scaling, neutral, np.empty(plan.features), words.view(format.dtype), words
    return partial(kernel, packed, is_query, scratch)


def pack(rows: Rows, plan: RoundingPlan, workers: Workers, is_query: bool) -> Packed:
    """Some queries or references as panels in the plan's format."""
    packed = empty_packed(rows.shape[0], plan)

    def pack_span(span: slice) -> None:
        packer(packed, plan, is_query)(frozen(rows[span]), span.start)

    workers.split(pack_span, rows.shape[0], plan.features + 16, STRIPE)
    return packed
