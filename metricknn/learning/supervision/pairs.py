"""Where `evaluate_pairs` still finds these."""

from metricknn.learning.supervision.constraints import chains_of, check_similar

__all__ = ["chains_of", "check_similar"]
