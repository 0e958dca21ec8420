"""Scores by K and their statistics, as plain records."""

from metricknn.evaluation.evaluator import evaluate
from metricknn.evaluation.intervals import Comparison, Estimate
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.scores import Outcome
from metricknn.evaluation.summary import Summary, compare

__all__ = ["Comparison", "Estimate", "Outcome", "Result", "Summary", "Validation", "compare", "evaluate"]
