"""Progress on standard error: a live bar in a terminal, and an occasional plain line in a pipe or a log.

A stage is named by its text up to any colon; the rest is detail, which may change.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from metricknn.cli.terminal import console, one_line, tell
from metricknn.progress import Progress

_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A progress function to hand to the library. Print results after the block, when the bars are gone."""
    from rich import progress as bars
    from rich.table import Column

    if not console(True).is_interactive:
        yield partial(_write_line, {})
        return
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=console(True), transient=True, redirect_stdout=False) as display:
        yield partial(_move_bar, display)


def _write_line(last_times: dict[str, float], stage: str, done: int, total: int) -> None:
    """A line when a stage first appears, and then at most one every few seconds."""
    name = stage.partition(":")[0]
    if name not in last_times or time.monotonic() - max(last_times.values()) >= _SECONDS_BETWEEN_LINES:
        last_times[name] = time.monotonic()
        tell(f"{stage} ({done:,} of {total:,})" if total else stage)


def _move_bar(display: Any, stage: str, done: int, total: int) -> None:
    """Keep a bar for each unfinished stage, and for the latest one."""
    name = stage.partition(":")[0]
    current = None
    for bar in display.tasks:
        same_stage = bar.fields["name"] == name
        if same_stage and done >= bar.completed:
            current = bar.id
        elif same_stage or bar.finished:
            display.remove_task(bar.id)
    if current is None:
        current = display.add_task("", total=None, name=name)
    display.update(current, description=one_line(stage), completed=done, total=total or None)
