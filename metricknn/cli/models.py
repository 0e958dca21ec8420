"""The commands that change or convert a saved model: ``update``, ``calibrate``, ``transform`` and ``export``."""

import os
from functools import cache
from pathlib import Path

import metricknn as mk
from metricknn.cli import flags
from metricknn.cli.flags import argument, flag, output_flag
from metricknn.cli.run import Run, calibrating_command, command, deliver_csv, name_heading
from metricknn.cli.terminal import say, tell

_DATA = argument("path", "[DATA]")
_LABELS = flag("--labels", "FILE", "The rows' labels, where their own file does not hold them.")


@command(
    flags.MODEL,
    flag("--add", "FILE", "Labelled rows to add; of a split file, its test rows."),
    _LABELS,
    flag("--remove", "IDS|FILE", "Ids with commas between, or a file of them. Repeatable.", multiple=True),
    flags.NEW_MODEL,
    *flags.LAYOUT,
    flags.MEMORY,
)
def update(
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
    old = _read_to_change(run, model_path, output)
    model = old
    done = []
    if remove:
        model = model.remove([name for given in remove for name in _ids(run, given, old)])
        done.append(f"Removed {counted(len(old.data) - len(model.data), 'reference')}")
    if add:
        rows = run.read(add, model.data, labels=labels, need_labels=True).training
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
        renewal = calibrating_command(output, model)
        tell(f"It keeps its calibration from before the update. To renew that, run: {renewal}")


def _ids(run: Run, given: str, model: "mk.Model") -> list[str]:
    """The ids that one --remove stands for. An id of the model is itself, even if a file has that name."""
    from metricknn.data.labels import as_text
    from metricknn.data.readers import read_ids

    if given in map(as_text, model.reference_ids.tolist()):
        return [given]
    if os.path.exists(given):
        return read_ids(given, model.reference_ids, **run.layout)
    return [name.strip() for name in given.split(",") if name.strip()]


@command(
    flags.MODEL,
    _DATA,
    flags.NEW_MODEL,
    _LABELS,
    flag("--groups", "FILE", "A group for each reference, in place of any that the model remembers."),
    *flags.LAYOUT,
    *flags.ENGINE,
)
def calibrate(run: Run, model_path: str, path: str | None, output: str, labels: str | None, groups: str | None) -> None:
    """Make a model ready for predict --coverage and --reject.

    DATA holds fresh labelled rows, which guarantee the coverage; of a split file, its test rows are taken.
    Without DATA, the model's own references calibrate it.
    """
    from metricknn.data.readers import read_vector
    from metricknn.model.calibrating import NeedsFreshRows

    if not path:
        run.refuse(["labels", *([] if groups else run.layout)], "there is no DATA to read")
    model = _read_to_change(run, model_path, output)
    fresh = run.read(path, model.data, labels=labels, need_labels=True).training if path else None
    kept_apart = read_vector(groups, len(model.data), model.data.ids, **run.layout) if groups else None
    try:
        with run.searching() as engine:
            model = model.calibrate(fresh, groups=kept_apart, **engine)
    except NeedsFreshRows as error:
        raise ValueError(f"{error}, given as DATA after the model") from error
    model.save(output)
    tell(f"Wrote {output}: calibrated on {model.calibration and model.calibration.source}")


def _read_to_change(run: Run, path: str, output: str) -> "mk.Model":
    """Load a model. Commands that change one file take turns, so that each starts from what the one before has left."""
    from metricknn.data.locks import locked

    file = Path(path)
    if file.is_file() and file.resolve() == Path(output).resolve():
        tell_once = cache(lambda: tell(f"Waiting for another command that is changing {path}"))
        run.with_resource(locked(file, tell_once))
    return run.read_model(path)


@command(
    flags.MODEL,
    _DATA,
    output_flag(
        "-o --output", "FILE", ".npy, .parquet or .csv.  [default: standard output]", default="-", show_default=False
    ),
    flag("--float32", bool, "Write .npy or .parquet in float32, as most indexes hold it."),
    *flags.LAYOUT,
    flags.MEMORY,
)
def transform(run: Run, model_path: str, path: str | None, output: str, float32: bool) -> None:
    """Write rows for a vector index, and name the distance that it must use.

    MODEL may be a saved projection. Without DATA, it writes the model's own references. Of a file that is split, it
    takes the test rows; --features X_train takes the others. Parquet has ids, and the references' labels too.
    """
    from metricknn.data.files import atomic_output
    from metricknn.data.row_output import write_npy, write_parquet
    from metricknn.data.rows import blocks
    from metricknn.data.sparse import announce_dense

    suffix = ".csv" if output == "-" else Path(output).suffix.lower() or ".npy"
    suffixes = [".parquet", ".npy"] if float32 else [".parquet", ".npy", ".csv"]
    if suffix not in suffixes:
        raise ValueError(f"cannot write {output}: give -o a name that ends in {' or '.join(suffixes)}")
    saved, data = run.read_mapping(model_path)
    if path:
        data = run.read(path, data).training
    elif isinstance(saved, mk.Projection):
        raise ValueError(f"{model_path} is a projection, which has no references; give DATA too")
    else:
        run.refuse(run.layout, "there is no file of DATA to read")
    rows = (saved.index_chain if isinstance(saved, mk.Model) else saved).view(data.rows)
    announce_dense(rows, "transform")
    dtype = "float32" if float32 else "float64"
    if suffix == ".npy":
        with run.searching() as engine, atomic_output(output) as draft, draft.open("wb") as file:
            write_npy(file, rows, dtype, engine["progress"])
    elif suffix == ".parquet":
        columns = {name_heading(data): data.row_names}
        if data.labels and data.labels.values.ndim == 1:
            columns.setdefault("label", data.labels.values)
        write_parquet(output, rows, dtype, columns)
    else:
        values = (row.tolist() for _, block in blocks(rows) for row in block.astype(float))
        header = [name_heading(data), *(f"x{number}" for number in range(rows.shape[1]))]
        deliver_csv(output, header, ([name, *row] for name, row in zip(data.row_names, values, strict=True)))
    if output != "-":
        tell(f"Wrote {output}: {rows.shape[0]:,} rows, {rows.shape[1]:,} features")
    say(f"The index must use this distance: {saved.index_distance}", stderr=output == "-")


@command(
    flags.MODEL,
    output_flag("-o --output", "FILE", ".onnx, or .faiss for an index.", required=True),
    flag("--dtype", "float32|float64", "The type in which ONNX takes and maps rows.", default="float32"),
    flags.MEMORY,
)
def export(run: Run, model_path: str, output: str, dtype: str) -> None:
    """Write a model's transform as ONNX, or the model as a Faiss index.

    The ONNX graph maps raw rows as `transform` does, also for a saved projection. The index holds the references, and
    takes raw rows.
    """
    from metricknn.model.faiss_index import write_index

    suffix = Path(output).suffix.lower()
    if suffix == ".onnx":
        saved, like = run.read_mapping(model_path)
        saved.export(output, dtype=dtype)
        tell(f"Wrote {output}: it maps 'rows' of {like.schema.width:,} features to 'embeddings', in {dtype}")
        say(f"The index must use this distance: {saved.index_distance}")
    elif suffix != ".faiss":
        raise ValueError(f"cannot write {output}: give -o a name that ends in .onnx or .faiss")
    elif dtype != "float32":
        raise ValueError("Faiss works in float32 alone; leave out --dtype")
    else:
        model = run.read_model(model_path)
        write_index(output, model.to_faiss())
        tell(f"Wrote {output}: {len(model.data):,} references, numbered from 0 in the model's order")
