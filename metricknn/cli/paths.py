"""Commands whose flags and output paths are checked before any work starts."""

import os
from pathlib import Path
from typing import Any

import click

OUTPUT = click.Path(readable=False, allow_dash=True)
"""The type of every option that names a file to write. ``-`` is left to the command."""


class CheckedCommand(click.Command):
    """Refuses a repeated flag, and an `OUTPUT` that cannot be written or that an argument or a FILE option names."""

    replaceable: tuple[str, ...] = ()
    """The arguments whose files an output may replace."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, typed = self.make_parser(ctx).parse_args(list(args))
        for flag in typed:
            if typed.count(flag) > 1 and not flag.multiple:
                names = " or ".join([flag.opts[-1], *flag.secondary_opts])
                raise click.UsageError(f"{names} is given {typed.count(flag)} times, but counts once; keep one", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from metricknn.data.files import check_outputs
        from metricknn.data.readers import files_behind

        ctx.meta["running"] = ctx  # for `with_flags`, which may be called once this context has ended
        outputs = []
        inputs = []
        sources = ctx.meta["sources"] = []  # the files that the flags on layout may be meant for
        for parameter in self.params:
            if parameter.name in self.replaceable:
                continue
            given = ctx.params.get(str(parameter.name))
            values = given if isinstance(given, tuple) else [given]
            names = [value for value in values if isinstance(value, str) and value != "-"]
            if parameter.type is OUTPUT:
                outputs += names
            elif isinstance(parameter, click.Argument) or "FILE" in str(parameter.metavar):
                sources += filter(os.path.exists, () if parameter.name in ("model_path", "matrix") else names)
                for name in names:
                    loss_file = name.rpartition(":")[0]
                    inputs += [Path(name), Path(loss_file), *files_behind(name)]
        check_outputs(outputs, inputs)
        return super().invoke(ctx)
