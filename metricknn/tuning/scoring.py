"""For each kind of score: what is kept of a candidate's search on a fold, and what the folds together then say."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.targets import Targets, decide
from metricknn.evaluation.curves import Question
from metricknn.evaluation.intervals import paired, signed_mean, standard_error
from metricknn.evaluation.problem import truth_of
from metricknn.evaluation.retrieval import average_precisions
from metricknn.evaluation.scores import LOG_LOSS, MAP_AT_R, Outcome, score_each
from metricknn.evaluation.target_scores import TargetOutcome, as_columns, ratio, sums_by_k, terms_of
from metricknn.model.probabilities import Evidence, Softmax
from metricknn.progress import silent
from metricknn.search import Neighbors, Vote
from metricknn.search.reducers.stream import first_neighbors
from metricknn.tuning.votes import peak

_ERRORS_IN_HALF_AN_INTERVAL = 1.96
_FEW_ROWS = 1000
_FLOOR = 0.02
"""The share of a vote that is spread over all classes, so that one surprise cannot outweigh every other row."""


class Choice(NamedTuple):
    """The best vote, by its place, and K; the score there, and at every K; and the answers that gave it.

    Attributes:
        loss: A finer measure, lower where better, for candidates that the score cannot tell apart; or infinity.
    """

    vote: int
    k: int
    value: float
    curve: np.ndarray
    outcome: Any
    loss: float = inf


@dataclass(frozen=True, eq=False)
class Scoring:
    """For the scores that count right answers. The record of a fold is its predictions, shaped (votes, K, rows).

    Attributes:
        labels: Those of all training rows; ``groups`` joins the rows that are not independent.
    """

    score: str
    labels: Labels
    groups: np.ndarray | None

    def record(self, question: Question, found: Neighbors, votes: Sequence[Vote]) -> Any:
        """What is kept of the neighbours that were ``found`` for a fold's held rows."""
        small = np.min_scalar_type(len(self.labels.classes))
        return np.array([vote.weigh(found).winners(question.labels).T for vote in votes], small)

    def choose(self, records: Sequence[Any], held: np.ndarray, votes: Sequence[Vote], k: int | None) -> Choice:
        """Among the first ``len(votes)`` votes, from the records of some folds, whose rows are ``held``."""
        truth = self.labels.codes[held]
        predictions = np.concatenate([record[: len(votes)] for record in records], axis=-1)
        curves = np.array([score_each(truth, by_k, self.score) for by_k in predictions])
        vote, k = peak(curves, votes, k)
        outcome = Outcome(truth, predictions[vote, k - 1].astype(np.int32), self._groups_of(held))
        return Choice(vote, k, float(curves[vote, k - 1]), curves[vote], outcome)

    def standard_error(self, first: Any, second: Any) -> float:
        """Of the difference in the score between two outcomes."""
        return standard_error(first, second, self.score)

    def _groups_of(self, held: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[held]

    @property
    def _by_accuracy(self) -> "Scoring":
        return Scoring("accuracy", self.labels, self.groups)


class _FewRowsScoring(Scoring):
    """Accuracy on few rows is coarse. Within its noise, the log loss of the softmax votes' shares decides."""

    def record(self, question: Question, found: Neighbors, votes: Sequence[Vote]) -> Any:
        hits = question.labels.codes[found.indices] == question.truth[:, None]
        losses = np.full(len(votes), inf)
        for place, vote in enumerate(votes):
            if vote.name == "softmax" and vote.class_weight is None:
                weights = vote.weigh(found).weights
                shares = (weights * hits).sum(axis=1) / weights.sum(axis=1)
                losses[place] = -np.log((1 - _FLOOR) * shares + _FLOOR / len(self.labels.classes)).sum()
        return super().record(question, found, votes), losses

    def choose(self, records: Sequence[Any], held: np.ndarray, votes: Sequence[Vote], k: int | None) -> Choice:
        predictions, parts = zip(*records, strict=True)
        best = super().choose(predictions, held, votes, k)
        losses = np.sum(parts, axis=0)[: len(votes)] / len(held)
        vote = int(losses.argmin())
        if losses[vote] == inf:
            return best
        alone = [part[vote : vote + 1] for part in predictions]
        surest = super().choose(alone, held, [votes[vote]], k or len(best.curve))._replace(vote=vote)
        if best.value - surest.value > self.standard_error(best.outcome, surest.outcome):
            return best._replace(loss=float(losses[vote]))
        return surest._replace(loss=float(losses[vote]))


class _LossScoring(Scoring):
    """The log loss chooses K, and accuracy at that K the vote."""

    def record(self, question: Question, found: Neighbors, votes: Sequence[Vote]) -> Any:
        evidence = Evidence.of(found, question.labels.codes, question.truth)
        classes = len(self.labels.classes)
        losses = Softmax.fit(evidence, classes).losses(evidence, classes)
        return super().record(question, found, votes), losses.astype(np.float32)

    def choose(self, records: Sequence[Any], held: np.ndarray, votes: Sequence[Vote], k: int | None) -> Choice:
        predictions, parts = zip(*records, strict=True)
        losses = np.concatenate(parts, dtype=np.float64)
        curve = losses.mean(axis=0)
        k = k or int(curve.argmin()) + 1
        voted = self._by_accuracy.choose(predictions, held, votes, k)
        outcome = Outcome(voted.outcome.truth, voted.outcome.predictions, voted.outcome.groups, losses[:, k - 1].copy())
        return Choice(voted.vote, k, float(curve[k - 1]), curve, outcome)


class _RetrievalScoring(Scoring):
    """MAP@R depends on no vote or K, so accuracy chooses them. The outcome is the rows' own scores, and groups."""

    def record(self, question: Question, found: Neighbors, votes: Sequence[Vote]) -> Any:
        return super().record(question, found, votes), average_precisions(question, silent)

    def choose(self, records: Sequence[Any], held: np.ndarray, votes: Sequence[Vote], k: int | None) -> Choice:
        predictions, parts = zip(*records, strict=True)
        precisions = np.concatenate(parts)
        counted = ~np.isnan(precisions)
        outcome = (precisions[counted], self._groups_of(held[counted]))
        voted = self._by_accuracy.choose(predictions, held, votes, k)
        return voted._replace(value=float(precisions[counted].mean()), outcome=outcome)

    def standard_error(self, first: Any, second: Any) -> float:
        precisions, groups = first
        gain = signed_mean(second[0] - precisions, groups)
        return (gain.high - gain.value) / _ERRORS_IN_HALF_AN_INTERVAL


class _TargetRecord(NamedTuple):
    sums: np.ndarray
    found: Neighbors
    labels: Labels
    votes: Sequence[Vote]

    def mean(self, vote: int, k: int) -> np.ndarray:
        return self.votes[vote].weigh(first_neighbors(self.found, k)).means(truth_of(self.labels))


class _TargetScoring(Scoring):
    """Numbers and several labels. Predictions for every vote and K would be too large, so the neighbours are kept."""

    def record(self, question: Question, found: Neighbors, votes: Sequence[Vote]) -> Any:
        terms = terms_of(self.score, as_columns(truth_of(self.labels)))
        values = as_columns(truth_of(question.labels))
        sums = [sums_by_k(terms, as_columns(question.truth), found, values, vote) for vote in votes]
        return _TargetRecord(np.array(sums), found, question.labels, votes)

    def choose(self, records: Sequence[Any], held: np.ndarray, votes: Sequence[Vote], k: int | None) -> Choice:
        curves = ratio(np.sum([record.sums[: len(votes)] for record in records], axis=0))
        vote, k = peak(curves, votes, k)
        parts = [record.mean(vote, k) for record in records]
        truth = truth_of(self.labels)[held]
        outcome = TargetOutcome(truth, decide(np.concatenate(parts), truth), self._groups_of(held))
        return Choice(vote, k, float(curves[vote, k - 1]), curves[vote], outcome)

    def standard_error(self, first: Any, second: Any) -> float:
        gain = paired(first, second, self.score).gain
        return (gain.high - gain.value) / _ERRORS_IN_HALF_AN_INTERVAL


def scoring_for(score: str, labels: Labels, groups: np.ndarray | None) -> Scoring:
    """The kind that serves this score."""
    if isinstance(labels, Targets):
        return _TargetScoring(score, labels, groups)
    if score == "accuracy" and len(labels.codes) < _FEW_ROWS:
        return _FewRowsScoring(score, labels, groups)
    kinds = {LOG_LOSS: _LossScoring, MAP_AT_R: _RetrievalScoring}
    return kinds.get(score, Scoring)(score, labels, groups)
