"""How long work reports on itself. The library never prints; the command line draws these calls."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called as ``progress(stage, done, total)``, on the caller's thread.

Text after a colon in ``stage`` is a changing detail of one stage, as in ``"training: loss 0.31"``.
"""


def named(progress: Progress, stage: str) -> Progress:
    """A progress function that reports every stage under one name."""
    return lambda _, done, total: progress(stage, done, total)


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
