"""A model's rows on disk, found by a hash of each item's content. Work that was interrupted resumes from them."""

import os
import sqlite3
import warnings
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from metricknn.data.encoders import hub
from metricknn.data.encoders.images import unreadable
from metricknn.data.rows import spans
from metricknn.progress import Progress

if TYPE_CHECKING:
    from metricknn.data.encoders.encoder import Encoder

_FEWEST_KEPT = 32
"""Fewer items are looked up but not kept, so that a server leaves no record of its queries."""


def cached_rows(encoder: "Encoder", items: np.ndarray, name: str, progress: Progress) -> np.ndarray:
    """Each item's row. The model runs once for each content that the cache lacks, on the longest items first."""
    keys = [sha256(_file(item) if encoder.takes_images else item.encode()).digest() for item in items]
    distinct = dict(zip(keys, items, strict=True))
    with closing(_open(encoder)) as cache:
        found = {key: row for key in distinct for row in cache.execute("SELECT * FROM rows WHERE key = ?", [key])}
        missing = sorted((key for key in distinct if key not in found), key=lambda key: -len(distinct[key]))
        for span in spans(0, len(missing), 32 if encoder.takes_images else 256):
            progress("embedding" if span.start else "loading the encoder", len(found), len(distinct))
            vectors, are_cut = hub.load(encoder)([distinct[key] for key in missing[span]])
            fresh = list(zip(missing[span], map(np.ndarray.tobytes, vectors.astype("<f4")), are_cut, strict=True))
            found |= {row[0]: row for row in fresh}
            if len(items) >= _FEWEST_KEPT:
                with suppress(sqlite3.Error), cache:  # a full disk only loses the cache
                    cache.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?, ?)", fresh)
    _, vectors, are_cut = zip(*map(found.get, keys), strict=True)
    if any(are_cut):
        warnings.warn(
            f"{sum(are_cut):,} of the {len(items):,} texts of {name} are longer than {encoder.name} reads, and lose "
            f"their ends (the first is row {are_cut.index(True)}, counted from 0); shorten them, or take a model "
            "that reads more",
            stacklevel=2,
        )
    return np.stack([np.frombuffer(vector, "<f4") for vector in vectors])


def _file(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def _open(encoder: "Encoder") -> sqlite3.Connection:
    """The encoder's own database, which only this user can read; or one in memory, where that cannot be had."""
    table = "CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, vector BLOB, is_cut INTEGER)"
    with suppress(OSError, RuntimeError, sqlite3.Error):
        folder = Path(os.environ.get("METRICKNN_EMBEDDING_CACHE") or Path.home() / ".cache/metricknn/embeddings")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        path = folder / sha256(f"{encoder.revision} {encoder.prompt}".encode()).hexdigest()
        path.touch(0o600)
        return sqlite3.connect(path).execute(table).connection
    return sqlite3.connect(":memory:").execute(table).connection
