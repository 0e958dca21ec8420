"""What ``metricknn learn`` does differently for a file of pairs, triplets or judgements."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import metricknn as mk
from metricknn.cli.applying import read_rows
from metricknn.cli.options import LAYOUT_NAMES, flag, gathered, relevant_option
from metricknn.cli.outputs import Outputs
from metricknn.cli.terminal import tell

if TYPE_CHECKING:
    from metricknn.data.data import Data


@dataclass(frozen=True)
class ConstraintFlags:
    """The file that takes the labels' place, if there is one."""

    pairs_file: str | None
    triplets_file: str | None = None
    relevant: str | None = None
    queries_path: str | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.pairs_file, self.triplets_file, self.relevant))) > 1:
            raise ValueError("learning takes one kind of supervision; give --pairs-file, --triplets-file or --relevant")
        if bool(self.relevant) != bool(self.queries_path):
            raise ValueError("--relevant holds the judgements of --queries; give both")

    def __bool__(self) -> bool:
        return bool(self.pairs_file or self.triplets_file or self.relevant)

    def read(self, data: "Data", flags: dict[str, Any], memory: str | None = None) -> dict[str, Any]:
        """The file as keywords of `learn` or `evaluate_pairs`. The ``flags`` say how ``data`` was read."""
        from metricknn.data.readers.constraints import read_constraints

        if self.queries_path:
            layout = {name: value for name, value in flags.items() if name in LAYOUT_NAMES}
            queries = read_rows(self.queries_path, data, layout, memory).training
            tell_naming(str(self.relevant), data, queries)
            return {"queries": queries, "relevant": self.relevant}
        path = self.pairs_file or str(self.triplets_file)
        arity = 2 if self.pairs_file else 3
        found = read_constraints(path, arity, len(data), data.ids, flags["encoding"])
        tell(f"Read {found.summary}")
        return {"pairs": found.members, "similar": found.similar} if self.pairs_file else {"triplets": found.members}


constraint_options = gathered(
    "constraints",
    flag("--pairs-file", metavar="FILE", help="Learn from pairs: two rows a line, and perhaps 1 (alike) or 0."),
    flag("--triplets-file", metavar="FILE", help="Learn from triplets: an anchor, a nearer and a farther row a line."),
    relevant_option,
    flag("--queries", "queries_path", metavar="FILE", help="What --relevant judges. DATA then holds the documents."),
    into=ConstraintFlags,
)
"""Passes ``constraints``, a `ConstraintFlags`."""


def tell_naming(path: str, references: "Data", queries: "Data") -> None:
    """Say how a file of judgements is matched to the rows, since identifiers from 1 could pass for row numbers."""
    ways = ("row number from 0" if side.ids is None else "identifier" for side in (queries, references))
    tell("{} is taken to name queries by {}, and references by {}.".format(path, *ways))


def deliver_unlabelled(projection: "mk.Projection", dataset: "mk.Dataset", outputs: Outputs) -> None:
    """Report a metric that no labels can score. Its model predicts the name of the nearest row."""
    from metricknn.evaluation.unlabelled import LearnedMetric

    if outputs.model:
        mk.Pipeline(projection, k=1).fit(dataset.training, dataset.training.row_names, task="classification").save(
            outputs.model
        )
        tell(f"Wrote {outputs.model}, for the commands transform and neighbors. Each row's label is its own name.")
    outputs.deliver(LearnedMetric(projection), dataset)
