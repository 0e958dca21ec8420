"""Scores by K and their statistics, as plain records."""

from metricknn.evaluation.evaluator import evaluate
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.summary import Summary, compare

__all__ = ["Result", "Summary", "Validation", "compare", "evaluate"]
