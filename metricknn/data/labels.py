"""Labels of any kind, as integer codes that do not depend on the classes' names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from metricknn.data.arrays import to_numpy


@dataclass(frozen=True, eq=False)
class Labels:
    """``classes[codes]`` are the labels as given. Classes are numbered by first appearance."""

    codes: np.ndarray
    classes: np.ndarray

    @classmethod
    def encode(cls, labels: Any, name: str = "labels", *, rows: int | None = None) -> "Labels":
        """Number the labels, of which there must be ``rows`` if that is given."""
        values = _check_labels(labels, name, rows)
        numbers: dict[Any, int] = {}
        codes = np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()], np.int32)
        return cls(codes, values[np.unique(codes, return_index=True)[1]])

    def codes_of(self, labels: Any, name: str = "query_labels", *, rows: int | None = None) -> np.ndarray:
        """Other rows' labels in this numbering. Classes that are new here get the numbers after the last one."""
        numbers = {value: code for code, value in enumerate(self.classes.tolist())}
        values = _check_labels(labels, name, rows).tolist()
        return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int32)

    @property
    def order(self) -> np.ndarray:
        """Each class's place among the sorted labels: in numeric order if all look like numbers, else as text."""
        keys = [str(value) for value in self.classes.tolist()]
        try:
            numbers = [(int(key) if key.lstrip("-").isdecimal() else float(key), key) for key in keys]
            ranked = sorted(range(len(keys)), key=numbers.__getitem__)
        except ValueError:
            ranked = sorted(range(len(keys)), key=keys.__getitem__)
        return np.argsort(ranked).astype(np.int32)


def _check_labels(labels: Any, name: str, rows: int | None) -> np.ndarray:
    if isinstance(labels, list | tuple) and len({type(label) for label in labels}) > 1:
        labels = np.array(labels, object)  # NumPy would turn 1 and "1" into one class
    values = to_numpy(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must hold one value for each row, but has shape {values.shape}")
    if rows is not None and len(values) != rows:
        raise ValueError(f"{name} has {len(values)} values, but the features have {rows} rows")
    for row, value in enumerate(values.tolist() if values.dtype.kind in "fO" else ()):
        if value is None or (isinstance(value, float) and value != value):
            raise ValueError(f"{name} has no value at row {row} (counted from 0); fill it in or drop the row")
    return values
