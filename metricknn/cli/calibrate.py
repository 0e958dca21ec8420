"""``metricknn calibrate``."""

from dataclasses import replace

from metricknn.cli import flags, reading
from metricknn.cli.flags import argument, flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


@subcommand(
    "calibrate",
    flags.MODEL,
    argument("path", "[DATA]"),
    flags.NEW_MODEL,
    flags.ROW_LABELS,
    flag("--groups", "FILE", "A group for each reference, in place of any that the model remembers."),
    *flags.LAYOUT,
    *flags.ENGINE,
)
def command(run: Run, model_path: str, path: str | None, output: str, labels: str | None, groups: str | None) -> None:
    """Make a model ready for predict --coverage and --reject.

    DATA holds fresh labelled rows, which guarantee the coverage; of a split file, its test rows are taken.
    Without DATA, the model's own references calibrate it.
    """
    from metricknn.data.readers.options import ReadOptions
    from metricknn.data.readers.vectors import open_groups
    from metricknn.model.calibrating import NeedsFreshRows

    if not path:
        run.refuse(["labels", *([] if groups else run.layout)], "there is no DATA to read")
    model = reading.read_to_change(run, model_path, output)
    if groups:
        kept_apart, _ = open_groups(groups, ReadOptions(**run.layout)).for_rows(model.data)
        model = replace(model, data=model.data.labelled(None, groups=kept_apart))
    fresh = reading.read(run, path, model.data, labels=labels, need_labels=True).training if path else None
    try:
        with run.searching() as engine:
            model = model.calibrate(fresh, **engine)
    except NeedsFreshRows as error:
        raise ValueError(f"{error}, given as DATA after the model") from error
    model.save(output)
    tell(f"Wrote {output}: calibrated on {model.calibration and model.calibration.source}")
