"""A whole pipeline that classifies new rows: projection, references, metric, K and vote."""

from dataclasses import dataclass

from metricknn.data.labels import Labels
from metricknn.data.rows import Rows
from metricknn.projection import Projection
from metricknn.search import Metric, Vote


@dataclass(frozen=True, eq=False)
class Model:
    """References are raw rows; ``projection`` maps them and the queries to where ``metric`` is taken."""

    references: Rows
    labels: Labels
    projection: Projection
    metric: Metric
    k: int
    vote: Vote
    feature_names: tuple[str, ...] | None = None
