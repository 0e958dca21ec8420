"""The scores of targets that are predicted by a weighted mean: numbers, and several labels."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from metricknn.data.rows import block_rows, spans
from metricknn.scoring.outcome import Outcome, as_columns
from metricknn.scoring.score import Ballot, Reader, Score
from metricknn.scoring.search import Search
from metricknn.scoring.terms import Terms
from metricknn.search import Neighbors, Slab

TermsOf = Callable[[np.ndarray, np.ndarray], Terms]
"""From some rows' truth and predictions, both shaped (rows, columns), their terms."""


class MeanReader(Reader):
    """Scores the running mean of the neighbours' targets at every K."""

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence[Any]) -> None:
        super().__init__(search, ballot, scores)
        self.reducer = self
        self._truth = as_columns(search.truth.targets)
        self._values = search.padded(as_columns(search.known.targets))
        self._terms = [score.terms_among(as_columns(search.population)) for score in scores]
        self._totals: list[Any] = [0 for _ in scores]
        self._predictions = np.empty_like(self._truth)

    def add(self, slab: Slab) -> None:
        size = block_rows(self._truth.shape[1] * min(self.depth, 16) // 4 + 1)
        for span in spans(0, len(slab.on_host.indices), size):
            self._add(slab.on_host.of(span), slice(slab.span.start + span.start, slab.span.start + span.stop))

    def _add(self, found: Neighbors, span: slice) -> None:
        truth = self._truth[span]
        voters = self.ballot.vote.weigh(found, self.ballot.k_max)
        by_k = []
        for k, means in enumerate(voters.running_means(self._values), 1):
            predictions = self.search.known.decide(means)
            by_k.append([terms(truth, predictions).totals for terms in self._terms])
            if k == self.ballot.k:
                self._predictions[span] = predictions
        self._totals = [so_far + np.array(added) for so_far, *added in zip(self._totals, *by_k, strict=True)]

    def finish(self) -> list[np.ndarray]:
        if self.ballot.k:
            self.measures = {"predictions": self._predictions.reshape(self.search.truth.targets.shape)}
        return self._totals


class OfMeans(Score):
    """A score that a `MeanReader` reads. A row is won by the smaller mean absolute error."""

    reader = MeanReader

    @abstractmethod
    def terms_among(self, population: np.ndarray) -> TermsOf:
        """How to get the terms of some of the rows whose targets are ``population``."""

    def terms(self, outcome: Outcome) -> Terms:
        truth = as_columns(outcome.truth)
        return self.terms_among(truth)(truth, as_columns(outcome.predictions))

    def merits(self, outcome: Outcome) -> np.ndarray:
        return -np.abs(as_columns(outcome.truth) - as_columns(outcome.predictions).astype(float)).mean(axis=1)
