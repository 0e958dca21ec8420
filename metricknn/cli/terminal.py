"""Standard output for results, and standard error for progress, warnings and errors. Text is never read as markup.

Rich and NumPy are imported late, to keep ``--help`` quick.
"""

import gc
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import click

from metricknn.cli.spelling import with_flags
from metricknn.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console

_INTERRUPTED = 130
_SECONDS_BETWEEN_LINES = 5.0


@cache
def console(stderr: bool) -> "Console":
    """One for each stream."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)


def one_line(text: str) -> str:
    """The text with its control characters spelled out."""
    from metricknn.report.text import printable

    return printable(text)


def say(line: str = "", style: str | None = None, stderr: bool = False) -> None:
    """Print a line of results."""
    console(stderr).print(one_line(line), style=style, soft_wrap=True)


tell = partial(say, stderr=True)
"""Print a line about the work."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """End on bad input, a fault of the machine or Ctrl-C with a message and an exit code, not a traceback."""
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly when the reader of a pipe has left
    except (ValueError, TypeError, OSError) as error:
        lines = with_flags(str(error)).split("\n")
        raise click.ClickException("\n".join(map(one_line, lines))) from error
    except MemoryError as error:
        raise click.ClickException(with_flags("the machine ran out of memory; set a bound with `memory`")) from error
    except KeyboardInterrupt:
        tell("Interrupted.")
        gc.freeze()  # collecting Numba's and JAX's objects would hold up the exit
        raise SystemExit(_INTERRUPTED) from None


@contextmanager
def plain_warnings() -> Iterator[list[str]]:
    """Show each distinct warning once, without its place in the code. Yields those shown so far."""
    shown = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        text = with_flags(str(message))
        if text not in shown:
            shown.append(text)
            tell(f"Warning: {text}", "yellow")

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = show
        yield shown


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A progress function to hand to the library. Print results after the block, when the bars are gone.

    A terminal gets bars, and a pipe or a log gets plain lines. A stage is named by its text up to any colon.
    """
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
