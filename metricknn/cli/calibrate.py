"""``metricknn calibrate``."""

from typing import Any

import click

from metricknn.cli import options
from metricknn.cli.applying import ModelCommand, labels_option, new_model_option, read_model, read_rows
from metricknn.cli.options import flag
from metricknn.cli.progress import show_progress
from metricknn.cli.terminal import tell


@click.command("calibrate", cls=ModelCommand)
@click.argument("model_path", metavar="MODEL")
@click.argument("path", metavar="[DATA]", required=False)
@new_model_option
@labels_option
@flag("--groups", metavar="FILE", help="A group for each reference, in place of any that the model remembers.")
@options.layout_options
@options.engine_options
def command(
    model_path: str,
    path: str | None,
    output: str,
    labels: str | None,
    groups: str | None,
    layout: dict[str, Any],
    engine: dict[str, Any],
) -> None:
    """Make a model ready for predict --coverage and --reject.

    DATA holds fresh labelled rows, which guarantee the coverage; of a split file, its test rows are taken.
    Without DATA, the model's own references calibrate it.
    """
    from metricknn.data.readers import read_vector
    from metricknn.model.calibrating import NeedsFreshRows

    if not path:
        options.refuse_given(["labels", *([] if groups else layout)], "there is no DATA to read")
    model = read_model(model_path, engine["memory"])
    fresh = None
    if path:
        fresh = read_rows(path, model.data, layout, engine["memory"], labels=labels, need_labels=True).training
    kept_apart = read_vector(groups, len(model.data), model.data.ids, **layout) if groups else None
    try:
        with show_progress() as progress:
            model = model.calibrate(fresh, groups=kept_apart, progress=progress, **engine)
    except NeedsFreshRows as error:
        raise ValueError(f"{error}, given as DATA after the model") from error
    model.save(output)
    tell(f"Wrote {output}: calibrated on {model.calibration and model.calibration.source}")
