"""Labels of any kind, as integer codes that do not depend on the classes' names."""

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any, Self

import numpy as np

from metricknn.data.arrays import is_missing, to_numpy

_TRUTHS = {"false": "0", "true": "1"}


class NoLabels(ValueError):
    """Labels are needed, but none are found."""


@dataclass(frozen=True, eq=False)
class Labels:
    """``classes[codes]`` are the labels as given. Classes are numbered by first appearance."""

    codes: np.ndarray
    classes: np.ndarray

    @classmethod
    def encode(cls, labels: Any, name: str = "labels", *, rows: int | None = None) -> Self:
        """Number the labels, of which there must be ``rows`` if that is given."""
        values = labels.values if isinstance(labels, Labels) else as_vector(labels)
        if values.ndim != 1:
            raise ValueError(
                f"{name} must hold one value for each row, but has shape {values.shape}; pass a list or a vector, "
                'turn one-hot rows into labels with .argmax(axis=1), or give `task="multilabel"` or "regression"'
            )
        check_length(values, name, rows)
        for row, value in enumerate(values.tolist() if values.dtype.kind not in "biuSU" else ()):
            if not isinstance(value, Hashable):
                raise TypeError(
                    f"{name} holds {value!r} at row {row} (counted from 0); "
                    'give each row one number or text, or give `task="multilabel"`'
                )
            if is_missing(value):
                raise ValueError(f"{name} has no value at row {row} (counted from 0); fill it in or drop the row")
        keys = values
        if values.dtype.kind not in "biuf":  # objects need not be sortable, and text sorts slowly
            numbers: dict[Any, int] = {}
            keys = np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()])
        _, firsts, ranks = np.unique(keys, return_index=True, return_inverse=True)
        return cls(firsts.argsort().argsort().astype(np.int32)[ranks], values[np.sort(firsts)])

    def checked(self) -> Self:
        """These labels, which come from a file, if every code is that of a class."""
        codes = self.codes
        if codes.dtype.kind != "i" or codes.ndim != 1 or not 0 <= codes.min() <= codes.max() < len(self.classes):
            raise ValueError("its codes do not fit its classes")
        return replace(self, codes=codes.astype(np.int32))

    def aligned(self, labels: Any, name: str = "query_labels", rows: int | None = None) -> Self:
        """Other rows' labels in this numbering. Classes that are new here get the numbers after the last one.

        Files differ in how they store a label, so ``b"7"``, ``"7"`` and ``7`` meet where the two sides differ in type.
        ``"7.0"`` and ``"7.000e+00"`` meet ``"7"``, and ``"TRUE"`` meets ``"True"``, unless one side has both.
        """
        other = Labels.encode(labels, name, rows=rows)
        known, given = _comparable(self.classes.tolist(), other.classes.tolist())
        numbers = {value: code for code, value in enumerate(known)}
        codes = np.array([numbers.setdefault(value, len(numbers)) for value in given], np.int32)
        distinct, firsts = np.unique(codes, return_index=True)
        new_classes = other.classes[firsts[distinct >= len(self.classes)]]
        return replace(self, codes=codes[other.codes], classes=appended(self.classes, new_classes))

    def select(self, rows: slice | np.ndarray) -> Self:
        """The labels of some of the rows, numbered as before."""
        return replace(self, codes=self.codes[rows])

    def followed_by(self, later: Self) -> Self:
        """These labels, and then some that have been `aligned` to them."""
        return replace(later, codes=np.concatenate([self.codes, later.codes]))

    def compacted(self) -> Self:
        """These labels, numbered anew by first appearance. A class that no row has is dropped."""
        renumbered = Labels.encode(self.codes)
        return replace(self, codes=renumbered.codes, classes=self.classes[renumbered.classes])

    @property
    def values(self) -> np.ndarray:
        """Each row's label, as it was given."""
        return self.classes[self.codes]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows of each class."""
        return np.bincount(self.codes, minlength=len(self.classes))

    @cached_property
    def order(self) -> np.ndarray:
        """Each class's place among the sorted labels: in numeric order if all look like numbers, else as text."""
        texts = [as_text(value) for value in self.classes.tolist()]
        numbers = [as_number(text) for text in texts]
        keys: list[Any] = texts if None in numbers else list(zip(numbers, texts, strict=True))
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).astype(np.int32)


def as_text(label: Any) -> str:
    """A label as people write it."""
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def appended(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Both vectors as one. The known values keep their type, and the new ones take it if they can without loss."""
    if not len(new):
        return known
    if known.dtype.kind == new.dtype.kind:
        return np.concatenate([known, new])
    texts = np.array([as_text(value) for value in new.tolist()])
    if known.dtype.kind in "SU":
        return np.concatenate([known, np.char.encode(texts) if known.dtype.kind == "S" else texts])
    if known.dtype.kind in "iuf":
        for dtype in (known.dtype, np.promote_types(known.dtype, np.int64)):
            with suppress(OverflowError, TypeError, ValueError), np.errstate(invalid="ignore", over="ignore"):
                numbers = new.astype(dtype)
                if numbers.tolist() == new.tolist() or np.array_equal(numbers.astype(str), texts):
                    return np.concatenate([known, numbers])
    return np.concatenate([known.astype(object), new.astype(object)])


def as_number(text: str) -> Decimal | None:
    return Decimal(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", text) else None


def _comparable(known: list[Any], given: list[Any]) -> tuple[list[Any], list[Any]]:
    """Two lists of classes in one type: as numbers if either holds only numbers, and otherwise as text."""
    kinds = [{Number if isinstance(value, Number) else type(value) for value in side} for side in (known, given)]
    conversions = [_number_or_text, as_text] if {Number} in kinds else [as_text]
    types_differ = not kinds[0] & kinds[1] or len(kinds[0]) > len(kinds[1]) == 1
    for convert in conversions:
        # "007" and "7" must stay two classes.
        if types_differ and len(set(map(convert, known))) == len(known):
            known, given = list(map(convert, known)), list(map(convert, given))
            break
    plain_known = list(map(_plain, known))
    plain_given = list(map(_plain, given))
    if len(set(plain_known)) == len(known) and len(set(plain_given)) == len(set(given)):
        return plain_known, plain_given
    return known, given


def _plain(label: Any) -> Any:
    """One spelling for a truth, and for a number that pandas writes as ``7.0`` and NumPy as ``7.000e+00``."""
    if not isinstance(label, str):
        return label
    if "." not in label:
        return label.lower() if label.lower() in _TRUTHS else label
    if re.fullmatch(r"-?\d\.\d+e[+-]\d\d", label):
        label = str(float(label))
    return re.sub(r"^(-?\d+)\.0$", r"\1", label)


def _number_or_text(label: Any) -> Decimal | str:
    text = as_text(label)
    number = as_number(_TRUTHS.get(text.lower(), text))
    return text if number is None else number


def check_length(values: np.ndarray, name: str, rows: int | None) -> None:
    """Refuse labels that are not one for each of that many ``rows``."""
    if rows is not None and len(values) != rows:
        raise ValueError(f"{name} has {len(values)} values, but the features have {rows} rows; give one for each row")


def blank_for_nan(labels: Any) -> Any:
    """Floats with empty text in the place of NaN, and with whole numbers as such. Other labels stay as they are."""
    if not (isinstance(labels, np.ndarray) and labels.dtype.kind == "f" and np.isnan(labels).any()):
        return labels
    cells = ["" if is_missing(label) else int(label) if label.is_integer() else label for label in labels.flat]
    return np.array(cells, object).reshape(labels.shape)


def as_vector(labels: Any) -> np.ndarray:
    """A user's labels as an array, in which different labels stay different. A single column becomes a vector."""
    if isinstance(labels, list | tuple):
        labels = [to_numpy(label).tolist() if hasattr(label, "detach") else label for label in labels]
        # NumPy would turn 1 and "1" into one class, tuples into rows, and huge integers into floats.
        kinds = {type(label) for label in labels}
        ragged = kinds == {list} and len(set(map(len, labels))) > 1
        if len(kinds) > 1 or tuple in kinds or ragged or (kinds == {int} and max(labels) >= 2**63):
            return np.fromiter(labels, object, len(labels))
    values = to_numpy(labels)
    return values[:, 0] if values.shape[1:] == (1,) else values
