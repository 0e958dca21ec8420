"""Commands whose output paths are checked before any work starts."""

from pathlib import Path
from typing import Any

import click

OUTPUT = click.Path(dir_okay=True, readable=False, allow_dash=True)
"""The type of every option that names a file to write. ``-`` is left to the command."""


class CheckedCommand(click.Command):
    """Refuses an `OUTPUT` that cannot be written, or that an argument or a FILE option names."""

    def invoke(self, ctx: click.Context) -> Any:
        from metricknn.data.files import check_outputs

        outputs, inputs = [], []
        for parameter in self.params:
            value = ctx.params.get(parameter.name or "")
            if isinstance(value, str) and parameter.type is OUTPUT:
                outputs.append(value)
            elif isinstance(value, str) and (isinstance(parameter, click.Argument) or "FILE" in str(parameter.metavar)):
                inputs.extend(_files_named(value))
        check_outputs([path for path in outputs if path != "-"], inputs)
        return super().invoke(ctx)


def _files_named(value: str) -> list[Path]:
    """The files that an argument may stand for: itself, the file of ``file.py:loss``, or AwA2's files."""
    from metricknn.data.readers.awa2 import awa2_files

    return [Path(value), Path(value.rpartition(":")[0]), *awa2_files(Path(value))]
