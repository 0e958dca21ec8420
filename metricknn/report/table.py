"""A table of text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from metricknn.report.text import element

FEW_ROWS = 5
"""How many candidates or examples a reader meets at first."""
_LONGEST_UNBROKEN = 20
_FIGURE = re.compile(r"[-+<]?\d[^:]*$")

Row = dict[str, str]
"""A table's cells in one row, by the names of their columns."""


@dataclass(frozen=True)
class Table:
    """Cells of text under a title.

    Attributes:
        note: How to read it.
        detail: Whether it is for look-up, as timings and secondary scores are. A page folds it, and a terminal prints
            it only on request.
        first: If given, a page shows so many rows and folds the rest, and only that rest is for look-up.
    """

    title: str
    rows: Sequence[Row]
    note: str = ""
    detail: bool = False
    first: int = 0

    @property
    def brief(self) -> Sequence[Row]:
        """The rows that are not for look-up."""
        return self.rows[: self.first] if self.detail else self.rows

    def html(self) -> str:
        """The table as HTML, with all of its text escaped."""
        holds_figures = columns(self.rows)

        def line(tag: str, row: Row) -> str:
            cells = ""
            for name, is_figure in holds_figures.items():
                cell = row.get(name, "")
                # A long cell may break anywhere, so that labels without spaces do not push a table off the page.
                text_kind = "long" if len(cell) > _LONGEST_UNBROKEN else ""
                cells += element(tag, cell, "number" if is_figure else text_kind)
            return f"<tr>{cells}</tr>"

        def grid(rows: Sequence[Row]) -> str:
            head = line("th", {name: name for name in holds_figures})
            body = "\n".join(line("td", row) for row in rows)
            return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'

        shown = self.first or len(self.rows)
        table = grid(self.rows[:shown])
        if rest := self.rows[shown:]:
            table += _folded(f"{len(rest):,} more", grid(rest))
        if self.note:
            table += element("p", self.note, "note")
        return element("h3", self.title) + table if self.brief else _folded(self.title, table)


def columns(rows: Sequence[Row]) -> dict[str, bool]:
    """The columns that any row fills, in order of first appearance, and whether each holds figures.

    Figures align to the right. The first column names the rows, so it never counts as figures.
    """
    found: dict[str, bool] = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        if cells := [row[name] for row in rows if row.get(name)]:
            found[name] = bool(found) and all(map(_FIGURE.match, cells))
    return found


def _folded(title: str, html: str) -> str:
    return f"<details>{element('summary', title)}{html}</details>"
