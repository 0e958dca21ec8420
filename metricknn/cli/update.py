"""``metricknn update``."""

import os
from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.applying import (
    ModelCommand,
    calibrating_command,
    labels_option,
    new_model_option,
    read_model,
    read_rows,
)
from metricknn.cli.options import flag
from metricknn.cli.terminal import tell


@click.command("update", cls=ModelCommand)
@click.argument("model_path", metavar="MODEL")
@flag("--add", metavar="FILE", help="Labelled rows to add; of a split file, its test rows.")
@labels_option
@flag("--remove", metavar="IDS|FILE", multiple=True, help="Ids with commas between, or a file of them. Repeatable.")
@new_model_option
@options.layout_options
@options.memory_option
def command(
    model_path: str,
    add: str | None,
    labels: str | None,
    remove: tuple[str, ...],
    output: str,
    layout: dict[str, Any],
    memory: str | None,
) -> None:
    """Add and remove a model's references, with no retraining.

    New rows may be of new classes. Their ids are those of --id-column, or else go on from the largest so far.
    Rows are removed first, so one run can replace a row.
    """
    from metricknn.data.labels import as_text
    from metricknn.model.calibrating import own_judges
    from metricknn.report.text import counted

    if not add and not remove:
        raise ValueError("there is nothing to change; give --add, --remove or both")
    if not add:
        unused = ["labels", *([] if any(map(os.path.exists, remove)) else layout)]
        options.refuse_given(unused, "there are no rows to read without --add")
    old = read_model(model_path, memory)
    model = old
    done = []
    if remove:
        model = model.remove([name for given in remove for name in _ids(given, old, layout)])
        done.append(f"Removed {counted(len(old.reference_ids) - len(model.reference_ids), 'reference')}")
    if add:
        rows = read_rows(add, model.data, layout, memory, labels=labels, need_labels=True).training
        model = model.add(rows)
        new_ids = list(map(as_text, model.reference_ids[-len(rows) :].tolist()))
        named = f"id {new_ids[0]}" if len(rows) == 1 else f"ids {new_ids[0]} to {new_ids[-1]}"
        done.append(f"Added {counted(len(rows), 'reference')}, with the {named}")
    model.save(output)
    for line in (*done, *_changes_of_class(old, model)):
        tell(line)
    tell(f"Wrote {output}: {model}")
    if model.calibration is not None:
        renewal = calibrating_command(output, fresh=not len(own_judges(model)))
        tell(f"It keeps its calibration from before the update. To renew that, run: {renewal}")


def _changes_of_class(old: "mk.Model", new: "mk.Model") -> list[str]:
    from metricknn.data.labels import as_text
    from metricknn.data.names import listing

    before = set(map(as_text, old.classes.tolist()))
    after = set(map(as_text, new.classes.tolist()))
    changes = {"New classes": after - before, "Classes that are gone": before - after}
    return [f"{title}: {listing(map(repr, sorted(names)))}" for title, names in changes.items() if names]


def _ids(given: str, model: "mk.Model", layout: dict[str, Any]) -> list[Any]:
    """The ids that one --remove stands for. An id of the model is itself, even if a file has that name."""
    from metricknn.data.labels import as_text
    from metricknn.data.readers import read_ids

    known = set(map(as_text, model.reference_ids.tolist()))
    if given in known:
        return [given]
    if not os.path.exists(given):
        return [name.strip() for name in given.split(",") if name.strip()]
    return read_ids(given, model.reference_ids, **layout)
