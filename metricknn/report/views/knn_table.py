"""What is shown of a `KnnTable`."""

from typing import Any

from metricknn.evaluation.knn_table import KnnTable
from metricknn.report import Section, Table
from metricknn.report.comparisons import PERCENT


def verdict(table: KnnTable) -> str:
    figure = PERCENT.figure
    cells = (f"K={k}: {figure(table.top1[k].value)} and {figure(table.top5[k].value)}" for k in table.top1)
    return f"Top-1 and top-5 accuracy, %, at {'; '.join(cells)}."


def sections(table: KnnTable) -> list[Section]:
    interval = PERCENT.interval
    rows = [{"K": str(k), "Top-1": interval(table.top1[k]), "Top-5": interval(table.top5[k])} for k in table.top1]
    return [Section("Weighted k-NN", [Table("Accuracy, % (95% interval)", rows)])]


def record(table: KnnTable) -> dict[str, Any]:
    return {"table": [{"k": k, "top1": table.top1[k], "top5": table.top5[k]} for k in table.top1]}
