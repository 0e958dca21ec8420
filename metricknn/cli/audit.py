"""``metricknn audit``."""

import warnings
from dataclasses import replace
from typing import Any

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import flag, output_flag
from metricknn.cli.run import Run
from metricknn.cli.spelling import with_flags
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


@subcommand(
    "audit",
    *flags.SPACE,
    flag("--k", int, "The K of the test accuracy and of the values.", default=5),
    flag("--values", bool, "Add each row's k-NN Shapley value, which sorts all rows for every query."),
    output_flag("-o --csv --output output", "FILE.csv", "Write each row as CSV, suspects first."),
    *flags.PAGE,
    *flags.DATASET,
    *flags.ENGINE,
)
def command(run: Run, values: bool, output: str | None, **settings: Any) -> None:
    """Find wrong labels, near copies, and leaks into the test rows.

    Without labels it finds clusters of copies and outliers, and -o gets the rows to keep.
    Every row is checked: none is held out unless --test-size asks for it. Rows go by their identifiers, or else by
    their numbers from 0. Without DATA it runs on scikit-learn's digits.
    """
    from metricknn.data.csv_output import write_csv
    from metricknn.data.labels import NoLabels
    from metricknn.data.readers.options import ReadOptions
    from metricknn.data.readers.source_rows import source_columns

    if not run.params["test_size"]:
        run.refuse(["time_column"], "times count only where --test-size holds out the latest rows")
    try:
        dataset = reading.load(run, split=run.params["test_size"] is not None, partly_labelled=True)
    except NoLabels as error:
        tell(with_flags(f"Auditing without labels: {error}"))
        run.refuse(["k", "values", "test", "test_size", "test_labels", "time_column"], "there are no labels")
        dataset = reading.load(run, split=False, partly_labelled=True, need_labels=False)
        dataset = replace(dataset, training=replace(dataset.training, labels=None), test=None)
    if dataset.unlabelled:
        tell(f"The {len(dataset.unlabelled):,} rows without labels are not checked.")
    if dataset.test is None and not values:
        run.refuse(["k"], "K counts only for test rows and for --values, but there are neither")
    with run.searching() as engine:
        found = mk.audit(dataset.training, queries=dataset.test, **settings, **engine)
        if values:
            found.compute_values(engine["progress"])
    outputs.deliver(run, found, dataset)
    if output and dataset.training.labels is None:
        columns = source_columns(run.params["path"], found.training, found.keep, ReadOptions(**run.layout), output)
        write_csv(output, columns, zip(*columns.values(), strict=True), run.params["encoding"])
        tell(f"Wrote {output}: the {len(found.keep):,} rows to keep")
        names = found.training.schema.names
        if names and not names[0].isdecimal() and "embedding" in columns and names[0] not in columns:
            warnings.warn(
                f"{output} has no room for the names of sparse columns, so later files would be matched to it by "
                "position; to keep the names, take these rows from the original file by their identifiers",
                stacklevel=1,
            )
    elif output:
        mk.report.view("audit").write_rows(found, output)
        tell(f"Wrote {output}: {len(found.suspicion):,} rows, the most suspect first")
