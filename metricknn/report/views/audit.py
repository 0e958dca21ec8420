"""What is shown of an `Audit`, and its CSV."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from metricknn.auditing import Audit
from metricknn.auditing.record import SUSPECT
from metricknn.data.csv_output import write_csv
from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.labels import as_text
from metricknn.data.names import plain_number
from metricknn.evaluation.chance import count_repeated, equal_by_chance
from metricknn.report import Chart, Section, Table
from metricknn.report.charts import Bars, Line, LineChart
from metricknn.report.comparisons import Scale
from metricknn.report.table import FEW_ROWS
from metricknn.report.text import RowCell, counted, neighbors_text, percent, row_name

_SHOWN = 10
FOLDED = 200
_EVIDENCE = 5
_LEAST_AGREEMENT = 0.7


def verdict(audit: Audit) -> str:
    suspects = len(audit.suspects)
    rows = len(audit.suspicion)
    text = f"Likely wrong: {suspects:,} of {rows:,} labels ({suspects / rows:.1%}). "
    if audit.neighbors.distances.min() < 0:
        return f"{text}Copies and leaks cannot be found under {audit.metric.label}."
    text += f"Copies: {counted(len(audit.duplicates), 'pair')}"
    if len(audit.duplicates):
        text += f", {audit.clashing.sum():,} with clashing labels"
    if equal_by_chance(audit.training, count_repeated(audit.training), rows):
        text += ", which chance explains in a table of so few values"
    if audit.outcome is None or audit.accuracy is None:
        return f"{text}. There are no test rows to check for leaks."
    leaking = len(np.unique(audit.leaks[:, 0]))
    text += f". Leaks: {leaking:,} of {counted(len(audit.outcome.truth), 'test row')}"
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
    scores = {"accuracy": audit.accuracy, "accuracy_without_leaks": audit.accuracy_without_leaks}
    return {
        "verdict": audit.verdict,
        "k": audit.k,
        "ids": id_list(audit.training.ids),
        "query_ids": id_list(audit.query_ids),
        "suspects": audit.suspects.tolist(),
        "suspicion": audit.suspicion.tolist(),
        "suggested": list(map(as_text, audit.suggested.tolist())),
        "duplicates": audit.duplicates.tolist(),
        "duplicate_distances": audit.duplicate_distances.tolist(),
        "leaks": audit.leaks.tolist(),
        "leak_distances": audit.leak_distances.tolist(),
        "coincidences": audit.coincidences,
        "values": audit.values.tolist() if audit.has_values else None,
        **{name: found and found._asdict() for name, found in scores.items()},
    }


def write_rows(audit: Audit, path: FilePath) -> None:
    """Write a CSV line for each row, the most suspect first."""
    header = ["row", "label", "suggested", "suspicion", "suspect", "copies", "test_copies"]
    if audit.training.texts is not None:
        header.append("text")
    if audit.has_values:
        header.append("value")
    for rank in range(1, len(_evidence(audit, 0)) + 1):
        header += [f"neighbor_{rank}", f"neighbor_{rank}_label", f"neighbor_{rank}_distance"]
    write_csv(path, header, _csv_rows(audit))


def _csv_rows(audit: Audit) -> Iterator[list[Any]]:
    copies = _partners(np.r_[audit.duplicates, audit.duplicates[:, ::-1]], audit.training.ids)
    test_copies = _partners(audit.leaks[:, ::-1], audit.query_ids)
    for row in audit.ranking.tolist():
        suspicion = audit.suspicion[row].item()
        cells = [
            row_name(audit.training.ids, row),
            _label(audit, row),
            _suggestion(audit, row),
            suspicion,
            int(suspicion >= SUSPECT),
        ]
        cells += [" ".join(found.get(row, ())) for found in (copies, test_copies)]
        if audit.training.texts is not None:
            cells.append(audit.training.texts[row])
        if audit.has_values:
            cells.append(audit.values[row].item())
        for other, distance in zip(_evidence(audit, row), audit.neighbors.distances[row].tolist(), strict=False):
            cells += [row_name(audit.training.ids, other), _label(audit, other), distance]
        yield cells


def _wrong_labels(audit: Audit) -> Section:
    agreement = np.mean(audit.suggested_codes == audit.labels.codes)
    sentences = [f"The neighbours agree with {agreement:.1%} of the labels."]
    if agreement < _LEAST_AGREEMENT:
        sentences.append("That is few, so many suspects may only be hard rows; try another `norm` or `metric`.")
    rows = [
        {
            "Row": RowCell.of(audit.training, row),
            "Label": _label(audit, row),
            "Likelier": _suggestion(audit, row),
            "Suspicion": f"{audit.suspicion[row]:.3f}",
            "Nearest rows, by label": neighbors_text(
                (row_name(audit.training.ids, at), _label(audit, at)) for at in _evidence(audit, row)
            ),
        }
        for row in audit.suspects[:FOLDED]
    ]
    note = f"Suspicion ranks the rows, and is no probability. From {SUSPECT} up, a label is called likely wrong."
    table = first_rows("Likely wrong labels", rows, len(audit.suspects), note, _SHOWN)
    return Section("Wrong labels", sentences, [table], lambda: _label_charts(audit))


def _label_charts(audit: Audit) -> list[Chart]:
    line = by_rank("suspicion", audit.suspicion[audit.ranking])
    limit = Line("likely wrong", line.x, np.full(len(line.x), SUSPECT))
    charts: list[Chart] = [
        LineChart("Suspicion of each label", "rows, the most suspect first", "", [line, limit], log_x=True)
    ]
    changes = Counter((_label(audit, row), f"looks like {_suggestion(audit, row)}") for row in audit.suspects)
    if changes:
        names, counts = zip(*changes.most_common(_SHOWN), strict=True)
        charts.append(Bars("Commonest suspected mistakes", "rows", names, counts))
    return charts


def _pairs(audit: Audit, data: Data, pairs: np.ndarray, distances: np.ndarray, column: str) -> list[dict[str, str]]:
    """The first pairs of a row of ``data``, under the heading ``column``, and a training row that it copies."""
    labels = data.task.values
    return [
        {
            column: RowCell.of(data, row),
            "Label": as_text(labels[row]),
            "Copy of": RowCell.of(audit.training, original),
            "Its label": _label(audit, original),
            "Distance": plain_number(distance),
        }
        for (row, original), distance in zip(pairs[:FOLDED], distances, strict=False)
    ]


def _copies(audit: Audit) -> Section:
    rows = _pairs(audit, audit.training, audit.duplicates[:, ::-1], audit.duplicate_distances, "Row")
    line = by_rank(audit.metric.label, np.sort(audit.neighbors.distances[:, 0]))
    chart = LineChart(
        "Distance from each row to its nearest other", "rows, the nearest first", "distance", [line], log_x=True
    )
    note = "Pairs with clashing labels come first. A distance of 0 is an exact copy."
    return Section(
        "Copies", (), [first_rows("Copies among the rows", rows, len(audit.duplicates), note)], lambda: [chart]
    )


def _leaks(audit: Audit) -> Section:
    nearest = np.sort(np.unique(audit.leaks[:, 0], return_index=True)[1])
    rows = _pairs(audit, audit.scored, audit.leaks[nearest], audit.leak_distances[nearest], "Test row")
    scores = {"All": audit.accuracy, "Without leaks": audit.accuracy_without_leaks}
    cells = [
        {"Test rows": name, "Accuracy (95% interval)": Scale().interval(found)}
        for name, found in scores.items()
        if found
    ]
    accuracy = Table(f"Accuracy at K={min(audit.k, len(audit.suspicion))}, %", cells, detail=True)
    chance = f"Test rows that equal a training row by chance: {audit.coincidences:,}. They are no leaks; keep them."
    return Section(
        "Leaks",
        [chance] if audit.coincidences else [],
        [first_rows("Test rows that copy a training row", rows, len(nearest)), accuracy],
    )


def _values(audit: Audit) -> Section:
    order = audit.values.argsort(kind="stable")
    note = f"Value: what the row adds to the right class's share of the vote at K={audit.k}, in points."

    def table(title: str, numbers: np.ndarray, first: int | None) -> Table:
        rows = [
            {
                "Row": RowCell.of(audit.training, row),
                "Label": _label(audit, row),
                "Value": f"{100 * audit.values[row]:+.4f}",
            }
            for row in numbers[:_SHOWN]
        ]
        return Table(title, rows, note, detail=True, first=first)

    line = by_rank("k-NN Shapley value", 100 * audit.values[order])
    chart = LineChart("Value of each row", "rows, the most harmful first", "points", [line], log_x=True)
    sentence = f"Rows that do more harm than good: {np.count_nonzero(audit.values < 0):,}."
    tables = [table("Least valuable rows", order, FEW_ROWS), table("Most valuable rows", order[::-1], None)]
    return Section("Each row's value", [sentence], tables, lambda: [chart])


def first_rows(title: str, rows: list[dict[str, str]], total: int, note: str = "", first: int = FEW_ROWS) -> Table:
    """The first rows, and the next ones folded away."""
    if total > len(rows):
        note += f" Only {len(rows)} of {total:,} are listed; the JSON has all."
    return Table(title, rows, note.strip(), detail=True, first=first)


def by_rank(name: str, values: np.ndarray) -> Line:
    """Sorted values, thinned for a logarithmic axis."""
    ranks = np.unique(np.geomspace(1, len(values), 400).round().astype(int))
    return Line(name, ranks, values[ranks - 1])


def _partners(pairs: Iterable[np.ndarray], ids: np.ndarray | None) -> dict[int, list[str]]:
    partners = defaultdict(list)
    for row, other in pairs:
        partners[int(row)].append(row_name(ids, other))
    return partners


def _evidence(audit: Audit, row: int) -> list[int]:
    return audit.neighbors.indices[row, :_EVIDENCE].tolist()


def id_list(ids: np.ndarray | None) -> list[str] | None:
    return None if ids is None else list(map(as_text, ids))


def _label(audit: Audit, row: int) -> str:
    return as_text(audit.labels.classes[audit.labels.codes[row]])


def _suggestion(audit: Audit, row: int) -> str:
    return as_text(audit.labels.classes[audit.suggested_codes[row]])
