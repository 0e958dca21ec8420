"""The ``metricknn`` command. Its modules import the library late, so that help and a cold start are quick."""

import io
import os
import sys

import click

from metricknn import __version__
from metricknn.cli import info, learn, models, neighbors, predict, preparing, retrieval, scoring
from metricknn.cli.terminal import plain_errors, plain_warnings

_COMMANDS = (
    preparing.embed,
    preparing.select,
    preparing.audit,
    scoring.eval_command,
    retrieval.eval_retrieval,
    retrieval.eval_pairs,
    learn.learn,
    scoring.tune,
    scoring.compare,
    scoring.study,
    predict.predict,
    models.update,
    models.calibrate,
    neighbors.neighbors,
    models.transform,
    models.export,
    info.info,
)


class _InOrder(click.Group):
    """Help lists the commands in the order of the work, and not of the alphabet."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=_COMMANDS,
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
