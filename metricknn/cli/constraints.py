"""What ``metricknn learn`` does differently for a file of pairs or triplets."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import metricknn as mk
from metricknn.cli.options import flag, gathered
from metricknn.cli.outputs import Outputs
from metricknn.cli.terminal import tell

if TYPE_CHECKING:
    from metricknn.data.data import Data


@dataclass(frozen=True)
class ConstraintFlags:
    """The file that takes the labels' place, if there is one."""

    pairs_file: str | None
    triplets_file: str | None

    def __post_init__(self) -> None:
        if self.pairs_file and self.triplets_file:
            raise ValueError("learning takes one kind of supervision; give --pairs-file or --triplets-file")

    def __bool__(self) -> bool:
        return bool(self.pairs_file or self.triplets_file)

    def read(self, data: "Data", encoding: str) -> dict[str, Any]:
        """The file as keywords of `learn` or `evaluate_pairs`."""
        from metricknn.data.readers.constraints import read_constraints

        path = self.pairs_file or str(self.triplets_file)
        arity = 2 if self.pairs_file else 3
        found = read_constraints(path, arity, len(data), data.ids, encoding)
        tell(f"Read {found.summary}")
        return {"pairs": found.members, "similar": found.similar} if self.pairs_file else {"triplets": found.members}


constraint_options = gathered(
    "constraints",
    flag("--pairs-file", metavar="FILE", help="Learn from pairs: two rows a line, and perhaps 1 (alike) or 0."),
    flag("--triplets-file", metavar="FILE", help="Learn from triplets: an anchor, a nearer and a farther row a line."),
    into=ConstraintFlags,
)
"""Passes ``constraints``, a `ConstraintFlags`."""


def deliver_unlabelled(projection: "mk.Projection", dataset: "mk.Dataset", outputs: Outputs) -> None:
    """Report a metric that no labels can score. Its model predicts the name of the nearest row."""
    from metricknn.evaluation.unlabelled import LearnedMetric

    if outputs.model:
        mk.Pipeline(projection, k=1).fit(dataset.training, dataset.training.row_names, task="classification").save(
            outputs.model
        )
        tell(f"Wrote {outputs.model}, for the commands transform and neighbors. Each row's label is its own name.")
    outputs.deliver(LearnedMetric(projection), dataset)
