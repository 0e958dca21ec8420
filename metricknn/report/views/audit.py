"""What is shown of an `Audit`, and its CSV."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from metricknn.auditing.record import SUSPECT, Audit
from metricknn.data.csv_output import write_csv
from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.labels import as_text
from metricknn.data.names import listing, plain_number
from metricknn.report import Section
from metricknn.report.charts import Chart, Line, LineChart, commonest
from metricknn.report.comparisons import PERCENT
from metricknn.report.records import fields
from metricknn.report.table import FEW_ROWS, Row, Table
from metricknn.report.text import RowCell, counted, percent, row_name

_SHOWN = 10
_FOLDED = 200
_EVIDENCE = 5
_LEAST_AGREEMENT = 0.7


def verdict(audit: Audit) -> str:
    suspects = len(audit.suspects)
    rows = len(audit.suspicion)
    text = f"Likely wrong: {suspects:,} of {rows:,} labels ({suspects / rows:.1%}). {_caution(audit)}"
    if audit.neighbors.distances.min() < 0:
        return f"{text}Copies and leaks cannot be found under {audit.metric.label}."
    text += f"Copies: {counted(len(audit.duplicates), 'pair')}"
    if len(audit.duplicates):
        text += f", {audit.clashing.sum():,} with clashing labels"
    if audit.copies_are_chance:
        text += ", which chance explains in a table of so few values"
    if audit.accuracy is None:
        return f"{text}. There are no test rows to check for leaks."
    leaking = len(np.unique(audit.leaks[:, 0]))
    text += f". Leaks: {leaking:,} of {counted(len(audit.scored), 'test row')}"
    if leaking and (clean := audit.accuracy_without_leaks):
        text += f"; accuracy is {percent(audit.accuracy.value)}% with them and {percent(clean.value)}% without"
    return f"{text}."


def sections(audit: Audit) -> list[Section]:
    shown = [_wrong_labels(audit), _copies(audit)]
    if audit.outcome:
        shown.append(_leaks(audit))
    if audit.has_values:
        shown.append(_values(audit))
    return shown


def record(audit: Audit) -> dict[str, Any]:
    return {
        "ids": as_texts(audit.training.ids),
        "query_ids": as_texts(audit.query_ids),
        "suggested": as_texts(audit.suggested),
        "values": audit.values if audit.has_values else None,
        **fields(audit, "suspects", "suspicion", "duplicates", "duplicate_distances", "leaks", "leak_distances"),
        **fields(audit, "coincidences", "k", "accuracy", "accuracy_without_leaks"),
    }


def write_rows(audit: Audit, path: FilePath) -> None:
    """Write a CSV line for each row, the most suspect first."""
    data = audit.training
    names = data.row_names
    labels = data.task.values
    suggested = audit.suggested
    copies = _gathered((row, names[other]) for row, other in np.r_[audit.duplicates, audit.duplicates[:, ::-1]])
    test_copies = _gathered((row, row_name(audit.query_ids, query)) for query, row in audit.leaks)

    def line(row: int) -> dict[str, Any]:
        cells = {
            "row": names[row],
            "label": labels[row],
            "suggested": suggested[row],
            "suspicion": audit.suspicion[row],
            "suspect": int(audit.suspicion[row] >= SUSPECT),
            "copies": " ".join(copies.get(row, ())),
            "test_copies": " ".join(test_copies.get(row, ())),
        }
        if data.texts is not None:
            cells["text"] = data.texts[row]
        if audit.has_values:
            cells["value"] = audit.values[row]
        for rank, other in enumerate(audit.neighbors.indices[row, :_EVIDENCE], 1):
            cells[f"neighbor_{rank}"] = names[other]
            cells[f"neighbor_{rank}_label"] = labels[other]
            cells[f"neighbor_{rank}_distance"] = audit.neighbors.distances[row, rank - 1]
        return cells

    write_csv(path, line(0), (line(row).values() for row in audit.ranking))


def _caution(audit: Audit) -> str:
    """A sentence on the suspects in classes that neighbours often fail to tell, as they do a rare one; or nothing."""
    labels = audit.labels
    agreeing = np.bincount(labels.codes, audit.suggested_codes == labels.codes, len(labels.sizes))
    is_hard = (agreeing < _LEAST_AGREEMENT * labels.sizes) & (labels.sizes > 1)
    codes = labels.codes[audit.suspects]
    hard = codes[is_hard[codes]]
    if not len(hard):
        return ""
    return (
        f"But {len(hard):,} of those may only be hard rows, since the neighbours agree with under "
        f"{_LEAST_AGREEMENT:.0%} of their class ({listing(map(as_text, labels.classes[np.unique(hard)]))}). "
    )


def _wrong_labels(audit: Audit) -> Section:
    data = audit.training
    suggested = audit.suggested
    agreement = np.mean(audit.suggested_codes == audit.labels.codes)
    sentences = [f"The neighbours agree with {agreement:.1%} of the labels."]
    if agreement < _LEAST_AGREEMENT:
        sentences.append("That is few, so many suspects may only be hard rows; try another `norm` or `metric`.")

    def line(row: int) -> Row:
        nearest = audit.neighbors.indices[row, :_EVIDENCE]
        by_label = _gathered((_label(data, other), row_name(data.ids, other)) for other in nearest)
        return _labelled(data, row) | {
            "Likelier": as_text(suggested[row]),
            "Suspicion": f"{audit.suspicion[row]:.3f}",
            "Nearest rows, by label": "; ".join(f"{label}: {', '.join(names)}" for label, names in by_label.items()),
        }

    def make_charts() -> list[Chart]:
        suspicion = audit.suspicion[audit.ranking]
        curves = {"suspicion": suspicion, "likely wrong": np.full_like(suspicion, SUSPECT)}
        changes = Counter((_label(data, row), f"looks like {as_text(suggested[row])}") for row in audit.suspects)
        ranked = by_rank("Suspicion of each label", "the most suspect", "", curves)
        return [ranked, *commonest("Commonest suspected mistakes", changes)]

    note = f"Suspicion ranks the rows, and is no probability. From {SUSPECT} up, a label is called likely wrong."
    table = first_rows("Likely wrong labels", map(line, audit.suspects), len(audit.suspects), note, _SHOWN)
    return Section("Wrong labels", [table], make_charts, sentences)


def _copies(audit: Audit) -> Section:
    rows = _pairs(audit, audit.training, audit.duplicates[:, ::-1], audit.duplicate_distances, "Row")
    note = "Pairs with clashing labels come first. A distance of 0 is an exact copy."
    curves = {audit.metric.label: np.sort(audit.neighbors.distances[:, 0])}
    chart = by_rank("Distance from each row to its nearest other", "the nearest", "distance", curves)
    return Section("Copies", [first_rows("Copies among the rows", rows, len(audit.duplicates), note)], lambda: [chart])


def _leaks(audit: Audit) -> Section:
    nearest = np.sort(np.unique(audit.leaks[:, 0], return_index=True)[1])
    rows = _pairs(audit, audit.scored, audit.leaks[nearest], audit.leak_distances[nearest], "Test row")
    scores = [
        {"Test rows": name, "Accuracy (95% interval)": PERCENT.interval(found)}
        for name, found in {"All": audit.accuracy, "Without leaks": audit.accuracy_without_leaks}.items()
        if found
    ]
    tables = [
        first_rows("Test rows that copy a training row", rows, len(nearest)),
        Table(f"Accuracy at K={min(audit.k, len(audit.suspicion))}, %", scores, detail=True),
    ]
    chance = f"Test rows that equal a training row by chance: {audit.coincidences:,}. They are no leaks; keep them."
    return Section("Leaks", tables, sentences=[chance] if audit.coincidences else [])


def _pairs(audit: Audit, data: Data, pairs: np.ndarray, distances: np.ndarray, column: str) -> Iterable[Row]:
    """Each pair of a row of ``data``, under the heading ``column``, and a training row that it copies."""
    for (row, original), distance in zip(pairs, distances, strict=True):
        copied = _labelled(audit.training, original, "Copy of", "Its label")
        yield _labelled(data, row, column) | copied | {"Distance": plain_number(distance)}


def _values(audit: Audit) -> Section:
    points = 100 * audit.values
    order = audit.values.argsort(kind="stable")
    note = f"Value: what the row adds to the right class's share of the vote at K={audit.k}, in points."
    least, most = (
        [_labelled(audit.training, row) | {"Value": f"{points[row]:+.4f}"} for row in rows[:_SHOWN]]
        for rows in (order, order[::-1])
    )
    tables = [
        Table("Least valuable rows", least, note, detail=True, first=FEW_ROWS),
        Table("Most valuable rows", most, note, detail=True),
    ]
    chart = by_rank("Value of each row", "the most harmful", "points", {"k-NN Shapley value": points[order]})
    sentence = f"Rows that do more harm than good: {np.count_nonzero(points < 0):,}."
    return Section("Each row's value", tables, lambda: [chart], [sentence])


def first_rows(title: str, rows: Iterable[Row], total: int, note: str = "", first: int = FEW_ROWS) -> Table:
    """A table of the first of a ``total`` of rows, with the next ones folded away."""
    if total > _FOLDED:
        note += f" Only {_FOLDED} of {total:,} are listed; the JSON has all."
    return Table(title, list(islice(rows, _FOLDED)), note.strip(), detail=True, first=first)


def by_rank(title: str, leading: str, y_label: str, curves: dict[str, np.ndarray]) -> Chart:
    """Sorted values of the rows, thinned for a logarithmic axis. ``leading`` says which rows come first."""
    lines = []
    for name, values in curves.items():
        ranks = np.unique(np.geomspace(1, len(values), 400).round().astype(int))
        lines.append(Line(name, ranks, values[ranks - 1]))
    return LineChart(title, f"rows, {leading} first", y_label, lines, log_x=True)


def as_texts(values: np.ndarray | None) -> list[str] | None:
    """Identifiers or labels for JSON."""
    return None if values is None else list(map(as_text, values))


def _gathered(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, list[str]]:
    """The second of each pair as text, gathered under the first."""
    lists = defaultdict(list)
    for key, name in pairs:
        lists[key].append(as_text(name))
    return lists


def _labelled(data: Data, row: int, column: str = "Row", label_column: str = "Label") -> Row:
    return {column: RowCell.of(data, row), label_column: _label(data, row)}


def _label(data: Data, row: int) -> str:
    classes = data.task.require_classes("an audit")
    return as_text(classes.classes[classes.codes[row]])
