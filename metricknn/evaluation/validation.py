"""Which training rows choose K."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from metricknn.data.splits import fold_numbers
from metricknn.evaluation.audit import warn_small_classes
from metricknn.evaluation.problem import Problem, most_neighbors
from metricknn.transforms.projection import Projection


@dataclass(frozen=True, eq=False)
class Plan:
    """One search among the training rows.

    Attributes:
        name: The method, as it reads in a sentence.
        groups: No row meets one of its own group; None leaves each row out alone.
        held: If given, only these rows validate, against all of the others.
        stand_in: If given, the rows are searched under this projection, not under the one that is evaluated.
    """

    name: str
    groups: np.ndarray | None = None
    held: np.ndarray | None = None
    stand_in: Projection | None = None

    @classmethod
    def of(cls, cv: Any, problem: Problem, projection: Projection, seed: int) -> "Plan":
        """The plan that ``cv`` names, except that rows which a metric was learned from never validate it."""
        if not (cv == "loo" if isinstance(cv, str) else isinstance(cv, Integral)):
            raise ValueError(f"cv must be 'loo', a number of folds or None, but is {cv!r}")
        held, rows = projection.held_out, len(problem.labels.codes)
        if held is not None and len(held):
            if held.max() >= rows:
                raise ValueError(f"the projection was learned from other rows than these {rows} references; give k")
            return cls(f"{len(held):,} training rows held out of learning", held=held)
        most_neighbors(rows, problem.groups)
        if cv == "loo":
            plan = cls("leave-one-out" if problem.groups is None else "leave-one-group-out", problem.groups)
        else:
            plan = cls(
                f"{cv}-fold validation", fold_numbers(problem.labels.codes, cv, seed=seed, groups=problem.groups)
            )
        warn_small_classes(problem, 2 if cv == "loo" else cv)
        if projection.method is None:
            return plan
        before = Projection(projection.features, projection.before)
        return replace(plan, name=f"{plan.name} before learning, as no rows were held out", stand_in=before)
