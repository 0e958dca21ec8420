"""``metricknn embed``."""

from typing import Any

import click

from metricknn.cli import options
from metricknn.cli.options import flag
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.scoring import read_data
from metricknn.cli.terminal import tell


@click.command("embed", cls=CheckedCommand)
@click.argument("path", metavar="DATA")
@flag("-o", "--output", type=OUTPUT, metavar="ROWS.npz", required=True, help="The rows, which every command takes.")
@flag("--prompt", metavar="TEXT", help="What goes before each text.  [default: the model's own]")
@options.labels_option
@options.groups_option
@options.time_option
@options.task_option
@options.layout_options
def command(output: str, layout: dict[str, Any], **data: Any) -> None:
    """Turn a table of texts, or a folder of images, into rows.

    The file holds the rows with their encoder, labels, identifiers, groups and times, and the texts or images' paths.
    """
    from metricknn.data.readers.items import write_embedded

    if not output.endswith(".npz"):
        raise ValueError(f"cannot write {output}: give -o a name that ends in .npz")
    dataset = read_data(data | layout | {"split": False, "need_labels": False}, {"memory": None})
    if dataset.training.items is None:
        raise ValueError(f"{dataset.name} was read as numbers; name a column of texts or paths with --text-column")
    if dataset.test:
        raise ValueError(f"{dataset.name} is split into training and test rows; embed each part by itself")
    write_embedded(dataset, output)
    tell(f"Wrote {output}: {len(dataset.training):,} rows")
