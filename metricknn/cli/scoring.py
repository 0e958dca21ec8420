"""What the commands that score labelled rows share: reading them, and handing them to the library."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from click.core import ParameterSource

import metricknn as mk
from metricknn.cli.progress import show_progress
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell

_FOLDS_IN_TIME = 5


def read_data(data: dict[str, Any], engine: dict[str, Any]) -> "mk.Dataset":
    """Load what `data_options` gathered, and say on standard error what was read."""
    with show_progress() as progress:
        dataset = mk.load_dataset(**data, memory=engine["memory"], progress=progress)
    click.get_current_context().meta["column_titles"] = dataset.column_titles
    tell(f"Read {dataset.summary}")
    for note in dataset.notes:
        tell(with_flags(note))
    return dataset


@contextmanager
def scoring(
    dataset: "mk.Dataset", data: dict[str, Any], engine: dict[str, Any], settings: dict[str, Any] | None = None
) -> Iterator[dict[str, Any]]:
    """Show progress. Yields the ``settings``, with the rows, the engine, the seed and the progress function."""
    shared = {
        "references": dataset.training,
        "queries": dataset.test,
        "seed": data["seed"],
        **engine,
        **(settings or {}),
    }
    if dataset.times is not None and "cv" in shared and (shared["cv"] or dataset.test is None):
        shared["cv"] = _in_time_order(dataset.times, shared["cv"])
    with show_progress() as progress:
        yield shared | {"progress": progress}


def _in_time_order(times: Any, cv: str | int | None) -> object:
    from metricknn.data.time_order import TimeOrder

    is_given = click.get_current_context().get_parameter_source("cv") is not ParameterSource.DEFAULT
    if cv is None or (cv == "loo" and is_given):
        raise ValueError("leave-one-out would let later rows teach; with --time-column, give --cv a number of folds")
    return TimeOrder(times, _FOLDS_IN_TIME if isinstance(cv, str) else cv)
