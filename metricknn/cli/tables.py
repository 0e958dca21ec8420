"""Findings as the command line gives them: with flags in their sentences, and with tables on standard output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rich import box
from rich.table import Table as Grid

from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import console, one_line, say
from metricknn.evaluation.findings import Findings
from metricknn.report.table import Row, Table, columns

_UNBOUNDED = 10_000


class FlaggedFindings(Findings):
    """Findings whose advice names flags in the place of keywords."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.sections = [replace(part, sentences=list(map(with_flags, part.sentences))) for part in findings.sections]

    @property
    def verdict(self) -> str:
        return with_flags(self.findings.verdict)

    def record(self) -> dict[str, Any]:
        record = self.findings.record()
        record["verdict"] = self.verdict
        if "notes" in record:
            record["notes"] = list(map(with_flags, record["notes"]))
        for row in record.get("leaderboard", ()):
            row["status"] = with_flags(row["status"])
        return record


def show(findings: Findings, verbose: bool, per_class: bool) -> None:
    """Print the evidence and then the verdict, which is what stays on the screen.

    ``verbose`` adds every table that is for look-up, and ``per_class`` adds only the scores of each class.
    """
    for section in findings.sections:
        for table in section.tables:
            rows = table.rows if verbose or (per_class and section.title == "Classes") else table.brief
            if rows:
                _show_table(table, rows)
        if section.sentences:
            say()
        for sentence in section.sentences:
            say(sentence)
    say()
    say(findings.verdict, "bold")


def _show_table(table: Table, rows: Sequence[Row]) -> None:
    """Print these first rows of the table."""
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    holds_figures = columns(rows)
    for name, is_figure in holds_figures.items():
        grid.add_column(name, justify="right" if is_figure else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(one_line(row.get(name, "")) for name in holds_figures))
    say()
    say(table.title, "bold")
    stdout = console(False)
    if not stdout.is_terminal:  # a pipe has no width, so keep each row on one line
        grid.width = stdout.measure(grid, options=stdout.options.update_width(_UNBOUNDED)).maximum
    stdout.print(grid, crop=False)
    if left_out := len(table.rows) - len(rows):
        say(f"and {left_out:,} more, under --verbose", "dim")
    if table.note:
        say(table.note, "dim")
