"""The pipeline, the model that fitting it gives, its confidence, its file and its export."""

from metricknn.model.calibration import Assessment, Calibration, NumberAssessment
from metricknn.model.model import Model, Predictions
from metricknn.model.pipeline import Pipeline
from metricknn.model.storage import load

__all__ = ["Assessment", "Calibration", "Model", "NumberAssessment", "Pipeline", "Predictions", "load"]
