"""Findings as the command line gives them: with flags in their sentences, and with tables on standard output."""

from dataclasses import replace
from typing import Any

from rich import box
from rich.table import Table as Grid

from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import console, say
from metricknn.evaluation.findings import Findings
from metricknn.report import Table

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

    Tables for look-up need ``verbose``, or for the scores of each class ``per_class``.
    """
    for section in findings.sections:
        for table in section.tables:
            shown = table if verbose or (per_class and section.title == "Classes") else table.brief
            if shown.rows:
                _show_table(shown, len(table.rows) - len(shown.rows))
        if section.sentences:
            say()
        for sentence in section.sentences:
            say(sentence)
    say()
    say(findings.verdict, "bold")


def _show_table(table: Table, left_out: int) -> None:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in table.columns:
        grid.add_column(name, justify="right" if table.is_numeric(name) else "left", overflow="fold")
    for cells in table.cells:
        grid.add_row(*cells)
    say()
    say(table.title, "bold")
    stdout = console(False)
    if not stdout.is_terminal:  # a pipe has no width, so keep each row on one line
        grid.width = stdout.measure(grid, options=stdout.options.update_width(_UNBOUNDED)).maximum
    stdout.print(grid, crop=False)
    if left_out:
        say(f"and {left_out:,} more, under --verbose", "dim")
    if table.note:
        say(table.note, "dim")
