"""Labels that NumPy holds only as objects, as JSON: a ``[type, value]`` pair for each. Nothing is pickled."""

import json
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np

# Each type, which a file names in lower case: its text, and the way back. A subclass comes before its base.
_TYPES: dict[Any, tuple[Callable, Callable]] = {
    bool: (bool, bool),
    bytes: (bytes.hex, bytes.fromhex),
    tuple: (lambda items: list(map(_tagged, items)), lambda pairs: tuple(map(_untagged, pairs))),
    **{kind: (str, kind) for kind in (str, int, float, Decimal, Fraction, UUID)},
    **{kind: (kind.isoformat, kind.fromisoformat) for kind in (datetime, date, time)},
}
_READERS = {kind.__name__.lower(): read for kind, (_, read) in _TYPES.items()}


def labels_to_json(labels: np.ndarray) -> str:
    """ASCII text from which `labels_from_json` makes equal labels."""
    return json.dumps([_tagged(label) for label in labels.tolist()])


def labels_from_json(text: str | bytes) -> np.ndarray:
    """The labels as a vector of objects."""
    return np.fromiter(map(_untagged, json.loads(text)), object)


def storable(names: np.ndarray) -> np.ndarray:
    """The names, with the text of each that is of no type which a file can hold, such as a path or a period."""
    if names.dtype != object:
        return names
    return np.fromiter((name if isinstance(name, (*_TYPES, np.generic)) else str(name) for name in names), object)


def _tagged(label: Any) -> list[Any]:
    if isinstance(label, np.generic):
        label = label.item()
    elif isinstance(label, Enum) and label == label.value:
        label = label.value
    for kind, (spell, _) in _TYPES.items():
        if isinstance(label, kind):
            return [kind.__name__.lower(), spell(label)]
    raise TypeError(f"the label {label!r} is a {type(label).__name__}, which cannot be saved; use text or numbers")


def _untagged(pair: list[Any]) -> Any:
    name, value = pair
    return _READERS[name](value)
