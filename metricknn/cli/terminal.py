"""Standard output for results and standard error for the rest. Text is never read as markup."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def say(line: str, *, style: str | None = None, stderr: bool = False) -> None:
    """Print a line of results."""
    console(stderr).print(one_line(line), style=style, soft_wrap=True)


def tell(line: str, *, style: str | None = None) -> None:
    """Print a line about the work, on standard error."""
    say(line, style=style, stderr=True)


def one_line(text: str) -> str:
    """`printable`, which like rich is imported late to keep ``--help`` quick."""
    from metricknn.report.text import printable

    return printable(text)


@cache
def console(stderr: bool) -> "Console":
    """One for each stream."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)
