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

# Name in the file: the type, its text, and the way back. A subclass comes before its base.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "str": (str, str, str),
    "bool": (bool, bool, bool),
    "int": (int, str, int),
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "uuid": (UUID, str, UUID),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "tuple": (tuple, lambda items: list(map(_tagged, items)), lambda pairs: tuple(map(_untagged, pairs))),
}


def labels_to_json(labels: np.ndarray) -> str:
    """ASCII text from which `labels_from_json` makes equal labels."""
    return json.dumps([_tagged(label) for label in labels.tolist()])


def labels_from_json(text: str | bytes) -> np.ndarray:
    """The labels as a vector of objects."""
    return np.fromiter(map(_untagged, json.loads(text)), object)


def _tagged(label: Any) -> list[Any]:
    if isinstance(label, np.generic):
        label = label.item()
    elif isinstance(label, Enum) and label == label.value:
        label = label.value
    for name, (kind, spell, _) in _TYPES.items():
        if isinstance(label, kind):
            return [name, spell(label)]
    raise TypeError(f"the label {label!r} is a {type(label).__name__}, which cannot be saved; use text or numbers")


def _untagged(pair: list[Any]) -> Any:
    name, value = pair
    return _TYPES[name][2](value)
