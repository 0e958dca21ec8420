"""A tree of dictionaries, tuples, plain values and arrays, as JSON with the arrays beside it under their paths."""

from typing import Any

import numpy as np

from metricknn.data.label_json import labels_from_json, labels_to_json

Tree = dict[str, Any]

_WIDEST_TEXT = 256
"""NumPy pads each text to the longest, so a vector of texts that take more bytes each is stored as JSON."""


class UnknownPart(Exception):
    """A file holds a part, or a setting of one, that this program does not have."""


def describe(value: Any, path: str, arrays: Tree) -> Any:
    """``value`` as JSON. Its arrays go into ``arrays``, under names that start with ``path``."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject or (value.dtype.kind in "SU" and value.ndim == 1 and value.itemsize > _WIDEST_TEXT):
            arrays[f"{path}_json"] = np.array(labels_to_json(value).encode())
        else:
            arrays[path] = value
        return {"$array": path}
    if isinstance(value, tuple | list):
        return [describe(item, f"{path}.{place}", arrays) for place, item in enumerate(value)]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: describe(item, f"{path}.{key}".lstrip("."), arrays) for key, item in value.items()}
    raise TypeError(
        f"{path} is a {type(value).__name__}, which cannot be saved; a transform must be a dataclass of arrays, "
        "numbers and text, with a line in metricknn.TRANSFORMS"
    )


def restore(description: Any, arrays: Tree) -> Any:
    """The value that `describe` was given, with tuples for lists."""
    if isinstance(description, list):
        return tuple(restore(item, arrays) for item in description)
    if not isinstance(description, dict):
        return description
    if "$array" in description:
        return array_named(description["$array"], arrays)
    return {key: restore(item, arrays) for key, item in description.items()}


def array_named(name: str, arrays: Tree) -> np.ndarray:
    """A stored array. One that NumPy holds only as objects is stored as JSON, since nothing is pickled."""
    return labels_from_json(arrays[f"{name}_json"].item()) if f"{name}_json" in arrays else arrays[name]


def values_of(part: Tree, keys: str, title: str) -> list[Any]:
    """The values under these keys, which have spaces between them; None for any that the part lacks."""
    if unknown := set(part) - set(keys.split()):
        raise UnknownPart(f"{min(unknown)!r} of {title!r}")
    return [part.get(key) for key in keys.split()]
