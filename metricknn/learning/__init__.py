"""Metric learning. Importing this package does not import JAX; training on a loss, or touching `losses`, does.

`fitting.learn` looks its method up in `methods`, and finds a `start` where distances are near 1. The `supervision` is a
teacher and a judge. In a `run` the judge holds rows out, and the others, as a `training_set`, go to a loss, through
`training`, or to a solver in `itml`, `mmc` or `scatter`. Every choice on the way is made by a `validation`.
"""

from importlib import import_module
from types import ModuleType

from metricknn.learning.fitting import learn
from metricknn.learning.methods import METHODS

__all__ = ["METHODS", "learn"]


def __getattr__(name: str) -> ModuleType:
    if name != "losses":
        raise AttributeError(f"module 'metricknn.learning' has no attribute {name!r}")
    return import_module("metricknn.learning.losses")
