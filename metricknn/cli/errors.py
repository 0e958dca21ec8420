"""The library's errors and warnings, each as one plain message on standard error."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from metricknn.cli.terminal import printable, tell

_INTERRUPTED = 130


@contextmanager
def plain_errors() -> Iterator[None]:
    """End on bad input, a fault of the machine or Ctrl-C with a message and an exit code, not a traceback."""
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly when the reader of a pipe has left
    except (ValueError, TypeError, OSError) as error:
        raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from error
    except MemoryError as error:
        raise click.ClickException("the machine ran out of memory; set a bound with --memory") from error
    except KeyboardInterrupt:
        tell("Interrupted.")
        gc.freeze()  # collecting Numba's and JAX's objects would hold up the exit
        raise SystemExit(_INTERRUPTED) from None


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each distinct warning once, without its place in the code."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            tell(f"Warning: {message}", style="yellow")

    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=UserWarning)
        warnings.showwarning = show
        yield
