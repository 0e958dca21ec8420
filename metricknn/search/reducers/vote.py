"""A vote, and the table of the ways in which it can weigh neighbours. Only the table knows them by name."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.validation import check_choice
from metricknn.search.cpu.voting import weights_of
from metricknn.search.distances.metric import Metric
from metricknn.search.reducers import ridge
from metricknn.search.reducers.ridge_rule import SCALE_RANK, RidgeRule
from metricknn.search.reducers.vote_rule import INVERSE_DISTANCE, SOFTMAX, UNIFORM, ClassRule, VoteRule, WeightRule
from metricknn.search.reducers.weighted import WeightedNeighbors
from metricknn.search.slabs import Neighbors

if TYPE_CHECKING:
    from metricknn.search.searcher import Searcher

TIES = ("first", "lowest")
CLASS_WEIGHTS = ("balanced",)
_TEMPERATURE = 0.07
_LINEAR = 10.0  # the ridge vote's local linear term for numbers
_NOISE_OF_NUMBERS = 30.0


def _suits_all(metric: Metric, k: int) -> None:
    """Refuse nothing."""


class Weighting(NamedTuple):
    """One way to weigh neighbours."""

    weigh: Callable[..., WeightedNeighbors]
    """Takes the vote, the neighbours, and how many of them vote."""
    formula: int | None = None
    """That of `neighbor_weight`, which both devices' kernels know. Without one, a curve is made from exact lists."""
    takes_negative: bool = True
    takes_temperature: bool = False
    needs_rows: bool = False
    least_depth: int = 1
    """The neighbours whose distances it reads, however few of them vote."""
    usual_k: int | None = None
    """A K that needs no tuning, if more neighbours do the vote no harm."""
    check_use: Callable[[Metric, int], None] = _suits_all
    """Refuses a distance or a K that it cannot work with."""


@dataclass(frozen=True)
class Vote:
    """How neighbours choose a class, or a mean of their values.

    Attributes:
        name: What each neighbour counts: 1 for ``uniform``, ``1 / distance`` for ``distance``, and
            ``exp(-distance / temperature)`` for ``softmax``. ``ridge`` is a kernel ridge on the neighbours. Or your own
            function from distances shaped (queries, k) to weights of that shape. By default ``uniform``, or
            ``softmax`` if a temperature is given.
        temperature: For ``softmax`` and ``ridge``, whose weights a higher one evens out; by default 0.07.
        ties: A tie goes to the class that led ``first``, or to the one with the ``lowest`` label.
        class_weight: ``balanced`` divides each class's total by its number of references. A mapping from labels to
            numbers multiplies the totals of the classes that it names.
    """

    name: str | Callable[[np.ndarray], np.ndarray] | None = None
    temperature: float | None = None
    ties: str = "first"
    class_weight: str | Mapping[Any, float] | None = field(default=None, hash=False)
    weighting: Weighting = field(init=False, compare=False, repr=False)
    _among = None
    """The references' `Neighborhoods`, and whether their targets are numbers."""

    def __post_init__(self) -> None:
        name = self.name
        if name is None:
            name = "uniform" if self.temperature is None else "softmax"
        weighting = Weighting(_by_function) if callable(name) else VOTES[check_choice("vote", name, VOTES)]
        temperature = self.temperature
        if weighting.takes_temperature:
            temperature = _TEMPERATURE if temperature is None else temperature
            if not (isinstance(temperature, Real) and 0 < temperature < math.inf):
                raise ValueError(f"temperature must be a number above 0, but is {temperature!r}")
        elif temperature is not None:
            raise ValueError(f"the vote {name!r} has no `temperature`; leave that out, or choose softmax or ridge")
        check_choice("tie rule", self.ties, TIES)
        if not isinstance(self.class_weight, Mapping | None):
            check_choice("`class_weight`", self.class_weight, CLASS_WEIGHTS)
        vars(self).update(name=name, temperature=temperature, weighting=weighting)

    @property
    def heat(self) -> float:
        """The temperature as kernels take it."""
        return float(self.temperature or 1)

    def among(self, searcher: "Searcher", of_numbers: bool = False) -> "Vote":
        """The vote, ready to weigh the neighbours that this searcher finds. Only ``ridge`` needs that."""
        if not self.weighting.needs_rows:
            return self
        vote = replace(self)
        vars(vote)["_among"] = searcher.neighborhoods, of_numbers
        return vote

    def depth(self, k: int, most: int) -> int:
        """How many neighbours to search for, of the ``most`` that there are, so that k of them can vote."""
        return max(k, min(self.weighting.least_depth, most))

    def weigh(self, neighbors: Neighbors, k: int | None = None) -> WeightedNeighbors:
        """Give the first k neighbours, or all, their weights, from which come winners, shares and means."""
        self.check(neighbors.distances[:, 0])
        return self.weighting.weigh(self, neighbors, k or neighbors.indices.shape[1])

    def check(self, nearest: np.ndarray) -> None:
        """Refuse nearest distances that the vote cannot weigh. An inner product or a user's own can be negative."""
        if not self.weighting.takes_negative and (nearest < 0).any():
            raise ValueError(f"the vote {self.name!r} cannot weigh negative distances; choose uniform or softmax")

    def class_rule(self, labels: Labels) -> ClassRule:
        """The vote's tie rule and class weights for these labels."""
        classes = len(labels.classes)
        priority = labels.order if self.ties == "lowest" else np.zeros(classes, np.int32)
        if isinstance(self.class_weight, Mapping):
            return ClassRule(priority, 1 / _factors(self.class_weight, labels))
        return ClassRule(priority, np.maximum(labels.sizes, 1.0) if self.class_weight else np.ones(classes))

    def rule(self, labels: Labels) -> VoteRule | None:
        """The vote as the kernels that count votes take it, if it has a formula."""
        if self.weighting.formula is None:
            return None
        classes = self.class_rule(labels)
        weights = WeightRule(self.weighting.formula, self.heat)
        return VoteRule(np.array(labels.codes, np.int32), weights, classes, classes.divisors.min())


def _by_formula(vote: Vote, neighbors: Neighbors, k: int) -> WeightedNeighbors:
    neighbors = neighbors.first(k)
    weights = weights_of(neighbors.distances, WeightRule(vote.weighting.formula or UNIFORM, vote.heat))
    return WeightedNeighbors(neighbors, weights, vote.class_rule)


def _by_function(vote: Vote, neighbors: Neighbors, k: int) -> WeightedNeighbors:
    """A user's function. Where some weights are infinite, as 1 / distance is for a copy, only those count."""
    neighbors = neighbors.first(k)
    shape = neighbors.distances.shape
    assert callable(vote.name)
    weights = np.asarray(vote.name(neighbors.distances.copy()), np.float64, order="C")
    if weights.shape != shape:
        raise ValueError(f"`weights` must give a weight for each distance, {shape}, but gave {weights.shape}")
    if not (weights >= 0).all():
        raise ValueError("`weights` gave a weight that is negative or NaN; make it give numbers from 0 up")
    if not weights.any(axis=1).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. "  # scikit-learn's words, which callers match
            "Please modify 'weights' to avoid this case if you are using a user-defined function."
        )
    is_infinite = np.isinf(weights)
    weights = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
    return WeightedNeighbors(neighbors, weights, vote.class_rule)


def _by_ridge(vote: Vote, neighbors: Neighbors, k: int) -> WeightedNeighbors:
    if vote._among is None:
        raise ValueError("the ridge vote needs the references themselves; weigh with vote.among(index)")
    neighborhoods, of_numbers = vote._among
    metric = neighborhoods.references.metric.metric
    ridge.check_use(metric, k)
    noise, linear = (_NOISE_OF_NUMBERS, _LINEAR) if of_numbers else (1.0, 0.0)
    rule = RidgeRule(noise * vote.heat, linear, ridge.power_of(metric))
    # The class rule is that of a copy, which does not hold on to the references.
    return ridge.Solved(neighbors, k, replace(vote).class_rule, neighborhoods, rule)


VOTES = {
    "uniform": Weighting(_by_formula, UNIFORM),
    "distance": Weighting(_by_formula, INVERSE_DISTANCE, takes_negative=False),
    "softmax": Weighting(_by_formula, SOFTMAX, takes_temperature=True),
    "ridge": Weighting(
        _by_ridge,
        takes_temperature=True,
        needs_rows=True,
        least_depth=SCALE_RANK,
        usual_k=64,
        check_use=ridge.check_use,
    ),
}


def _factors(by_label: Mapping[Any, float], labels: Labels) -> np.ndarray:
    """Each class's factor, in the order of the codes. A class that is not named has 1."""
    classes = labels.classes.tolist()
    factors = np.array([by_label.get(label, 1.0) for label in classes], np.float64)
    if not ((factors > 0) & (factors < np.inf)).all():
        raise ValueError(f"`class_weight` must give each class a number above 0, but is {by_label}")
    # A class may be missing from one fold; but if others then go unnamed, the key is more likely misspelt.
    unknown = set(by_label) - set(classes)
    if unknown and set(classes) - set(by_label):
        raise ValueError(f"`class_weight` names {unknown}, which no row has; check the labels")
    return factors
