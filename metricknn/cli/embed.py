"""``metricknn embed``."""

from metricknn.cli import flags, reading
from metricknn.cli.flags import flag, output_flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


@subcommand(
    "embed",
    flags.DATA,
    output_flag("-o --output", "ROWS.npz", "The rows, which every command takes.", required=True),
    flag("--prompt", "TEXT", "What goes before each text.  [default: the model's own]"),
    flags.LABELS,
    flags.GROUPS,
    flags.TIME,
    flags.TASK,
    *flags.LAYOUT,
)
def command(run: Run, path: str, output: str, prompt: str | None) -> None:
    """Turn a table of texts, or a folder of images, into rows.

    The file holds the rows with their encoder, labels, identifiers, groups and times, and the texts or images' paths.
    """
    from metricknn.data.readers.items import write_embedded

    if not output.endswith(".npz"):
        raise ValueError(f"cannot write {output}: give -o a name that ends in .npz")
    own = run.values(flags.LABELS, flags.GROUPS, flags.TIME, flags.TASK)
    dataset = reading.read(run, path, **own, prompt=prompt, by_name=True, partly_labelled=True)
    if dataset.training.items is None:
        raise ValueError(f"{dataset.name} was read as numbers; name a column of texts or paths with --text-column")
    if dataset.test:
        raise ValueError(f"{dataset.name} is split into training and test rows; embed each part by itself")
    write_embedded(dataset, own["task"], output)
    tell(f"Wrote {output}: {len(dataset.training):,} rows")
