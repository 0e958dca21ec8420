"""The votes that `tune` tries for each candidate, and the choice of one and of K."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Selected
from metricknn.model import Pipeline
from metricknn.scoring import Score
from metricknn.search import Index, Vote
from metricknn.tuning.candidates import Candidate

_TEMPERATURES = (2.0, 1.4, 1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12)
_RIDGE_TEMPERATURES = (0.2, 0.05)
_SMOOTHING_OF_K = 0.5
_SMOOTHING_OF_TEMPERATURE = 0.35
_MOST_KS = 60


def open_votes(ties: str, class_weights: Sequence[str | None]) -> tuple[Vote, ...]:
    """The votes for a pipeline that names none, the simplest first. See `in_units_of` for the temperatures."""
    kinds = [Vote("uniform"), Vote("distance"), *(Vote("softmax", share) for share in _TEMPERATURES)]
    return tuple(replace(vote, ties=ties, class_weight=weight) for weight in class_weights for vote in kinds)


class Rules(NamedTuple):
    """What is the same for every trial.

    Attributes:
        votes: Those that are tried for a candidate that names none.
        finer: Whether the rows are so few that a finer loss picks among what the score cannot tell apart.
        ridge: Whether the ridge vote is tried. It costs more than a search, so only the best candidates get it.
    """

    score: Score
    votes: tuple[Vote, ...]
    k_max: int
    finer: bool
    ridge: bool

    def votes_of(self, candidate: Candidate) -> Sequence[Vote]:
        """The votes to try."""
        if vote := candidate.pipeline.vote:
            return [replace(vote, temperature=value) for value in candidate.temperatures] or [vote]
        return self.votes

    def under_ridge(self, candidate: Candidate) -> list[Candidate]:
        """The candidate under the ridge vote, if that is tried: once for each class weight."""
        ridges = dict.fromkeys(replace(vote, name="ridge", temperature=None) for vote in self.votes if self.ridge)
        pipelines = (self.with_usual_k(replace(candidate.pipeline, vote=vote)) for vote in ridges)
        return [Candidate(pipeline, _RIDGE_TEMPERATURES) for pipeline in pipelines]

    def with_usual_k(self, pipeline: Pipeline) -> Pipeline:
        """The pipeline with a K, if it has a vote whose K needs no tuning."""
        usual = pipeline.vote and pipeline.vote.weighting.usual_k
        return replace(pipeline, k=pipeline.k or min(usual, self.k_max)) if usual else pipeline


def in_units_of(index: Index, votes: Sequence[Vote]) -> list[Vote]:
    """Some of the `open_votes`, with their temperatures in the metric's units, to two digits.

    Under any metric, the unit is how much farther the tenth neighbour typically is than the first.
    """
    count = index.shape[0]
    sample = Selected(index.references, np.arange(0, count, -(-count // 200)))
    distances = index.nearest(sample, k=min(11, count)).distances
    gaps = distances[:, -1] - distances[:, min(1, count - 1)]  # the first is the row itself
    unit = np.median(gaps[gaps > 0]) if gaps.any() else 1
    return [replace(vote, temperature=vote.temperature and float(f"{vote.heat * unit:.2g}")) for vote in votes]


def peak(curves: np.ndarray, votes: Sequence[Vote], k: int | None) -> tuple[int, int]:
    """The place of the best vote, and the best K unless ``k`` is given, from scores shaped (votes, K).

    They are smoothed over log K and log temperature: a broad peak outlasts a lucky spike.
    """
    kinds = np.array([f"{vote.name} {vote.class_weight}" for vote in votes])
    temperatures = np.array([vote.heat for vote in votes])
    smooth = _smoothing(temperatures, temperatures, _SMOOTHING_OF_TEMPERATURE, kinds[:, None] == kinds).T @ curves
    ks = np.arange(1, curves.shape[1] + 1)
    if k is None:
        choices = np.unique(np.geomspace(1, ks[-1], _MOST_KS).round().astype(int))
        smooth = smooth @ _smoothing(ks, choices, _SMOOTHING_OF_K, 1 / ks[:, None])
    else:
        choices = np.array([k])
        smooth = smooth[:, choices - 1]
    best = smooth.round(12).argmax()  # rounded so that equal scores tie, and the simplest wins
    vote, choice = divmod(int(best), len(choices))
    return vote, int(choices[choice])


def _smoothing(values: np.ndarray, centres: np.ndarray, width: float, weights: np.ndarray) -> np.ndarray:
    """For each centre a column that sums to 1: the weights, times a bell in the logarithm of the values."""
    weights = weights * np.exp(-0.5 * (np.log(values[:, None] / centres) / width) ** 2)
    return weights / weights.sum(axis=0)
