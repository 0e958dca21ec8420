"""What is shown of an `UnlabelledAudit`."""

from typing import Any

import numpy as np

from metricknn.auditing.record import UnlabelledAudit
from metricknn.data.names import listing, plain_number
from metricknn.report import Section
from metricknn.report.records import fields
from metricknn.report.text import RowCell, counted, row_name
from metricknn.report.views.audit import as_texts, by_rank, first_rows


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
    clusters = (
        {
            "First row": RowCell.of(data, first),
            "Copies": f"{len(others):,}",
            "They are": listing(row_name(data.ids, row) for row in others),
        }
        for first, *others in audit.clusters
    )
    outliers = (
        {
            "Row": RowCell.of(data, row),
            "Isolation": plain_number(audit.isolation[row]),
            "Nearest row": RowCell.of(data, audit.neighbors.indices[row, 0]),
        }
        for row in audit.outliers
    )
    rank = audit.neighbors.distances.shape[1]
    note = (
        f"Isolation: the distance to neighbour {rank}. Outliers are among the rows to keep, as they may only be rare."
    )
    curves = {audit.metric.label: np.sort(audit.isolation)[::-1]}
    chart = by_rank("Isolation of each row", "the most isolated", "distance", curves)
    return [
        Section("Copies", [first_rows("Clusters of copies", clusters, len(audit.clusters))]),
        Section("Outliers", [first_rows("Outliers", outliers, len(audit.outliers), note)], lambda: [chart]),
    ]


def record(audit: UnlabelledAudit) -> dict[str, Any]:
    return {"ids": as_texts(audit.training.ids), **fields(audit, "clusters", "outliers", "isolation", "keep")}
