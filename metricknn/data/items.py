"""Texts and paths of images among a user's input: a list of them, or some columns of a table."""

import os
from collections.abc import Sequence
from statistics import mean
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.arrays import as_row, is_pandas, is_texts, needs_arrow
from metricknn.data.encoders.images import names_images
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing

if TYPE_CHECKING:
    from metricknn.data.tables import Column


def as_items(given: Any) -> np.ndarray:
    """Texts or paths as a vector of Python's strings, in which a missing one is empty."""
    values = [given] if isinstance(given, str | os.PathLike) else given.tolist() if hasattr(given, "tolist") else given
    return np.array([os.fspath(one).strip() if isinstance(one, str | os.PathLike) else "" for one in values], object)


def items_in(
    given: Any, name: str, wanted: Sequence[str] | None, *, may_choose: bool = True
) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """The items of a list or a frame, and the names of their columns; None for rows of numbers.

    ``wanted`` are the names of the references' columns of items, or None if no encoder is known. If there are
    no such names, ``may_choose`` allows a guess among several columns of text, and a lone file's name is refused.
    """
    if wanted and is_pandas(given) and given.ndim == 1 and wanted[0] in given.index:  # one row of a frame
        given = as_row(given)
    is_path = isinstance(given, str | os.PathLike) and os.path.exists(given)
    if is_path and may_choose and wanted is not None and (os.path.isdir(given) or not names_images([str(given)])):
        raise ValueError(
            f"{str(given)!r} is a file or folder, and no item; read it with mk.load_dataset, which takes `encoder`, "
            "or put it in a list to embed the name itself"
        )
    if is_texts(given):
        items = as_items(given)
        title = getattr(given, "name", None)
        names = (title,) if title and isinstance(title, str) and not isinstance(given, os.PathLike) else ()
        return (items, names) if wanted is not None or _are_words(items) else None
    if not needs_arrow(given):
        return None
    from metricknn.data.tables import columns_of

    columns = [c for c in columns_of(given) if fold(c.name) not in LABEL_NAMES]
    if wanted is None and any(c.holds_numbers and not is_identifier(c.name) for c in columns):
        return None
    chosen = item_columns(columns, wanted, name)
    if chosen and not (wanted or may_choose) and item_columns([c for c in columns if c not in chosen], None, name):
        raise ValueError(f"{name} has several columns of text, and the references' had no name; give only theirs")
    return (joined(chosen), tuple(filter(None, (column.name for column in chosen)))) if chosen else None


def item_columns(columns: list["Column"], wanted: Sequence[str] | None, name: str) -> list["Column"]:
    """The columns with the ``wanted`` names, or else the one with the most distinct text; none if there is no text.

    Without an encoder, ``wanted`` is None. Then text counts only if it is no category, nor a name beside categories.
    """
    by_name = {fold(column.name): column for column in columns}
    if wanted and by_name.keys() >= set(map(fold, wanted)):
        return [by_name[fold(one)] for one in wanted]
    texts = [column for column in columns if column.is_string and column.kind == "text"]
    if wanted is None:
        free = [c for c in texts if not c.recurs and _are_words(joined([c], 100))]
        texts = [c for c in free if is_prose(c) or not (is_identifier(c.name) or any(c.recurs for c in texts))]
    elif wanted and any(column.name for column in texts):
        raise ValueError(
            f"{name} lacks {listing(map(repr, wanted))}, which the references were made from; "
            f"its columns of text are {listing(texts)}. Rename one, or name it with `text_column`"
        )
    samples = {column: joined([column], 100) for column in texts}
    texts.sort(key=lambda c: (names_images(samples[c]), not is_identifier(c.name), sum(map(len, set(samples[c])))))
    return texts[-1:]


def joined(columns: list["Column"], rows: int | None = None) -> np.ndarray:
    """Each row's cells, or those of the first ``rows``, as one text with a line for each cell."""
    cells = (column.cells[:rows].to_pylist() for column in columns)
    return as_items(["\n".join(str(cell) for cell in row if cell is not None) for row in zip(*cells, strict=True)])


def is_prose(column: "Column") -> bool:
    """Whether it holds sentences: text of three words or more, which seldom repeats."""
    if not column.is_string or column.kind != "text" or column.recurs:
        return False
    sample = joined([column], 100)
    return names_images(sample) or mean(max(len(text.split()), len(text.encode()) / 12) for text in sample) >= 3


def _are_words(texts: np.ndarray) -> bool:
    """As opposed to dates, codes and printed embeddings, which are full of digits."""
    sample = "".join(texts[:100])
    return names_images(texts) or sum(map(str.isdigit, sample)) < len(sample) / 3
