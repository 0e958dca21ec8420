"""What is shown of an `UnlabelledAudit`."""

from typing import Any

import numpy as np

from metricknn.auditing.record import UnlabelledAudit
from metricknn.data.names import listing, plain_number
from metricknn.report import Section
from metricknn.report.charts import LineChart
from metricknn.report.text import RowCell, counted, row_name
from metricknn.report.views.audit import FOLDED, by_rank, first_rows, id_list


def verdict(audit: UnlabelledAudit) -> str:
    rows = len(audit.training)
    if audit.neighbors.distances.min() < 0:
        return f"There are no labels to check, and copies and outliers cannot be found under {audit.metric.label}."
    copies = f"{sum(map(len, audit.clusters)):,} rows in {counted(len(audit.clusters), 'cluster')}"
    if audit.copies_are_chance:
        copies += ", which chance explains in a table of so few values"
    return (
        f"There are no labels to check. Copies: {copies}. Outliers: {len(audit.outliers):,}. "
        f"Rows to keep: {len(audit.keep):,} of {rows:,}."
    )


def sections(audit: UnlabelledAudit) -> list[Section]:
    data = audit.training
    clusters = [
        {
            "First row": RowCell.of(data, first),
            "Copies": f"{len(others):,}",
            "They are": listing(row_name(data.ids, row) for row in others),
        }
        for first, *others in audit.clusters[:FOLDED]
    ]
    outliers = [
        {
            "Row": RowCell.of(data, row),
            "Isolation": plain_number(audit.isolation[row]),
            "Nearest row": RowCell.of(data, audit.neighbors.indices[row, 0]),
        }
        for row in audit.outliers[:FOLDED]
    ]
    rank = audit.neighbors.distances.shape[1]
    note = (
        f"Isolation: the distance to neighbour {rank}. Outliers are among the rows to keep, as they may only be rare."
    )
    line = by_rank(audit.metric.label, np.sort(audit.isolation)[::-1])
    chart = LineChart("Isolation of each row", "rows, the most isolated first", "distance", [line], log_x=True)
    return [
        Section("Copies", (), [first_rows("Clusters of copies", clusters, len(audit.clusters))]),
        Section("Outliers", (), [first_rows("Outliers", outliers, len(audit.outliers), note)], lambda: [chart]),
    ]


def record(audit: UnlabelledAudit) -> dict[str, Any]:
    return {
        "verdict": audit.verdict,
        "ids": id_list(audit.training.ids),
        "clusters": [rows.tolist() for rows in audit.clusters],
        "outliers": audit.outliers.tolist(),
        "isolation": audit.isolation.tolist(),
        "keep": audit.keep.tolist(),
    }
