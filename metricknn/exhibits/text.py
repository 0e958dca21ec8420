"""Users' text, made safe to show."""

import re
from typing import Any

# Control characters, the marks that reorder a line, bytes of a file name that are not text, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(value: Any) -> str:
    """The value as one line of text, with anything that a terminal would act on spelled out, as in ``\\x1b``."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
