"""``metricknn update``."""

import os

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


@subcommand(
    "update",
    flags.MODEL,
    flag("--add", "FILE", "Labelled rows to add; of a split file, its test rows."),
    flags.ROW_LABELS,
    flag("--remove", "IDS|FILE", "Ids with commas between, or a file of them. Repeatable.", multiple=True),
    flags.NEW_MODEL,
    *flags.LAYOUT,
    flags.MEMORY,
)
def command(
    run: Run, model_path: str, add: str | None, labels: str | None, remove: tuple[str, ...], output: str
) -> None:
    """Add and remove a model's references, with no retraining.

    New rows may be of new classes. Their ids are those of --id-column, or else go on from the largest so far.
    Rows are removed first, so one run can replace a row.
    """
    from metricknn.data.labels import as_text
    from metricknn.data.names import listing
    from metricknn.report.text import counted

    if not add and not remove:
        raise ValueError("there is nothing to change; give --add, --remove or both")
    if not add:
        unused = ["labels", *([] if any(map(os.path.exists, remove)) else run.layout)]
        run.refuse(unused, "there are no rows to read without --add")
    old = reading.read_to_change(run, model_path, output)
    model = old
    done = []
    if remove:
        ids = [name for given in remove for name in _ids(run, given, old)]
        model = model.remove(ids)
        done.append(f"Removed {counted(len(old.data) - len(model.data), 'reference')}: {listing(ids)}")
    if add:
        rows = reading.read(run, add, model.data, labels=labels, need_labels=True).training
        model = model.add(rows)
        first, last = map(as_text, model.reference_ids[[-len(rows), -1]])
        named = f"id {first}" if len(rows) == 1 else f"ids {first} to {last}"
        done.append(f"Added {counted(len(rows), 'reference')}, with the {named}")
    before, after = (set(one.data.task.class_names) for one in (old, model))
    changes = {"New classes": after - before, "Classes that are gone": before - after}
    done += [f"{title}: {listing(map(repr, sorted(names)))}" for title, names in changes.items() if names]
    model.save(output)
    for line in done:
        tell(line)
    tell(f"Wrote {output}: {model}")
    if model.calibration:
        renewal = outputs.calibrating_command(output, model)
        tell(f"It keeps its calibration from before the update. To renew that, run: {renewal}")


def _ids(run: Run, given: str, model: "mk.Model") -> list[str]:
    """The ids that one --remove stands for. An id of the model is itself, even if a file has that name."""
    from metricknn.data.anonymous import digest
    from metricknn.data.labels import as_text
    from metricknn.data.readers.vectors import read_ids

    if not {given, digest(given)}.isdisjoint(map(as_text, model.reference_ids.tolist())):
        return [given]
    if os.path.exists(given):
        id_column = run.params["id_column"] or model.data.columns.get("ids")
        return read_ids(given, model.reference_ids, **run.layout | {"id_column": id_column})
    return [name.strip() for name in given.split(",") if name.strip()]
