"""A learned metric where there are no labels to score it by."""

from dataclasses import dataclass

from metricknn.evaluation.findings import Findings
from metricknn.transforms import Projection


@dataclass(frozen=True, eq=False, repr=False)
class LearnedMetric(Findings):
    """What the pairs or triplets that were held out of its learning say of a projection."""

    view_name = "learned_metric"

    projection: Projection
