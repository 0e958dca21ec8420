"""The commands that get data ready: ``embed``, ``select`` and ``audit``."""

from dataclasses import replace
from typing import Any

import metricknn as mk
from metricknn.cli import flags
from metricknn.cli.flags import flag, output_flag
from metricknn.cli.run import Run, command
from metricknn.cli.spelling import with_flags
from metricknn.cli.terminal import tell


@command(
    flags.DATA,
    output_flag("-o --output", "ROWS.npz", "The rows, which every command takes.", required=True),
    flag("--prompt", "TEXT", "What goes before each text.  [default: the model's own]"),
    flags.LABELS,
    flags.GROUPS,
    flags.TIME,
    flags.TASK,
    *flags.LAYOUT,
)
def embed(run: Run, output: str, **reading: Any) -> None:
    """Turn a table of texts, or a folder of images, into rows.

    The file holds the rows with their encoder, labels, identifiers, groups and times, and the texts or images' paths.
    """
    from metricknn.data.readers.items import write_embedded

    if not output.endswith(".npz"):
        raise ValueError(f"cannot write {output}: give -o a name that ends in .npz")
    dataset = run.load(**reading, split=False, need_labels=False, partly_labelled=True)
    if dataset.training.items is None:
        raise ValueError(f"{dataset.name} was read as numbers; name a column of texts or paths with --text-column")
    if dataset.test:
        raise ValueError(f"{dataset.name} is split into training and test rows; embed each part by itself")
    write_embedded(dataset, output)
    tell(f"Wrote {output}: {len(dataset.training):,} rows")


@command(
    flags.DATA,
    flag("--budget", int, "How many rows to choose.", metavar="N", required=True),
    output_flag("-o --output", "FILE.csv", "The rows, with a column for labels.", required=True),
    flag("--labelled", "FILE", "The filled-in file of the last round. Its labelled rows are carried over."),
    flag("--metric", "NAME", "The distance.  [default: cosine on centred rows; for a table, euclidean]"),
    flag("--norm", "NAME", f"{flags.NORM_HELP}  [default: for a table, zscore]"),
    *flags.TABLE,
    flag("--seed", int, "Seeds the sample that is taken of many rows.", default=0),
    *flags.LAYOUT,
    *flags.ENGINE,
)
def select(run: Run, path: str, output: str, labelled: str | None, **settings: Any) -> None:
    """Choose which rows to label, and write them as CSV.

    Fill in its empty labels, and run: metricknn tune FILE.csv --unlabelled DATA. Labels that DATA or --labelled hold
    already guide the choice.
    """
    from metricknn.data.readers import ReadOptions
    from metricknn.data.unlabelled import known_labels
    from metricknn.labelling.sheet import Sheet, check_output

    check_output(output)
    reading = {"missing": run.params["missing"] or "auto", "partly_labelled": True}
    data = run.load(path=path, split=False, need_labels=False, **reading).training
    if data.labels is not None and "" not in data.task.class_names:
        known_labels(data.task.as_given(), len(data))  # it refuses -1 on most rows
        tell("Every row has a label, so those are ignored.")
        data = replace(data, labels=None)
    sheet = Sheet.of(path, data)
    if labelled:
        like = replace(data, labels=None, columns={**data.columns, "labels": (sheet.label_name,)})
        sheet = sheet.after(labelled, run.read(labelled, like, need_labels=True, label_column=None, **reading).training)
    with run.searching() as engine:
        picks = mk.select(sheet.rows, labels=sheet.labels, **settings, **engine)
    sheet.write(output, picks, ReadOptions(**run.values(*flags.LAYOUT)))
    tell(f"Wrote {output}: {len(picks):,} rows to label, in the column {sheet.label_name!r}")


@command(
    *flags.SPACE,
    flag("--k", int, "The K of the test accuracy and of the values.", default=5),
    flag("--values", bool, "Add each row's k-NN Shapley value, which sorts all rows for every query."),
    output_flag("-o --csv --output output", "FILE", "Write each row as CSV, suspects first."),
    *flags.PAGE,
    *flags.DATASET,
    *flags.ENGINE,
)
def audit(run: Run, values: bool, output: str | None, **settings: Any) -> None:
    """Find wrong labels, near copies, and leaks into the test rows.

    Without labels it finds clusters of copies and outliers, and -o gets the rows to keep.
    Every row is checked: none is held out unless --test-size asks for it. Rows go by their identifiers, or else by
    their numbers from 0. Without DATA it runs on scikit-learn's digits.
    """
    from metricknn.data.csv_output import write_csv
    from metricknn.data.labels import NoLabels
    from metricknn.data.readers import ReadOptions
    from metricknn.data.readers.source_rows import source_columns

    try:
        dataset = run.load(split=run.params["test_size"] is not None, partly_labelled=True)
    except NoLabels as error:
        tell(with_flags(f"Auditing without labels: {error}"))
        run.refuse(["k", "values", "test", "test_size", "test_labels", "time_column"], "there are no labels")
        dataset = run.load(split=False, partly_labelled=True, need_labels=False)
        dataset = replace(dataset, training=replace(dataset.training, labels=None), test=None)
    if dataset.unlabelled:
        tell(f"The {len(dataset.unlabelled):,} rows without labels are not checked.")
    if dataset.test is None and not values:
        run.refuse(["k"], "K counts only for test rows and for --values, but there are neither")
    with run.searching() as engine:
        found = mk.audit(dataset.training, queries=dataset.test, **settings, **engine)
        if values:
            found.compute_values(engine["progress"])
    run.deliver(found, dataset)
    if output and dataset.training.labels is None:
        columns = source_columns(run.params["path"], found.training, found.keep, ReadOptions(**run.layout), output)
        write_csv(output, columns, zip(*columns.values(), strict=True))
        tell(f"Wrote {output}: the {len(found.keep):,} rows to keep")
    elif output:
        mk.report.view("audit").write_rows(found, output)
        tell(f"Wrote {output}: {len(found.suspicion):,} rows, the most suspect first")
