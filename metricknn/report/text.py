"""Users' text and figures, made fit to show."""

import html
import re
from collections.abc import Iterable
from typing import Any

from metricknn.data.data import Data
from metricknn.data.labels import as_text

# Control characters, the marks that reorder a line, bytes of a file name that are not text, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LONGEST_TEXT = 120


def printable(text: object) -> str:
    """One line, with anything that a terminal would act on spelled out, as in ``\\x1b``."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def element(tag: str, text: str, kind: str = "") -> str:
    """An HTML element of that class, which shows the text as written."""
    attribute = f' class="{kind}"' if kind else ""
    thumbnail = isinstance(text, RowCell) and text.data.thumbnail(text.row)
    image = f'<img alt="" src="{escape(thumbnail)}">' if thumbnail else ""
    return f"<{tag}{attribute}>{image}{escape(text)}</{tag}>"


def escape(text: str) -> str:
    """Text for an HTML page."""
    return html.escape(printable(text))


def percent(share: float) -> str:
    """A share as a percentage, without the sign."""
    return f"{100 * share:.2f}"


def counted(count: int, noun: str) -> str:
    """As ``1 pair`` or ``1,200 pairs``."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def row_name(ids: Any, row: int) -> str:
    """A row's identifier, or its number where there are none."""
    return as_text(row if ids is None else ids[row])


class RowCell(str):
    """A row's name and the start of any text of it. A page adds the thumbnail of any image."""

    data: Data
    row: int

    @classmethod
    def of(cls, data: Data, row: int, ids: Any = None, facts: Iterable[str] = ()) -> "RowCell":
        """The cell for a row of the data, which goes by its own ids unless others are given. Any facts come first."""
        text = "" if data.texts is None else " ".join(data.texts[row].split())
        start = text[:_LONGEST_TEXT] + "..." * (len(text) > _LONGEST_TEXT)
        parts = [row_name(data.ids if ids is None else ids, row), ", ".join(facts), start]
        cell = cls(": ".join(filter(None, parts)))
        cell.data, cell.row = data, row
        return cell


def heading(text: str) -> str:
    """The text with a capital first letter. Unlike `str.capitalize`, it keeps those of ``macro-F1``."""
    return text[0].upper() + text[1:]
