"""The pipeline, the model that fitting it gives, and the model's file."""

from metricknn.model.model import Model, Predictions, load
from metricknn.model.pipeline import Pipeline

__all__ = ["Model", "Pipeline", "Predictions", "load"]
