"""Standard output for results and standard error for the rest. Text is never read as markup."""

from rich.console import Console

from metricknn.exhibits.text import printable

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(line: str, *, style: str | None = None) -> None:
    """Print a line of results."""
    stdout.print(printable(line), style=style, soft_wrap=True)


def tell(line: str, *, style: str | None = None) -> None:
    """Print a line about the work, on standard error."""
    stderr.print(printable(line), style=style, soft_wrap=True)
