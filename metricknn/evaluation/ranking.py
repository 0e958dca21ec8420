"""Several embeddings of the same rows, compared."""

from collections.abc import Mapping
from dataclasses import dataclass

from metricknn.evaluation.findings import Findings
from metricknn.evaluation.result import Result
from metricknn.evaluation.same_rows import matching_rows
from metricknn.evaluation.summary import compare, validation_merit
from metricknn.scoring import Comparison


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
            if result.goal != first.goal:
                raise ValueError(f"{name} has another `score` than the first; give all the same")
            try:
                matching_rows(first.scored, result.scored)
            except ValueError:
                raise ValueError(f"{name} has other test rows than the first; give all the same") from None

    @property
    def order(self) -> list[str]:
        """The names, from the one that validated best to the worst. Equals keep their order."""
        return sorted(self.results, key=lambda name: validation_merit(self.results[name]), reverse=True)

    @property
    def best(self) -> str:
        """The name of the one that validated best."""
        return self.order[0]

    @property
    def comparisons(self) -> dict[str, Comparison]:
        """The gain of the best over each of the others, on the test rows."""
        return {name: compare(self.results[name], self.results[self.best]) for name in self.order[1:]}
