"""Scores by K, their statistics, `tune`, and the papers' studies."""

from metricknn.evaluation.evaluator import evaluate
from metricknn.evaluation.intervals import Comparison, Estimate
from metricknn.evaluation.result import Result
from metricknn.evaluation.summary import Summary, compare

__all__ = ["Comparison", "Estimate", "Result", "Summary", "compare", "evaluate"]
