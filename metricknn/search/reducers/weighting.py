"""What every entry of the table of votes provides."""

from typing import TYPE_CHECKING

from metricknn.data.labels import Labels
from metricknn.search.distances.metric import Metric
from metricknn.search.reducers.vote_rule import VoteRule
from metricknn.search.reducers.weighted import WeightedNeighbors
from metricknn.search.slabs import Neighbors

if TYPE_CHECKING:
    from metricknn.search.reducers.vote import Vote
    from metricknn.search.searcher import Searcher


class Weighting:
    """One way to weigh neighbours."""

    takes_negative = True
    """Whether it can weigh negative distances."""
    takes_temperature = False
    least_depth = 1
    """The neighbours whose distances it reads, however few of them vote."""
    usual_k: int | None = None
    """A K that needs no tuning, if more neighbours do the vote no harm."""

    def check_use(self, metric: Metric, k: int) -> None:
        """Refuse a distance or a K that it cannot work with."""

    def among(self, searcher: "Searcher", of_numbers: bool) -> "Weighting":
        """Itself with the references' rows, if it needs them."""
        return self

    def weigh(self, vote: "Vote", neighbors: Neighbors, k: int) -> WeightedNeighbors:
        """The first k of the neighbours, with their weights."""
        raise NotImplementedError

    def rule(self, vote: "Vote", labels: Labels) -> VoteRule | None:
        """The vote as the kernels that count votes take it. Without one, its curve is made from exact lists."""
        return None
