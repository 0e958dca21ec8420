"""Where `tune` and the command line still find this."""

from metricknn.learning.validation import score_for

__all__ = ["score_for"]
