"""The CPU as a device."""

from metricknn.data.limits import cores
from metricknn.search.cpu import integers, processor
from metricknn.search.engine import Engine
from metricknn.search.precision.formats import Format
from metricknn.search.shards.shard import Device


def cpu(engine: Engine) -> Device:
    """This machine's processor, with the engine's threads and precision."""
    threads = engine.threads or cores()
    label = f"CPU ({processor.INSTRUCTIONS}, {threads} {'thread' if threads == 1 else 'threads'})"
    return Device(label, _fast_formats(engine.precision))


def _fast_formats(precision: str) -> frozenset[Format]:
    """The optional formats that suit this processor, or all those of integers if the user asks for them."""
    gaps = {Format.LEVELS, Format.LARGEST_LEVEL}
    if precision == "integer":
        return frozenset({integers.BYTE_PRODUCTS, Format.WORDS, *gaps})
    # Without AVX2, BLAS may reach matrix units that no tile of ours can.
    formats = set() if processor.AVX2 else {Format.BLAS}
    if precision == "auto":
        if processor.AVX2 or processor.DOT:
            formats.add(integers.BYTE_PRODUCTS)
        if processor.AVX2:
            formats.add(Format.WORDS)
        if processor.AVX2 or processor.NEON:
            formats |= gaps
    return frozenset(formats)
