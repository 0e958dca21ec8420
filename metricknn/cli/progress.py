"""Progress on standard error: a live bar in a terminal, and an occasional plain line in a pipe or a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.table import Column

from metricknn.cli.terminal import printable, stderr, tell
from metricknn.progress import Progress

_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A progress function to hand to the library. Print results after the block, when the bars are gone."""
    if not stderr.is_interactive:
        yield _Lines()
        return
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, overflow="ellipsis")),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as display:
        yield _Bars(display)


class _Bars:
    """A bar for each unfinished stage, and for the latest one."""

    def __init__(self, display: bars.Progress) -> None:
        self.display = display
        self.tasks: dict[str, bars.Task] = {}

    def __call__(self, stage: str, done: int, total: int) -> None:
        name = stage.partition(":")[0]
        for other, task in list(self.tasks.items()):
            if done < task.completed if other == name else task.finished:
                self.display.remove_task(self.tasks.pop(other).id)
        if name not in self.tasks:
            self.display.add_task(printable(stage), total=total or None)
            self.tasks[name] = self.display.tasks[-1]
        self.display.update(self.tasks[name].id, description=printable(stage), completed=done, total=total or None)


class _Lines:
    """A line when a stage first appears, and then at most one every few seconds."""

    def __init__(self) -> None:
        self.seen: set[str] = set()
        self.last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        name = stage.partition(":")[0]
        if name not in self.seen or time.monotonic() - self.last >= _SECONDS_BETWEEN_LINES:
            self.seen.add(name)
            self.last = time.monotonic()
            tell(f"{stage} ({done:,} of {total:,})" if total else stage)
