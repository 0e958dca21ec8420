"""Several embeddings of the same rows, compared."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from metricknn.evaluation.findings import Findings
from metricknn.evaluation.intervals import Comparison
from metricknn.evaluation.result import Result
from metricknn.evaluation.scores import merit
from metricknn.evaluation.summary import compare


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Findings):
    """One result for each embedding, by name. Each must have chosen its K by validation and scored the same test rows.

    The training rows pick the best, so the test rows can say fairly whether it beats the others.
    """

    view_name = "ranking"

    results: Mapping[str, Result]

    def __post_init__(self) -> None:
        if len(self.results) < 2:
            raise ValueError(f"a ranking needs two results or more, but has {len(self.results)}")
        first = next(iter(self.results.values()))
        for name, result in self.results.items():
            if result.validation is None or result.outcome is None:
                raise ValueError(f"{name} needs test rows, and a K that `cv` chose")
            if not np.array_equal(result.problem.truth, first.problem.truth) or result.goal != first.goal:
                raise ValueError(f"{name} has other test rows or another `score` than the first; give all the same")

    @property
    def order(self) -> list[str]:
        """The names, from the one that validated best to the worst. Equals keep their order."""
        merits = {name: merit(result.score, result.validation_score) for name, result in self.results.items()}
        return sorted(merits, key=merits.__getitem__, reverse=True)

    @property
    def best(self) -> str:
        """The name of the one that validated best."""
        return self.order[0]

    @property
    def comparisons(self) -> dict[str, Comparison]:
        """The gain of the best over each of the others, on the test rows."""
        return {name: compare(self.results[name], self.results[self.best]) for name in self.order[1:]}
