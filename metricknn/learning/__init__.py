"""Metric learning. Importing this package does not import JAX; training on a loss, or touching `losses`, does.

`fitting.learn` looks its method up in `methods`, and finds a `start` where distances are near 1. A `run` lets
the `supervision` hold rows out. The others, as a `training_set`, go to a loss, through `training`, or to a solver in
`itml`, `mmc` or `scatter`. Every choice on the way is made by `validation`, on training rows.
"""

from importlib import import_module
from types import ModuleType

from metricknn.learning.fitting import learn
from metricknn.learning.methods import METHODS, LearnOptions

__all__ = ["METHODS", "LearnOptions", "learn"]


def __getattr__(name: str) -> ModuleType:
    if name != "losses":
        raise AttributeError(f"module 'metricknn.learning' has no attribute {name!r}")
    return import_module("metricknn.learning.losses")
