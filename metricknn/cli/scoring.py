"""What the commands that score labelled rows share: reading them, and handing them to the library."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import metricknn as mk
from metricknn.cli.options import refuse_given
from metricknn.cli.progress import show_progress
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell


def read_data(data: dict[str, Any], engine: dict[str, Any]) -> "mk.Dataset":
    """Load what `data_options` gathered, and say on standard error what was read."""
    meta = click.get_current_context().meta
    with show_progress() as progress:
        dataset = mk.load_dataset(**data, memory=engine["memory"], progress=progress, other_files=meta["sources"])
    meta["column_titles"] = dataset.column_titles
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
    labels = dataset.training.labels
    if labels is None:
        refuse_given(shared.keys() - {"seed", "validate", "score", *engine}, "rows without labels cannot be scored")
    if not (labels and labels.class_names and (shared.get("k") or (shared.get("cv") and dataset.test))):
        refuse_given(["per_class"], "each class is scored only if there are classes, and either a given K or test rows")
    if shared.get("k") and shared.get("cv"):
        refuse_given(["cv"], "--k gives K, so there is none to choose")
        shared["cv"] = None
    if dataset.times is not None and shared.get("cv") == "loo":
        refuse_given(["cv"], "leave-one-out would let later rows teach, so --time-column takes a number of folds")
    with show_progress() as progress:
        yield shared | {"progress": progress}
