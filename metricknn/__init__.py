"""Exact k-NN for every K, metric learning, and evidence that a gain is real.

Each public name loads on first use, so that importing the package loads neither Numba, JAX nor scikit-learn.
A name is listed twice, for the loader and for type checkers; a test holds the two lists together.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

_NAMES_BY_MODULE = {
    "auditing": "Audit audit",
    "data.data": "embed",
    "data.dataset": "Dataset load_dataset",
    "estimators": "KNNClassifier KNNRegressor MetricLearner NeighborsTransformer",
    "evaluation": "Result Summary Validation compare evaluate",
    "evaluation.knn_table": "KnnTable knn_table",
    "evaluation.ranking": "Ranking",
    "evaluation.retrieval": "Retrieval evaluate_retrieval",
    "evaluation.verification": "Verification evaluate_pairs",
    "labelling": "select",
    "learning": "learn losses",
    "learning.pipeline_step": "Learner",
    "model": "Assessment Calibration Model NumberAssessment Pipeline Predictions load",
    "scoring": "Comparison Estimate Outcome",
    "search": "Engine EngineOptions Index Metric Neighbors Reducer Slab Tally Vote bregman distance nearest within",
    "search.devices": "DeviceCheck check_devices",
    "search.matching": "match",
    "search.reranking": "KReciprocal QueryExpansion",
    "studies": "Study study",
    "transforms": "PCA TRANSFORMS Projection TableEncoding TrainingRows Transform TruncatedSVD",
    "tuning": "Candidate LeaderboardRow ProbeScores Tuning tune",
}

if TYPE_CHECKING:
    from metricknn import report as report
    from metricknn.auditing import Audit as Audit, audit as audit
    from metricknn.data.data import embed as embed
    from metricknn.data.dataset import Dataset as Dataset, load_dataset as load_dataset
    from metricknn.estimators import (
        KNNClassifier as KNNClassifier,
        KNNRegressor as KNNRegressor,
        MetricLearner as MetricLearner,
        NeighborsTransformer as NeighborsTransformer,
    )
    from metricknn.evaluation import (
        Result as Result,
        Summary as Summary,
        Validation as Validation,
        compare as compare,
        evaluate as evaluate,
    )
    from metricknn.evaluation.knn_table import KnnTable as KnnTable, knn_table as knn_table
    from metricknn.evaluation.ranking import Ranking as Ranking
    from metricknn.evaluation.retrieval import Retrieval as Retrieval, evaluate_retrieval as evaluate_retrieval
    from metricknn.evaluation.verification import Verification as Verification, evaluate_pairs as evaluate_pairs
    from metricknn.labelling import select as select
    from metricknn.learning import learn as learn, losses as losses
    from metricknn.learning.pipeline_step import Learner as Learner
    from metricknn.model import (
        Assessment as Assessment,
        Calibration as Calibration,
        Model as Model,
        NumberAssessment as NumberAssessment,
        Pipeline as Pipeline,
        Predictions as Predictions,
        load as load,
    )
    from metricknn.scoring import Comparison as Comparison, Estimate as Estimate, Outcome as Outcome
    from metricknn.search import (
        Engine as Engine,
        EngineOptions as EngineOptions,
        Index as Index,
        Metric as Metric,
        Neighbors as Neighbors,
        Reducer as Reducer,
        Slab as Slab,
        Tally as Tally,
        Vote as Vote,
        bregman as bregman,
        distance as distance,
        nearest as nearest,
        within as within,
    )
    from metricknn.search.devices import DeviceCheck as DeviceCheck, check_devices as check_devices
    from metricknn.search.matching import match as match
    from metricknn.search.reranking import KReciprocal as KReciprocal, QueryExpansion as QueryExpansion
    from metricknn.studies import Study as Study, study as study
    from metricknn.transforms import (
        PCA as PCA,
        TRANSFORMS as TRANSFORMS,
        Projection as Projection,
        TableEncoding as TableEncoding,
        TrainingRows as TrainingRows,
        Transform as Transform,
        TruncatedSVD as TruncatedSVD,
    )
    from metricknn.tuning import (
        Candidate as Candidate,
        LeaderboardRow as LeaderboardRow,
        ProbeScores as ProbeScores,
        Tuning as Tuning,
        tune as tune,
    )
else:  # hidden from type checkers, which would take any misspelt name for one that this finds
    _HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
    __all__ = sorted([*_HOMES, "report"])

    def __getattr__(name: str) -> object:
        if name == "report":
            return import_module("metricknn.report")
        if name not in _HOMES:
            raise AttributeError(f"module 'metricknn' has no attribute {name!r}")
        return getattr(import_module(f"metricknn.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
