"""One class a row."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from metricknn.data.labels import Labels, as_number, as_text
from metricknn.data.memory import require_memory
from metricknn.data.names import listing
from metricknn.data.tasks.task import Task, Voters, absent_classes

_NO_LABEL = ("?", "na", "n/a", "nan", "<na>", "null", "\\n")


class Classification(Labels, Task):
    """Each row's label is ``classes[codes]``. A prediction is the class with the largest share of the vote."""

    name = "classification"
    stored_keys = "codes classes"

    @classmethod
    def read(cls, labels: Any, name: str = "labels", rows: int | None = None) -> Self:
        """Empty text is no label. Only what has been numbered already may hold it, to be set apart later."""
        read = cls.encode(labels, name, rows=rows)
        if "" in read.class_names and not isinstance(labels, Labels):
            row = np.argmax(read.codes == read.class_names.index(""))
            raise ValueError(
                f"{name} has an empty label at row {row} (counted from 0); fill it in or drop the row, or use tune, "
                "which takes rows without labels"
            )
        return read

    def aligned(self, labels: Any, name: str = "query_labels", rows: int | None = None) -> Self:
        return super().aligned(labels if "" in self.class_names else self.read(labels, name, rows), name, rows)

    def stored(self) -> tuple[Any, ...]:
        return self.codes, self.classes

    @classmethod
    def from_stored(cls, *values: Any) -> Self:
        codes, classes = values
        return cls(codes, classes.reshape(len(classes))).checked()

    @property
    def targets(self) -> np.ndarray:
        return self.codes

    @property
    def class_names(self) -> list[str]:
        return list(map(as_text, self.classes.tolist()))

    @cached_property
    def sorted_codes(self) -> np.ndarray:
        """The code of each of the `share_columns`."""
        return np.argsort(self.order)

    @cached_property
    def share_columns(self) -> np.ndarray:
        return self.classes[self.sorted_codes]

    @property
    def summary(self) -> str:
        return f"{len(self.classes):,} classes"

    @property
    def strata(self) -> np.ndarray:
        return self.codes

    @property
    def look_measured(self) -> bool:
        """Whether the labels are floats, and too varied to be classes."""
        distinct = len(self.classes)
        rows = len(self.codes)
        if distinct < 10 or (distinct < 200 and 3 * distinct < rows):
            return False
        try:
            numbers = self.classes.astype(np.float64)
        except (TypeError, ValueError):
            return False
        if (numbers != numbers.round()).mean() >= 0.4:
            return True
        # Whole numbers may number the classes, but then they leave few gaps.
        return self.classes.dtype.kind == "f" and 3 * distinct >= rows and bool(np.ptp(numbers) > 1.2 * distinct)

    def as_classes(self) -> Self:
        return self

    def as_numbers(self) -> np.ndarray:
        """A column of 0 and 1 for each class, since the classes have no order."""
        what = f"a column for each of {len(self.classes):,} classes"
        require_memory(8 * len(self.codes) * len(self.classes), what, "choose a learner for classes")
        return (self.codes[:, None] == np.arange(len(self.classes))).astype(np.float64)

    def require_classes(self, purpose: str) -> Self:
        return self

    def predict(self, voters: Voters) -> tuple[np.ndarray, np.ndarray]:
        shares = voters.shares(self)[:, self.sorted_codes]
        return self.share_columns[shares.argmax(axis=1)], shares

    def columns(self, value: Any, shares: np.ndarray) -> dict[str, Any]:
        return {"label": value, "share": shares.max().item()}

    def can_predict(self, truth: Self) -> np.ndarray:
        return truth.codes < len(self.classes)

    def doubts(self, truth: Self) -> Iterator[str]:
        known = len(self.classes)
        return absent_classes(truth.class_names[known:], truth.codes >= known)

    def doubts_of_marks(self) -> Iterator[str]:
        names = {name.removesuffix(".0") for name in self.class_names}
        marks = [name for name in sorted(names) if name.lower() in _NO_LABEL]
        # Beside 0 and 1 alone, or beside another number that is not a count, -1 is a point on a scale.
        numbers = [name for name in names - {"-1"} if as_number(name) is not None]
        if "-1" in names and all(map(str.isdecimal, numbers)) and (len(names) > 3 or not numbers):
            marks.append("-1")
        for mark in marks:
            yield (
                f"all rows with the label {mark} count as one class, but that often marks junk or rows without a "
                "label; drop those rows, or give the class another name"
            )

    def doubts_of_folds(self, groups: np.ndarray | None, folds: int) -> Iterator[str]:
        codes = self.codes if groups is None else np.unique(np.c_[self.codes, groups], axis=0)[:, 0]
        if small := self.classes[np.flatnonzero(np.bincount(codes) < folds)].tolist():
            yield (
                f"classes with fewer than {folds} training {'rows' if groups is None else 'groups'} are too small to "
                f"fold ({listing(repr(as_text(label)) for label in small)}), so validation says little about them; "
                "add rows or merge them"
            )
