"""Standard output for results and standard error for the rest. Text is never read as markup.

The rich consoles ``stdout`` and ``stderr`` are made on first use, since importing rich would slow ``--help``.
"""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def printable(text: str) -> str:
    """The text as one line that a terminal will not act on."""
    from metricknn.report import text as texts

    return texts.printable(text)


def say(line: str, *, style: str | None = None) -> None:
    """Print a line of results."""
    _console("stdout").print(printable(line), style=style, soft_wrap=True)


def tell(line: str, *, style: str | None = None) -> None:
    """Print a line about the work, on standard error."""
    _console("stderr").print(printable(line), style=style, soft_wrap=True)


def __getattr__(name: str) -> "Console":
    if name not in ("stdout", "stderr"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _console(name)


@cache
def _console(stream: str) -> "Console":
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, stderr=stream == "stderr")
