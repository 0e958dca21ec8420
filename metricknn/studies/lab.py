"""The rows and settings that the studies share."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from metricknn.evaluation.evaluator import evaluate
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.result import Result
from metricknn.learning import METHODS, learn
from metricknn.progress import Progress
from metricknn.search import Engine


class NotApplicable(ValueError):
    """The study cannot be run on these rows."""


@dataclass(eq=False)
class Lab:
    """`evaluate` and `learn` on one split. A pipeline that several studies need is run once."""

    problem: Problem
    k: int
    k_max: int | None
    ties: str
    pca: int | None
    training: dict[str, Any]
    seed: int
    engine: Engine
    progress: Progress
    _results: dict[str, Result] = field(default_factory=dict)

    @property
    def options(self) -> dict[str, Any]:
        """What `evaluate` and `learn` both take."""
        return {"seed": self.seed, "progress": self.progress} | vars(self.engine)

    def fixed(self, metric: str = "euclidean", norm: str = "none", **settings: Any) -> Result:
        """A fixed distance, at the lab's K unless ``cv`` is among the settings."""
        key = repr((metric, norm, settings))
        if key not in self._results:
            self._results[key] = self._evaluate(metric=metric, norm=norm, **settings)
        return self._results[key]

    def learned(self, method: str, *, norm: str = "auto", pca: int | None = None, **settings: Any) -> Result:
        """A learned metric at the lab's K, with the time of learning among its ``seconds``."""
        key = repr((method, norm, pca, settings))
        if key not in self._results:
            problem, start = self.problem, time.perf_counter()
            widths = [width for width in (pca, self.pca) if width and width < problem.references.shape[1]]
            settings |= self.options | (self.training if METHODS[method].trained else {})
            settings |= {"norm": norm, "pca": min(widths, default="auto"), "groups": problem.groups}
            projection = learn(problem.references, problem.labels.codes, method, **settings)
            seconds = {"learning": time.perf_counter() - start}
            result = self._evaluate(projection=projection)
            self._results[key] = replace(result, seconds=seconds | result.seconds)
        return self._results[key]

    def before(self, learned: Result) -> Result:
        """The baseline of a learned metric: Euclidean distance under the same normalisation."""
        return self.fixed("euclidean", learned.projection.before.name)

    def _evaluate(self, **settings: Any) -> Result:
        problem = self.problem
        names = np.array(problem.class_names, object)
        rows = (problem.references, names[problem.labels.codes], problem.queries, names[problem.truth])
        settings |= {"groups": problem.groups, "query_groups": problem.truth_groups} | self.options
        k = None if "cv" in settings else self.k
        return evaluate(*rows, k=k, k_max=self.k_max, ties=self.ties, copies=False, **settings)
