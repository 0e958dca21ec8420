"""Image files, as a model sees them and as a page shows them."""

import io
import os
import re
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".avif", ".heic"),
)
_THUMBNAIL = "data:image/jpeg;base64,"


def names_images(items: Sequence[str] | np.ndarray) -> bool:
    """Whether most of the first items end as the names of image files do."""
    return 2 * sum(item.lower().endswith(_SUFFIXES) for item in items[:100]) > len(items[:100])


def image_files(folder: Path) -> list[str]:
    """The paths of the images below a folder, from that folder and in order. Hidden ones are passed over."""
    files = (Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names)
    names = (file.relative_to(folder).as_posix() for file in files if file.suffix.lower() in _SUFFIXES)
    return sorted(name for name in names if not re.search(r"(^|/)(\.|__MACOSX/)", name))


def open_image(path: str) -> Any:
    """The image upright and in 8-bit RGB, with white behind anything transparent."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
    except Exception as error:  # each of Pillow's formats fails in its own way
        raise unreadable(path, error) from error
    if image.mode.startswith(("I", "F")):  # Pillow would clip these, and no file says how many of its bits it uses
        levels = np.nan_to_num(np.asarray(image, float), posinf=0, neginf=0)
        levels = levels - min(levels.min(), 0)
        bits = np.ceil(np.log2(levels.max() or 1))
        # Standardised floats reach a little beyond 1.
        depths = (0, 1, 2, 3, 4, 8, 12, 16) if image.mode == "F" else (0, 8, 12, 16)
        white = 2 ** next((depth for depth in depths if depth >= bits), bits)
        image = Image.fromarray((256 * levels / white).clip(max=255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def thumbnail(item: str) -> str:
    """A small JPEG of the image at a path, as a ``data:`` address. It is empty if the file is gone."""
    if item.startswith(_THUMBNAIL):  # a saved model holds these in the place of paths
        return item
    stream = io.BytesIO()
    try:
        image = open_image(item)
    except ValueError:
        return ""
    image.thumbnail((96, 96))
    image.save(stream, "JPEG")
    return _THUMBNAIL + b64encode(stream.getvalue()).decode()


def unreadable(path: str, error: Exception) -> ValueError:
    reason = getattr(error, "strerror", None) or "it is damaged, too large or no image"
    return ValueError(f"cannot read the image {path[:200]!r}: {reason}; mend its file or its path, or remove it")
