"""Standard output for results and standard error for the rest. Text is never read as markup."""

import re
from typing import Any

from rich.console import Console

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)

# Control characters, the marks that reorder a line, and bytes of a file name that are not text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: Any) -> str:
    """The value as one line of text, with anything that a terminal would act on spelled out, as in ``\\x1b``."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def say(line: str, *, style: str | None = None) -> None:
    """Print a line of results."""
    stdout.print(printable(line), style=style, soft_wrap=True)


def tell(line: str, *, style: str | None = None) -> None:
    """Print a line about the work, on standard error."""
    stderr.print(printable(line), style=style, soft_wrap=True)
