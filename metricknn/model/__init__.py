"""The fitted model and its file."""

from metricknn.model.model import Model, load

__all__ = ["Model", "load"]
