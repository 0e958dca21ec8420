"""The pipeline, the model that fitting it gives, and the model's file."""

from metricknn.model.calibration import Assessment, Calibration
from metricknn.model.model import Model, load
from metricknn.model.pipeline import Pipeline
from metricknn.model.predictions import Predictions

__all__ = ["Assessment", "Calibration", "Model", "Pipeline", "Predictions", "load"]
