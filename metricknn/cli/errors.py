"""The library's errors and warnings, each as one plain message on standard error."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import one_line, tell

_INTERRUPTED = 130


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
