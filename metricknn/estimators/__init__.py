"""scikit-learn estimators over `Model` and `learn`. docs/sklearn.md says where they differ from scikit-learn's own."""

from metricknn.estimators.learner import MetricLearner
from metricknn.estimators.predictors import KNNClassifier, KNNRegressor
from metricknn.estimators.transformer import NeighborsTransformer

__all__ = ["KNNClassifier", "KNNRegressor", "MetricLearner", "NeighborsTransformer"]
