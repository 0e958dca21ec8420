"""What is shown of a `KnnTable`."""

from typing import Any

from metricknn.evaluation.knn_table import KnnTable
from metricknn.report import Section, Table
from metricknn.report.comparisons import Scale


def verdict(table: KnnTable) -> str:
    figure = Scale().figure
    cells = (f"K={k}: {figure(table.top1[k].value)} and {figure(table.top5[k].value)}" for k in table.top1)
    return f"Top-1 and top-5 accuracy, %, at {'; '.join(cells)}."


def sections(table: KnnTable) -> list[Section]:
    interval = Scale().interval
    rows = [{"K": str(k), "Top-1": interval(table.top1[k]), "Top-5": interval(table.top5[k])} for k in table.top1]
    return [Section("Weighted k-NN", (), [Table("Accuracy, % (95% interval)", rows)])]


def record(table: KnnTable) -> dict[str, Any]:
    rows = [{"k": k, "top1": table.top1[k]._asdict(), "top5": table.top5[k]._asdict()} for k in table.top1]
    return {"verdict": table.verdict, "table": rows}
