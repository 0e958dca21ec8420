"""What the commands that score labelled rows share: reading them, and handing them to the library."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import metricknn as mk
from metricknn.cli.progress import show_progress
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell

_ROWS = ("references", "labels", "queries", "query_labels", "groups", "query_groups")


def read_data(data: dict[str, Any], engine: dict[str, Any]) -> "mk.Dataset":
    """Load what `data_options` gathered, and say on standard error what was read."""
    dataset = mk.load_dataset(**data, memory=engine["memory"])
    click.get_current_context().meta["column_titles"] = dataset.column_titles
    tell(f"Read {dataset.summary}")
    for note in dataset.notes:
        tell(with_flags(note))
    return dataset


@contextmanager
def scoring(dataset: "mk.Dataset", data: dict[str, Any], engine: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Show progress. Yields the keywords that `evaluate`, `tune` and `study` share: rows, engine, seed and progress."""
    with show_progress() as progress:
        rows = {name: getattr(dataset, name) for name in _ROWS}
        yield {**rows, **engine, "seed": data["seed"], "progress": progress}
