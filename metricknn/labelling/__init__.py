"""Few labels: which rows to label, and the spreading of their labels over the neighbour graph."""

from metricknn.labelling.selection import select

__all__ = ["select"]
