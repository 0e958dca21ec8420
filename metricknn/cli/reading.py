"""What the commands read: rows, saved models, and files of pairs or judgements. Each says what it has read."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import metricknn as mk
from metricknn.cli import flags
from metricknn.cli.progress import show_progress
from metricknn.cli.run import Run
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell

if TYPE_CHECKING:
    from metricknn.data.data import Data


def load(run: Run, **changes: Any) -> "mk.Dataset":
    """Read and split DATA, with any ``changes`` to the keywords of `load_dataset`, and say what was read."""
    settings = run.values(*flags.DATASET, flags.TASK, flags.MEMORY) | changes
    with show_progress() as progress:
        dataset = mk.load_dataset(**settings, progress=progress, other_files=run.sources)
    run.meta["column_titles"] = dataset.column_titles
    _tell_read(dataset.summary, dataset)
    return dataset


def read(run: Run, path: str, like: "Data | None" = None, **changes: Any) -> "mk.Dataset":
    """Read a file's rows as they stand, with their columns matched to those of ``like``, and say what was read."""
    from metricknn.data.dataset import read_data
    from metricknn.report.text import counted

    settings = run.layout | run.values(flags.MEMORY) | changes
    with show_progress() as progress:
        dataset = read_data(path, like=like, **settings, progress=progress, other_files=run.sources)
    rows, features = dataset.training.shape
    _tell_read(f"{path}: {counted(rows, 'row')}, {counted(features, 'feature')}", dataset)
    return dataset


def _tell_read(what: str, dataset: "mk.Dataset") -> None:
    tell(f"Read {what}")
    for note in dataset.notes:
        tell(with_flags(note))


def read_mapping(run: Run, path: str) -> "tuple[mk.Model | mk.Projection, Data]":
    """Load a model or a projection, and say so. It comes with the model's references, or one row of zeros."""
    import numpy as np

    from metricknn.data.data import Data

    run.refuse(["categorical", "missing"], "a model has its own way to read a table")
    saved = mk.load(path, memory=run.params["memory"])
    if isinstance(saved, mk.Model):
        tell(f"Read {path}: {saved}")
        return saved, saved.data
    tell(f"Read {path}: a projection from {saved.schema.width:,} features to {saved.dim:,}")
    return saved, Data(np.zeros((1, saved.schema.width)), saved.schema)


def read_model(run: Run, path: str) -> "mk.Model":
    """Load a model, and say so."""
    model, _ = read_mapping(run, path)
    if isinstance(model, mk.Projection):
        raise ValueError(f"{path} is a projection, which has no references; give a model, or run metricknn transform")
    return model


def read_to_change(run: Run, path: str, output: str) -> "mk.Model":
    """Load a model. Commands that change one file take turns, so that each starts from what the one before has left."""
    from metricknn.data.locks import locked

    file = Path(path)
    if file.is_file() and file.resolve() == Path(output).resolve():
        tell_once = cache(lambda: tell(f"Waiting for another command that is changing {path}"))
        run.with_resource(locked(file, tell_once))
    return read_model(run, path)


def read_tuples(run: Run, path: str, arity: int, data: "Data") -> dict[str, Any]:
    """A file of pairs or triplets of the rows of ``data``, as keywords of `learn` or `evaluate_pairs`."""
    from metricknn.data.readers.constraints import read_constraints

    found = read_constraints(path, arity, len(data), data.ids, run.params["encoding"])
    tell(f"Read {found.summary}")
    return {"pairs": found.members, "similar": found.similar} if arity == 2 else {"triplets": found.members}


def tell_naming(path: str, references: "Data", queries: "Data") -> None:
    """Say how a file of judgements is matched to the rows, since identifiers from 1 could pass for row numbers."""
    ways = ("row number from 0" if side.ids is None else "identifier" for side in (queries, references))
    tell("{} is taken to name queries by {}, and references by {}.".format(path, *ways))
