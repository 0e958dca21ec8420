"""What is shown of a `Verification`."""

from typing import Any

import numpy as np

from metricknn.evaluation.verification import OperatingPoint, Verification
from metricknn.report import Chart, Section, Table
from metricknn.report.charts import Line, LineChart
from metricknn.report.comparisons import Scale
from metricknn.scoring import Estimate

_SCORES = {"eer": "Equal error rate", "auc": "ROC AUC", "average_precision": "Average precision"}
_INTERVAL = "Value (95% interval)"
_POINTS = 300


def verdict(found: Verification) -> str:
    text = f"{found.name}: the equal error rate is {_in_words(found.eer)}."
    for far in found.fars[:1]:
        tar, threshold, _ = found.at_far(far)
        reach = f"for distances up to {threshold:.6g}" if threshold > -np.inf else "as the nearest pairs are unlike"
        text += f" At a FAR of {far:g}, the TAR is {_in_words(tar)}, {reach}."
    return text


def sections(found: Verification) -> list[Section]:
    points = {far: found.at_far(far) for far in sorted(found.fars)}
    rows = [{"Score": title, _INTERVAL: Scale().interval(getattr(found, key))} for key, title in _SCORES.items()]
    rows += [
        {"Score": f"TAR at FAR {far:g}", _INTERVAL: Scale().interval(tar), "Threshold": f"{threshold:.6g}"}
        for far, (tar, threshold, _) in points.items()
    ]
    note = "Of {:,} alike and {:,} unlike pairs. TAR and FAR are the shares of each within the threshold."
    table = Table("Verification, %", rows, note.format(*found.roc.sizes))
    return [Section("Verification", (), [table], lambda: _charts(found))]


def record(found: Verification) -> dict[str, Any]:
    return {
        "verdict": found.verdict,
        "name": found.name,
        "pairs": dict(zip(("alike", "unlike"), found.roc.sizes, strict=True)),
        **{key: getattr(found, key)._asdict() for key in _SCORES},
        "at_far": [_entry(far, found.at_far(far)) for far in found.fars],
        "curve": {name: values.tolist() for name, values in _thinned(found).items()},
    }


def _entry(asked: float, point: OperatingPoint) -> dict[str, Any]:
    """JSON has no infinity, so the threshold that accepts no pair is null."""
    threshold = point.threshold if point.threshold > -np.inf else None
    return {"asked": asked, "tar": point.tar._asdict(), "threshold": threshold, "far": point.far}


def _in_words(estimate: Estimate) -> str:
    return "{}% (95% interval {} to {})".format(*map(Scale().figure, estimate))


def _thinned(found: Verification) -> dict[str, np.ndarray]:
    """Points of the curve that are evenly spread in TAR, and in the logarithm of FAR."""
    curve = found.curve
    progress = curve["tar"] + np.log1p(found.roc.unlike) / np.log1p(found.roc.sizes[1])
    places = np.unique(progress.searchsorted(np.linspace(0, 2, _POINTS)[1:]).clip(max=len(progress) - 2))
    return {name: values[places] for name, values in curve.items()}


def _charts(found: Verification) -> list[Chart]:
    _, far, tar, precision = _thinned(found).values()
    roc = Line(found.name, far[far > 0], 100 * tar[far > 0])
    return [
        LineChart("ROC curve", "false-accept rate (FAR)", "true-accept rate (TAR), %", [roc], log_x=True),
        LineChart(
            "Precision against recall", "recall, %", "precision, %", [Line(found.name, 100 * tar, 100 * precision)]
        ),
    ]
