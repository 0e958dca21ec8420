"""The rows and settings that the studies share."""

import time
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from metricknn.data.data import Data
from metricknn.evaluation import Result, evaluate
from metricknn.learning import METHODS, learn
from metricknn.learning.run import WorseThanPlain


class NotApplicable(ValueError):
    """The study cannot be run on these rows."""


@dataclass(eq=False)
class StudyRunner:
    """`evaluate` and `learn` on one split. A fixed distance that several studies need is run once.

    Attributes:
        training: What `learn` takes for a trained loss.
        options: What `evaluate` and `learn` both take: the seed, the progress function and the engine's keywords.
    """

    data: Data
    test: Data
    k: int
    k_max: int | None
    ties: str
    pca: int | None
    training: dict[str, Any]
    options: dict[str, Any]
    _results: dict[str, Result] = field(default_factory=dict)

    def fixed(self, metric: str = "euclidean", norm: str = "none", **settings: Any) -> Result:
        """A fixed distance, at the studies' K unless ``cv`` is among the settings."""
        key = repr((metric, norm, settings))
        if key not in self._results:
            self._results[key] = self._evaluate(metric=metric, norm=norm, **settings)
        return self._results[key]

    def learned(self, method: str, pca: int | None = None, **settings: Any) -> Result:
        """A learned metric at the studies' K, with the time of learning among its ``seconds``."""
        widths = [width for width in (pca, self.pca) if width and width < self.data.shape[1]]
        settings |= self.options | {"scheduler": None}
        if METHODS[method].trained:
            settings |= self.training
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=WorseThanPlain):  # the study will tell
            projection = learn(self.data, method=method, pca=min(widths, default="auto"), **settings)
        seconds = {"learning": time.perf_counter() - start}
        result = self._evaluate(projection=projection)
        return replace(result, seconds=seconds | result.seconds)

    def _evaluate(self, **settings: Any) -> Result:
        k = None if "cv" in settings else self.k
        shared = {"k_max": self.k_max, "ties": self.ties, **self.options}
        return evaluate(self.data, queries=self.test, k=k, copies=False, **settings, **shared)
