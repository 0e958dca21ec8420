"""Exact k-NN for every K, metric learning, and evidence that a gain is real.

Each public name loads on first use, so that importing the package loads neither Numba, JAX nor scikit-learn.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Engine": "search",
    "Index": "search",
    "Metric": "search",
    "KNNClassifier": "estimators",
    "MetricLearner": "estimators",
    "Model": "model",
    "Neighbors": "search",
    "PCA": "transforms",
    "Pipeline": "model",
    "Projection": "transforms",
    "TRANSFORMS": "transforms",
    "TrainingRows": "transforms",
    "Transform": "transforms",
    "Vote": "search",
    "Summary": "evaluation",
    "bregman": "search",
    "compare": "evaluation",
    "distance": "search",
    "evaluate": "evaluation",
    "learn": "learning",
    "load": "model",
    "load_dataset": "data.dataset",
    "losses": "learning",
    "nearest": "search",
    "study": "studies",
    "tune": "tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'metricknn' has no attribute {name!r}")
    return getattr(import_module(f"metricknn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
