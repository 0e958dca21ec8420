"""``metricknn eval-pairs``."""

from typing import Any

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


@subcommand(
    "eval-pairs",
    flags.DATA,
    flag("--far", float, "A false-accept rate. Repeatable.  [default: powers of ten]", multiple=True),
    flag("--pairs-file", "FILE", "Score these pairs: two rows a line, and perhaps 1 (alike) or 0."),
    flags.LABELS,
    flag("--groups", "NAME|FILE", "A column, array or file of groups. A pair within one is left out."),
    *flags.MEASURING,
    flags.THREADS,
    flags.MEMORY,
)
def command(
    run: Run, path: str, pairs_file: str | None, groups: str | None, model_path: str | None, **settings: Any
) -> None:
    """Score verification: the ROC curve, the equal error rate, and TAR at FAR with its threshold.

    Every pair of rows is scored, and is alike if it has one label, unless --pairs-file states the pairs. Of a file
    that is split, it takes the test rows. Intervals count identities.
    """
    like = None
    if model_path:
        settings["projection"], like = reading.read_mapping(run, model_path)
    need_labels = not pairs_file or bool(run.params["label_column"])
    by_name = bool(pairs_file)  # as `learn` reads it
    dataset = reading.read(
        run, path, like, labels=run.params["labels"], groups=groups, need_labels=need_labels, by_name=by_name
    )
    data = dataset.test or dataset.training
    if dataset.test:
        tell(f"{path} is split, so its {len(data):,} test rows are scored.")
    if data.groups and not groups:
        tell(f"Pairs within one {data.columns['groups'][0]!r} are left out, as the model remembers those groups.")
    if pairs_file:
        settings |= reading.read_tuples(run, pairs_file, 2, data)
    with run.searching() as engine:
        found = mk.evaluate_pairs(data, **settings, **engine)
    outputs.deliver(run, found, dataset)
