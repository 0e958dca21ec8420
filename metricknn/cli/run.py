"""One run of a command."""

import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import click

import metricknn as mk
from metricknn.cli import flags
from metricknn.cli.progress import show_progress
from metricknn.progress import silent


class Run(click.Context):
    """The values of a command's flags, and the keywords that they give the library."""

    sources: list[str]
    """The files that the flags on layout may be meant for."""

    def values(self, *wanted: click.Parameter) -> dict[str, Any]:
        """The values of those of the flags that this command has, by keyword."""
        return {flag.name: self.params[flag.name] for flag in wanted if flag.name and flag in self.command.params}

    @property
    def layout(self) -> dict[str, Any]:
        """How files are read, as keywords of `ReadOptions`."""
        return self.values(*flags.LAYOUT, *flags.TABLE)

    def refuse(self, names: Container[str], cause: str) -> None:
        """Refuse any flag with one of these names that was typed, since ``cause`` leaves it unused."""
        for flag in self.command.params:
            if flag.name in names and self.get_parameter_source(str(flag.name)) != click.core.ParameterSource.DEFAULT:
                name = flag.opts[-1] if isinstance(flag, click.Option) else str(flag.metavar).strip("[]")
                raise ValueError(f"{cause}; leave out {name}")

    @contextmanager
    def searching(self, output: str = "") -> Iterator[dict[str, Any]]:
        """Show progress, unless the ``output`` is the terminal. Yields ``progress`` and the engine's keywords."""
        with nullcontext(silent) if output == "-" and sys.stdout.isatty() else show_progress() as progress:
            yield self.values(*flags.ENGINE) | {"progress": progress}

    @contextmanager
    def scoring(self, dataset: "mk.Dataset", **settings: Any) -> Iterator[dict[str, Any]]:
        """Show progress. Yields the keywords of `searching`, the ``settings``, the rows and how to score them."""
        settings |= self.values(flags.SEED, flags.TASK, *flags.EVALUATION)
        k, cv = settings.get("k"), settings.get("cv")
        if not (dataset.training.task.class_names and (k or (cv and dataset.test))):
            cause = "each class is scored only if there are classes, and either a given K or test rows"
            self.refuse(["per_class"], cause)
        if k and cv:
            self.refuse(["cv"], "--k gives K, so there is none to choose")
            settings["cv"] = None
        elif cv == "loo" and dataset.times is not None:
            self.refuse(["cv"], "leave-one-out would let later rows teach, so --time-column takes a number of folds")
        with self.searching() as engine:
            yield {"references": dataset.training, "queries": dataset.test, **settings, **engine}
