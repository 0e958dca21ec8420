"""The ``metricknn`` command. Each command lives in a file of its own, which loads only when it is needed."""

import io
import os
import sys
from importlib import import_module

import click

from metricknn import __version__
from metricknn.cli.errors import plain_errors, plain_warnings

# Each name is a module of this package that defines ``command``. Help lists them in this order.
_COMMANDS = (
    "embed",
    "select",
    "audit",
    "eval",
    "eval-retrieval",
    "eval-pairs",
    "learn",
    "tune",
    "compare",
    "study",
    "predict",
    "update",
    "calibrate",
    "neighbors",
    "transform",
    "export",
    "info",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"metricknn.cli.{cmd_name.replace('-', '_')}").command if cmd_name in _COMMANDS else None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(__version__, prog_name="metricknn")
@click.option("--traceback", is_flag=True, help="Show where in the code an error arose.")
@click.pass_context
def main(context: click.Context, traceback: bool) -> None:
    """Find which distance, normalisation and K classify your embeddings best, and learn a better metric."""
    # JAX would otherwise take three quarters of the GPU's memory, which the search needs too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # An encoder's libraries would draw their own bars and tables over ours.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for labels that its encoding lacks
    context.meta["warnings"] = context.with_resource(plain_warnings())
    if not traceback:
        context.with_resource(plain_errors())
