"""A model's parts as JSON and named arrays. A part is a frozen dataclass, and is stored as its fields."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from metricknn.data.label_json import labels_from_json, labels_to_json
from metricknn.model.calibration import Calibration
from metricknn.model.probabilities import Softmax
from metricknn.search import Metric, Vote
from metricknn.transforms import TRANSFORMS, Projection
from metricknn.transforms.normalization import Normalization

PARTS: dict[str, type] = {
    "projection": Projection,
    "chain": Normalization,
    "metric": Metric,
    "vote": Vote,
    "calibration": Calibration,
    "softmax": Softmax,
}
"""The parts that are not in `TRANSFORMS`, by their names in a file."""


class UnknownPart(Exception):
    """A file holds a part, or a field of one, that this program does not have."""


def describe(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """``value`` as JSON. Its arrays go into ``arrays``, under names that start with ``path``."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.ndarray):
        arrays |= stored_array(path, value)
        return {"array": path}
    if isinstance(value, tuple | list):
        return [describe(item, f"{path}.{place}", arrays) for place, item in enumerate(value)]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"fields": {key: describe(item, f"{path}.{key}", arrays) for key, item in value.items()}}
    names = {kind: name for name, kind in (TRANSFORMS | PARTS).items()}
    if type(value) not in names or not is_dataclass(value):
        raise TypeError(
            f"{path} is a {type(value).__name__}, which cannot be saved; a transform must be a dataclass of arrays, "
            "numbers and text, with a line in metricknn.TRANSFORMS"
        )
    # A field that is added later defaults to None, so that files which do not use it still open in older releases.
    stored = [field for field in fields(value) if field.init]
    used = [field.name for field in stored if field.default is not None or getattr(value, field.name) is not None]
    return {"part": names[type(value)]} | describe({name: getattr(value, name) for name in used}, path, arrays)


def restore(description: Any, arrays: dict[str, Any]) -> Any:
    """The value that `describe` was given, with tuples for lists."""
    if isinstance(description, list):
        return tuple(restore(item, arrays) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return restored_array(description["array"], arrays)
    values = {key: restore(item, arrays) for key, item in description["fields"].items()}
    if "part" not in description:
        return values
    kind = (TRANSFORMS | PARTS).get(description["part"])
    if kind is None:
        raise UnknownPart(repr(description["part"]))
    if unknown := set(values) - {field.name for field in fields(kind)}:
        raise UnknownPart(f"{min(unknown)!r} of {description['part']!r}")
    return kind(**values)


def stored_array(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    """The array under its name; a vector of objects as JSON, since nothing is pickled."""
    return {f"{name}_json": np.array(labels_to_json(array).encode())} if array.dtype.hasobject else {name: array}


def restored_array(name: str, arrays: dict[str, Any]) -> np.ndarray:
    """The array that `stored_array` was given."""
    return labels_from_json(arrays[f"{name}_json"].item()) if f"{name}_json" in arrays else arrays[name]
