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

    @property
    def asks_confidence(self) -> bool:
        """Whether a flag needs a calibrated model."""
        return self.coverage is not None or self.reject is not None

    def lines(self, queries: Data, engine: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Each query's cells, by heading. The model searches as the lines are taken."""
        batches: Iterable[tuple[Predictions, Any]]
        if self.model.calibration:
            batches = self.model.stream_assessed(queries, coverage=self.coverage, **engine)
        else:
            batches = ((batch, None) for batch in self.model.stream(queries, **engine))
        answers = ((batch, seen, *answer) for batch, seen in batches for answer in enumerate(batch.labels.tolist()))
        for number, (batch, seen, row, value) in enumerate(answers):
            answer = self.model.data.task.columns(value, batch.shares[row])
            shares = self._by_class("share", batch.shares[row]) if self.all_shares else {}
            neighbors = self._neighbors(batch, row, queries, number) if self.neighbors else {}
            assessed = self._with_confidence(answer, batch, seen, row) if seen else {}
            chances = self._by_class("probability", seen.probabilities[row]) if seen and self.all_shares else {}
            if self.asks_confidence:
                yield assessed | shares | chances | neighbors
            else:  # What no flag asked for comes last, so that calibrating a model moves no column.
                yield answer | shares | neighbors | assessed | chances

    def _with_confidence(self, line: dict[str, Any], batch: Predictions, seen: Any, row: int) -> dict[str, Any]:
        familiarity = seen.familiarity[row].item()
        covering: dict[str, Any] = {}
        if isinstance(seen, Assessment):
            # Only a model from `tune` is sure to have assessed the label that it voted for.
            is_same = np.array_equal(seen.labels[row], batch.labels[row])
            chances = seen.confidence if is_same else seen.probabilities[:, batch.shares[row].argmax()]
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

    def _neighbors(self, batch: Predictions, row: int, queries: Data, number: int) -> dict[str, Any]:
        """Each neighbour's name, label and distance; and then each one's weight, main columns and any text.

        The query is that ``row`` of the batch, and has that ``number`` among all the queries.
        """
        data = self.model.data
        distances, indices = (side[row] for side in batch.neighbors)
        names = indices if data.ids is None else data.ids[indices]
        labels = map(data.task.cell, data.task.select(indices).values.tolist())
        query = Selected(queries.rows, np.array([number]))
        main = main_cells(self.model, self._main_places, query, Selected(data.rows, indices))
        reasons = {"_weight": batch.weights[row].tolist()}
        for place, *cells in zip(self._main_places, *main, strict=True):
            reasons[f"[{data.schema.label(place)}]"] = cells
        if data.texts is not None:
            reasons["_text"] = data.texts[indices]
        return _by_rank({"": names.tolist(), "_label": labels, "_distance": distances.tolist()}) | _by_rank(reasons)

    @cached_property
    def _classes(self) -> list[str]:
        return list(map(as_text, self.model.classes.tolist()))

    @cached_property
    def _main_places(self) -> list[int]:
        return main_places(self.model)


def _by_rank(parts: dict[str, Any]) -> dict[str, Any]:
    """Each neighbour's cell of every part, under headings such as ``neighbor_2_label``."""
    return {
        f"neighbor_{rank}{part}": cell
        for rank, cells in enumerate(zip(*parts.values(), strict=True), 1)
        for part, cell in zip(parts, cells, strict=True)
    }
