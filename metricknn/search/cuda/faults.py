"""The ways in which a card can let a search down. Importing this does not start CUDA."""

import warnings
from functools import cache

from metricknn.search.precision.formats import Format

PLEA = "please report this with the output of `check_devices()`"


class CardFault(ValueError):
    """The card cannot do this search, and the CPU can. ``cause`` says why."""

    def __init__(self, cause: str, remedy: str = "use `backend='cpu'`") -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause

    def __reduce__(self) -> tuple:
        return ValueError, self.args  # as it arrives from a worker of a cluster


class CardFull(CardFault):
    def __init__(self, card: str) -> None:
        remedy = "stop other programs that use it, or use `backend='cpu'`"
        super().__init__(f"too little memory is free on the {card}", remedy)


class OutsideBounds(CardFault):
    """A deciding score lay outside the interval that proposed it, so the kernel that proposed it is wrong."""

    def __init__(self, card: str, format: Format) -> None:
        cause = f"the kernel for {format.label} broke its error bound on the {card}"
        super().__init__(cause, f"use `backend='cpu'`, and {PLEA}")
        self.format = format


def first_line(error: Exception) -> str:
    """An error of a compiler or a driver, in short."""
    return f"{type(error).__name__}: {error}".partition("\n")[0][:300]


@cache
def say_once(message: str) -> None:
    warnings.warn(message, stacklevel=2)
