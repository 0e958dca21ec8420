"""The votes that `tune` tries for each candidate, and the choice of one and of K."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metricknn.data.rows import Selected
from metricknn.model import Pipeline
from metricknn.search import Index, Vote
from metricknn.tuning.candidates import Candidate

_TEMPERATURES = (2.0, 1.4, 1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12)
_RIDGE_TEMPERATURES = (0.2, 0.05)
_SMOOTHING_OF_K = 0.5
_SMOOTHING_OF_TEMPERATURE = 0.35
_MOST_KS = 60


def open_votes(ties: str, class_weights: Sequence[str | None]) -> tuple[Vote, ...]:
    """The votes for a pipeline that names none, the simplest first. Temperatures are shares of `neighbor_spread`."""
    kinds = [Vote("uniform"), Vote("distance"), *(Vote("softmax", share) for share in _TEMPERATURES)]
    return tuple(replace(vote, ties=ties, class_weight=weight) for weight in class_weights for vote in kinds)


def with_ridge(candidate: Candidate, votes: Sequence[Vote], k_max: int) -> list[Candidate]:
    """The candidate under the ridge vote, once for each class weight of the open ``votes``."""
    ridges = dict.fromkeys(replace(vote, name="ridge", temperature=None) for vote in votes)
    pipelines = (with_usual_k(replace(candidate.pipeline, vote=vote), k_max) for vote in ridges)
    return [Candidate(pipeline, _RIDGE_TEMPERATURES) for pipeline in pipelines]


def with_usual_k(pipeline: Pipeline, k_max: int) -> Pipeline:
    """The pipeline with a K, if it has a vote whose K needs no tuning."""
    usual = pipeline.vote and pipeline.vote.weighting.usual_k
    return replace(pipeline, k=min(usual, k_max)) if usual and pipeline.k is None else pipeline


def at_spread(vote: Vote, spread: float) -> Vote:
    """One of the `open_votes` with its temperature in the metric's units, to two digits."""
    return replace(vote, temperature=float(f"{vote.heat * spread:.2g}")) if vote.name == "softmax" else vote


def neighbor_spread(index: Index) -> float:
    """How much farther the tenth neighbour typically is than the first: a temperature's unit under any metric."""
    count = index.references.shape[0]
    sample = Selected(index.references, np.arange(0, count, -(-count // 200)))
    distances = index.nearest(sample, k=min(11, count)).distances
    gaps = distances[:, -1] - distances[:, min(1, count - 1)]  # the first is the row itself
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def peak(curves: np.ndarray, votes: Sequence[Vote], k: int | None) -> tuple[int, int]:
    """The place of the best vote, and the best K unless ``k`` is given, from scores shaped (votes, K).

    They are smoothed over log K and log temperature: a broad peak outlasts a lucky spike.
    """
    kinds = np.array([f"{vote.name} {vote.class_weight}" for vote in votes])
    temperatures = np.array([vote.heat for vote in votes])
    weights = _closeness(temperatures, temperatures, _SMOOTHING_OF_TEMPERATURE) * (kinds[:, None] == kinds)
    smooth = (weights / weights.sum(axis=0)).T @ curves
    ks = np.arange(1, curves.shape[1] + 1)
    if k is None:
        choices = np.unique(np.geomspace(1, ks[-1], _MOST_KS).round().astype(int))
        weights = _closeness(ks, choices, _SMOOTHING_OF_K) / ks[:, None]
        smooth = smooth @ (weights / weights.sum(axis=0))
    else:
        choices = np.array([k])
        smooth = smooth[:, choices - 1]
    best = smooth.round(12).argmax()  # rounded so that equal scores tie, and the simplest wins
    vote, choice = divmod(int(best), len(choices))
    return vote, int(choices[choice])


def _closeness(values: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * (np.log(values[:, None] / centres) / width) ** 2)
