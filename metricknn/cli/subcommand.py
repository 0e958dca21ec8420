"""How a function with its flags becomes a command."""

from collections.abc import Callable

import click

from metricknn.cli import flags
from metricknn.cli.paths import check_paths
from metricknn.cli.run import Run


class Subcommand(click.Command):
    """Refuses a repeated flag. Calls its function with the `Run`, and the flags that are not `flags.OF_RUN`."""

    context_class = Run

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, typed = self.make_parser(ctx).parse_args(list(args))
        for flag in typed:
            if typed.count(flag) > 1 and not flag.multiple:
                names = " or ".join([flag.opts[-1], *flag.secondary_opts])
                ctx.fail(f"{names} is given {typed.count(flag)} times, but counts once; keep one")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        from metricknn.data.readers import read_matrix

        assert isinstance(ctx, Run) and self.callback
        ctx.meta["running"] = ctx  # for `with_flags`, which may be called once this context has ended
        check_paths(ctx)
        own = ctx.values(*(flag for flag in self.params if flag not in flags.OF_RUN))
        if own.get("matrix"):
            own["matrix"] = read_matrix(own["matrix"])
        self.callback(ctx, **own)


def subcommand(name: str, *parameters: click.Parameter) -> Callable[[Callable[..., None]], Subcommand]:
    """Make a function the command of that name, with these flags and arguments, which help lists in this order."""
    return click.command(name, Subcommand, params=list(parameters))
