"""The pipeline, the model that fitting it gives, and the model's file."""

from metricknn.model.calibration import Assessment, Calibration
from metricknn.model.model import Model, Predictions, load
from metricknn.model.pipeline import Pipeline

__all__ = ["Assessment", "Calibration", "Model", "Pipeline", "Predictions", "load"]
