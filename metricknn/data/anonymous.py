"""Ids and groups that would give a row's text or an image's name away, and the hashes that stand for them in a file."""

import re
from hashlib import sha256
from typing import Any

import numpy as np

from metricknn.data.encoders.images import names_images
from metricknn.data.labels import Labels, as_text

_DIGEST = re.compile("[0-9a-f]{16}")


def digest(name: Any) -> str:
    """A hash of a name, in which ``7``, ``7.0`` and ``"7"`` are one. A hash is its own. Model files store it."""
    text = as_text(name).removesuffix(".0")
    return text if _is_digest(text) else sha256(text.encode(errors="replace")).hexdigest()[:16]


def name_hashes(groups: Labels) -> np.ndarray:
    """The `digest` of each row's group, as a number."""
    return np.array([int(digest(name), 16) for name in groups.classes.tolist()], np.uint64)[groups.codes]


def hidden(names: np.ndarray, values: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The names, with the `digest` of each that tells of its item. ``values`` has the name of each of the items."""
    telling = {name for name, item in zip(values.tolist(), items, strict=True) if _tells(name, item)}
    shown = (digest(name) if name in telling else name for name in names.tolist())
    return np.fromiter(shown, object) if telling else names


def as_saved(names: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The names, with the `digest` of each that is `hidden` among the ``known`` ones."""
    if known.dtype != object:
        return names
    saved = {name for name in known.tolist() if _is_digest(name)}
    shown = (digest(name) if digest(name) in saved else name for name in names.tolist())
    return np.fromiter(shown, object) if saved else names


def _is_digest(name: Any) -> bool:
    return isinstance(name, str) and len(name) == 16 and bool(_DIGEST.fullmatch(name))


def _tells(name: Any, item: str) -> bool:
    """Whether the name is that of an image, or the item's text, or the text of one of the columns that make it up."""
    if not isinstance(name, str) or not name.strip():
        return False
    lines, known = (set(map(str.strip, text.strip().splitlines())) for text in (name, item))
    return lines <= known or names_images([name])
