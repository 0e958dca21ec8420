"""What is shown of a `Verification`."""

from typing import Any

import numpy as np

from metricknn.evaluation.verification import Verification
from metricknn.report import Section, Table
from metricknn.report.charts import Chart, Line, LineChart
from metricknn.report.comparisons import PERCENT
from metricknn.report.records import fields

_SCORES = {"eer": "Equal error rate", "auc": "ROC AUC", "average_precision": "Average precision"}
_INTERVAL = "Value (95% interval)"
_POINTS = 300


def verdict(found: Verification) -> str:
    text = f"{found.name}: the equal error rate is {PERCENT.in_words(found.eer)}."
    for far in found.fars[:1]:
        tar, threshold, _ = found.at_far(far)
        reach = f"for distances up to {threshold:.6g}" if threshold > -np.inf else "as the nearest pairs are unlike"
        text += f" At a FAR of {far:g}, the TAR is {PERCENT.in_words(tar)}, {reach}."
    return text


def sections(found: Verification) -> list[Section]:
    rows = [{"Score": title, _INTERVAL: PERCENT.interval(getattr(found, key))} for key, title in _SCORES.items()]
    for far in sorted(set(found.fars)):
        tar, threshold, _ = found.at_far(far)
        rows.append({"Score": f"TAR at FAR {far:g}", _INTERVAL: PERCENT.interval(tar), "Threshold": f"{threshold:.6g}"})
    note = "Of {:,} alike and {:,} unlike pairs. TAR and FAR are the shares of each within the threshold."
    table = Table("Verification, %", rows, note.format(*found.roc.sizes))
    return [Section("Verification", [table], lambda: _charts(found))]


def record(found: Verification) -> dict[str, Any]:
    points = []
    for far in found.fars:
        point = {"asked": far, **found.at_far(far)._asdict()}
        if point["threshold"] == -np.inf:  # it accepts no pair, and JSON has no infinity
            point["threshold"] = None
        points.append(point)
    alike, unlike = found.roc.sizes
    pairs = {"alike": alike, "unlike": unlike}
    return fields(found, "name", *_SCORES) | {"pairs": pairs, "at_far": points, "curve": _thinned(found)}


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
