"""Findings on standard output."""

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from metricknn.cli.terminal import say, stdout
from metricknn.evaluation.findings import Findings
from metricknn.report.table import Table

_UNBOUNDED = 10_000


def show(findings: Findings, *, details: bool = False) -> None:
    """Print the evidence and then the verdict, which is what stays on the screen."""
    for section in findings.sections:
        for table in section.tables:
            if table.rows and (details or not table.detail):
                _show_table(table)
        for sentence in section.sentences:
            say(sentence)
    say("")
    say(findings.verdict, style="bold")


def _show_table(table: Table) -> None:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in table.columns:
        grid.add_column(Text(name), justify="right" if table.is_numeric(name) else "left", overflow="fold")
    for cells in table.cells:
        grid.add_row(*map(Text, cells))
    say("")
    say(table.title, style="bold")
    if not stdout.is_terminal:  # a pipe has no width, so keep each row on one line
        grid.width = stdout.measure(grid, options=stdout.options.update_width(_UNBOUNDED)).maximum
    stdout.print(grid, crop=False)
    if table.note:
        say(table.note, style="dim")
