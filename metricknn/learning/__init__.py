"""Metric learning. Importing this package does not import JAX; training on a loss, or touching `losses`, does.

`pipeline.learn` checks a call (`plan`), holds rows out, and puts the rest in a `frame` where distances are near 1.
A learner then turns that `task` into a matrix: a loss through `training`, or a solver in `itml`, `mmc` or `scatter`.
Every choice on the way is made by the `judge`, on training rows.
"""

from importlib import import_module
from types import ModuleType

from metricknn.learning.methods import METHODS
from metricknn.learning.pipeline import learn

__all__ = ["METHODS", "learn"]


def __getattr__(name: str) -> ModuleType:
    if name != "losses":
        raise AttributeError(f"module 'metricknn.learning' has no attribute {name!r}")
    return import_module("metricknn.learning.losses")
