"""Commands whose output paths are checked before any work starts."""

import os
from typing import Any

import click

from metricknn.data.files import check_outputs

OUTPUT = click.Path(dir_okay=True, readable=False, allow_dash=True)
"""The type of every option that names a file to write. ``-`` is left to the command."""


class CheckedCommand(click.Command):
    """Refuses an `OUTPUT` that cannot be written, or that any other argument names."""

    def invoke(self, ctx: click.Context) -> Any:
        outputs, inputs = [], []
        for parameter in self.params:
            value = ctx.params.get(parameter.name or "")
            if isinstance(value, str) and parameter.type is OUTPUT:
                outputs.append(value)
            elif isinstance(value, str):
                inputs.extend(_files_named(value))
        check_outputs([path for path in outputs if path != "-"], inputs)
        return super().invoke(ctx)


def _files_named(value: str) -> list[str]:
    """The files that an argument may stand for: itself, the file of ``file.py:loss``, or those in a folder."""
    if os.path.isdir(value):
        return [os.path.join(folder, name) for folder, _, names in os.walk(value) for name in names]
    return [value, value.rpartition(":")[0]]
