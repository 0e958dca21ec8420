"""A table of text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from metricknn.report.text import element, printable

FEW_ROWS = 5
"""How many candidates or examples a reader meets at first."""
_LONGEST_UNBROKEN = 20


@dataclass(frozen=True)
class Table:
    """Cells of text under a title.

    Attributes:
        rows: One mapping from column name to cell for each row. A column that no row fills is left out.
        note: How to read it.
        detail: Whether it is for look-up, as timings and secondary scores are. A page folds it, and a terminal prints
            it only on request.
        first: If given, a page shows so many rows and folds the rest, and only that rest is for look-up.
    """

    title: str
    rows: Sequence[dict[str, str]]
    note: str = ""
    detail: bool = False
    first: int | None = None

    @property
    def brief(self) -> "Table":
        """The table without what is for look-up."""
        return replace(self, rows=self.rows[: self.first or 0]) if self.detail else self

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in order of first appearance."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) for row in self.rows)]

    @property
    def cells(self) -> list[list[str]]:
        """Each row's cells in the order of the columns, fit to be shown."""
        columns = self.columns
        return [[printable(row.get(name, "")) for name in columns] for row in self.rows]

    def is_numeric(self, column: str) -> bool:
        """Whether the column holds figures, which align to the right. The first column names the rows."""
        figures = (re.match(r"[-+<]?\d[^:]*$", row[column]) for row in self.rows if row.get(column))
        return column != self.columns[0] and all(figures)

    def html(self) -> str:
        """The table as HTML, with all of its text escaped."""
        columns = self.columns
        kinds = ["number" if self.is_numeric(name) else "" for name in columns]

        def line(tag: str, cells: list[str]) -> str:
            parts = [element(tag, cell, kind or _kind_of_text(cell)) for cell, kind in zip(cells, kinds, strict=True)]
            return f"<tr>{''.join(parts)}</tr>"

        def grid(rows: list[list[str]]) -> str:
            head = line("th", self.columns)
            body = "\n".join(line("td", cells) for cells in rows)
            return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'

        cells = [[row.get(name, "") for name in columns] for row in self.rows]
        shown = cells[: self.first]
        rest = cells[len(shown) :]
        table = grid(shown)
        if rest:
            table += _folded(f"{len(rest):,} more", grid(rest))
        if self.note:
            table += element("p", self.note, "note")
        return element("h3", self.title) + table if self.brief.rows else _folded(self.title, table)


def _folded(title: str, html: str) -> str:
    return f"<details>{element('summary', title)}{html}</details>"


def _kind_of_text(cell: str) -> str:
    """A long cell may break anywhere, so that labels without spaces do not push a table off the page."""
    return "long" if len(cell) > _LONGEST_UNBROKEN else ""
