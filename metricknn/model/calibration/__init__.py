"""What a model has measured on rows with known targets, and how sure that lets it be. Each task has its own kind."""

from metricknn.model.calibration.base import Assessment, Calibration, rows_needed
from metricknn.model.calibration.classes import ClassCalibration
from metricknn.model.calibration.label_sets import LabelCalibration
from metricknn.model.calibration.numbers import NumberAssessment, NumberCalibration

__all__ = ["CALIBRATIONS", "Assessment", "Calibration", "ClassCalibration", "NumberAssessment", "rows_needed"]

CALIBRATIONS: dict[str, type[Calibration]] = {
    "classification": ClassCalibration,
    "regression": NumberCalibration,
    "multilabel": LabelCalibration,
}
