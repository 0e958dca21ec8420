"""Standard output for results and standard error for the rest. Text is never read as markup.

Rich and NumPy are imported late, to keep ``--help`` quick.
"""

from functools import cache, partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


@cache
def console(stderr: bool) -> "Console":
    """One for each stream."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)


def one_line(text: str) -> str:
    """The text with its control characters spelled out."""
    from metricknn.report.text import printable

    return printable(text)


def say(line: str = "", style: str | None = None, stderr: bool = False) -> None:
    """Print a line of results."""
    console(stderr).print(one_line(line), style=style, soft_wrap=True)


tell = partial(say, stderr=True)
"""Print a line about the work."""
