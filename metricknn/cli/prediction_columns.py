"""The columns of the CSV that ``metricknn predict`` writes."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.data import Data
from metricknn.data.labels import as_text
from metricknn.data.rows import Selected
from metricknn.model import Assessment, Model, Predictions
from metricknn.model.tables import main_cells, main_places

_SEPARATOR = ";"


@dataclass
class Columns:
    """The columns that the model has and the flags ask for, and the count of rows that were left without an answer."""

    model: Model
    coverage: float | None
    reject: float | None
    all_shares: bool
    neighbors: bool
    rejected: int = 0

    def lines(self, queries: Data, run: Predictions, seen: Any) -> Iterator[dict[str, Any]]:
        """Each row of a run, by heading. ``seen`` is its assessment, if the model is calibrated."""
        task = self.model.data.task
        for row, value in enumerate(run.labels.tolist()):
            answer = dict(zip(task.headings, task.cells(value, run.shares[row]), strict=True))
            shares = self._by_class("share", run.shares[row]) if self.all_shares else {}
            neighbors, reasons = self._neighbors(run, row, queries) if self.neighbors else ({}, {})
            if seen is None:
                yield answer | shares | neighbors | reasons
                continue
            assessed = self._with_confidence(answer, run, seen, row)
            chances = self._by_class("probability", seen.probabilities[row]) if self.all_shares else {}
            if self.coverage is None and self.reject is None:
                # What no flag asked for comes last, so that calibrating a model moves no column.
                yield answer | shares | neighbors | reasons | assessed | chances
            else:
                yield assessed | shares | chances | neighbors | reasons

    def _with_confidence(self, line: dict[str, Any], run: Predictions, seen: Any, row: int) -> dict[str, Any]:
        familiarity = seen.familiarity[row].item()
        covering: dict[str, Any] = {}
        if isinstance(seen, Assessment):
            # Only a model from `tune` is sure to have assessed the label that it voted for.
            is_same = np.array_equal(seen.labels[row], run.labels[row])
            chances = seen.confidence if is_same else seen.probabilities[:, run.shares[row].argmax()]
            line = line | {"confidence": chances[row].item()}
            covering = self._set(seen, row)
        else:
            for heading, low, high in zip(
                line, np.atleast_1d(seen.low[row]), np.atleast_1d(seen.high[row]), strict=True
            ):
                output = heading.removeprefix("prediction")
                covering |= {f"low{output}": low.item(), f"high{output}": high.item()}
        if familiarity < (self.reject or 0):
            self.rejected += 1
            line = dict.fromkeys(line, "")
            covering = {heading: 0 if heading == "set_size" else "" for heading in covering}
        return line | {"familiarity": familiarity} | (covering if self.coverage else {})

    def _set(self, seen: Assessment, row: int) -> dict[str, Any]:
        """Its labels in one cell, the likeliest first, and their number."""
        members = seen.sets[row].nonzero()[0]
        members = members[(-seen.probabilities[row, members]).argsort(kind="stable")]
        cell = io.StringIO()
        # The writer quotes a label that holds the separator.
        csv.writer(cell, delimiter=_SEPARATOR).writerow(self._classes[member] for member in members)
        return {"set": cell.getvalue().removesuffix("\r\n"), "set_size": len(members)}

    def _by_class(self, name: str, values: np.ndarray) -> dict[str, Any]:
        return {f"{name}_{label}": value for label, value in zip(self._classes, values.tolist(), strict=True)}

    def _neighbors(self, run: Predictions, row: int, queries: Data) -> tuple[dict[str, Any], dict[str, Any]]:
        """Each neighbour's name, label and distance; and then each one's weight, main columns and any text."""
        data = self.model.data
        distances, indices = (side[row] for side in run.neighbors)
        names = indices if data.ids is None else data.ids[indices]
        labels = map(data.task.cell, data.task.select(indices).values.tolist())
        found = _by_rank(["", "_label", "_distance"], zip(names.tolist(), labels, distances.tolist(), strict=True))
        query = Selected(queries.rows, np.array([row]))
        main = main_cells(self.model, self._main_places, query, Selected(data.rows, indices))
        parts = ["_weight", *(f"[{data.schema.label(at)}]" for at in self._main_places)]
        if data.texts is not None:
            parts.append("_text")
            main = [[*cells, text] for cells, text in zip(main, data.texts[indices], strict=True)]
        reasons = ([weight, *cells] for weight, cells in zip(run.weights[row].tolist(), main, strict=True))
        return found, _by_rank(parts, reasons)

    @cached_property
    def _classes(self) -> list[str]:
        return list(map(as_text, self.model.classes.tolist()))

    @cached_property
    def _main_places(self) -> list[int]:
        return main_places(self.model)


def _by_rank(parts: list[str], neighbors: Iterable[Iterable[Any]]) -> dict[str, Any]:
    """The cells of each neighbour, under headings such as ``neighbor_2_label``."""
    return {
        f"neighbor_{rank}{part}": cell
        for rank, cells in enumerate(neighbors, 1)
        for part, cell in zip(parts, cells, strict=True)
    }
