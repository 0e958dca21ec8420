"""Files of texts and images, which an encoder makes rows of: tables, and folders with a folder for each class."""

import json
import os
from dataclasses import astuple, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.encoders.encoder import NGRAMS, NGRAMS_NOTE, Encoder
from metricknn.data.encoders.images import image_files
from metricknn.data.files import FilePath, atomic_output
from metricknn.data.items import as_items
from metricknn.data.labels import NoLabels
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.contents import Dataset, base_name, dataset_of, part_name, read_parts
from metricknn.data.readers.options import Names
from metricknn.data.readers.source import Source, reading
from metricknn.data.readers.stored import Arrays
from metricknn.data.rows import read
from metricknn.data.sparse import is_sparse, read_sparse

EMBEDDED = "embedded"
"""The array of JSON that marks a file as `write_embedded`'s."""


def embedded_dataset(
    source: Source,
    items: np.ndarray,
    names: Names,
    vectors: dict[str, Any],
    columns: dict[str, Names],
) -> Dataset:
    """The rows of a file's ``items``, which are in the columns of these ``names``. The rest is as for `dataset_of`."""
    encoder = source.schema.encoder or NGRAMS
    if source.encoder or source.prompt:
        encoder = Encoder.of(source.encoder or encoder.name, encoder.prompt or source.prompt)
    source.schema.check_encoder(encoder, source.name)
    if encoder.takes_images:
        if "ids" not in vectors:
            vectors["ids"] = items
            columns["ids"] = names
        folder = source.path if source.path.is_dir() else source.path.parent
        items = as_items([os.path.abspath(folder / item if os.path.exists(folder / item) else item) for item in items])
    found = dataset_of(source, encoder.rows(items, source.name, source.progress), vectors)
    note = f"{source.name}: embedded by {encoder if source.encoder or source.like else NGRAMS_NOTE}."
    return _with_items(found, encoder, items, names, columns).noting(note)


def _with_items(
    found: Dataset, encoder: Encoder, items: np.ndarray, names: Names, columns: dict[str, Names]
) -> Dataset:
    schema = replace(found.training.schema, encoder=encoder, item_columns=names)
    return replace(found, training=replace(found.training, schema=schema, items=items, columns=columns))


def open_images(source: Source) -> Dataset:
    """The images below a folder. Folders such as ``train`` and ``test`` mark a split."""
    if source.named or source.drop or source.keep or source.features or source.text_column:
        raise ValueError(f"{source.path} is a folder of images, which has no columns to name; list them in a table")
    source = replace(source, path=source.path.resolve())
    names = image_files(source.path)

    tops = {name.partition("/")[0] for name in names}
    parts = {part_name(top): [top] for top in sorted(tops)}
    if len(parts) > 1 and not any(map(base_name, tops)):
        return read_parts(source, parts, lambda part, top: _read_images(part, top[0], names))
    return _read_images(source, "", names)


def _read_images(source: Source, top: str, names: list[str]) -> Dataset:
    """The images below the folder ``top``. The first level of folders at which they differ gives the labels."""
    names = [name for name in names if Path(name).is_relative_to(top)]
    folders = [Path(name).parent.relative_to(top).parts for name in names]
    depth = next((depth for depth, level in enumerate(zip_longest(*folders)) if len(set(level)) > 1), -1)
    loose = [name for name, parts in zip(names, folders, strict=True) if not parts[depth:]]
    if loose and source.labelled:
        raise (NoLabels if loose == names else ValueError)(
            f"{loose[0]} in {source.path} has no label; put each image in its class's folder, or give `labels`"
        )
    is_labelled = not loose and (source.labelled or source.by_name)
    vectors = {"labels": np.array([parts[depth] for parts in folders])} if is_labelled else {}
    return embedded_dataset(source, np.array(names, object), ("path",), vectors, {})


def write_embedded(found: Dataset, path: FilePath) -> None:
    """Write embedded rows as an ``.npz``, with all that is known about them."""
    data: Any = found.training
    about = [astuple(data.schema.encoder), data.schema.item_columns, dict(data.columns), data.items.tolist()]
    vectors = {"labels": found.labels, "ids": data.ids, "groups": data.groups and data.groups.values}
    arrays: Any = {
        name: np.array(list(map(str, values))) if values.dtype == object else values
        for name, values in (vectors | {"times": found.times}).items()
        if values is not None
    }
    if is_sparse(data.rows):  # as SciPy's save_npz lays them out
        matrix = read_sparse(data.rows)
        arrays |= {part: getattr(matrix, part) for part in ("format", "shape", "data", "indices", "indptr")}
    else:
        arrays["X"] = read(data.rows)
    with atomic_output(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays | {EMBEDDED: json.dumps(about).encode()})


def read_embedded(source: Source, arrays: Arrays) -> Dataset:
    """The rows that `write_embedded` wrote. Their ids, groups and times need no naming."""
    file = source.name
    with reading(file):
        fields, names, columns, items = json.loads(arrays.pop(EMBEDDED).whole(source).item())
        encoder = Encoder(*fields)
    source.schema.check_encoder(encoder, file)
    if source.asks_for_items and not source.like:
        raise ValueError(f"{file} was embedded already, by {encoder}; leave out `encoder` and `text_column`")
    if source.labelled and "labels" not in arrays:
        raise NoLabels(f"{file} holds no labels; give a file of them with `labels`, or embed with `label_column`")
    keywords = {"ids": "id_column", "groups": "group_column", "times": "time_column"}
    roles: Any = {keyword: getattr(source, keyword) or role for role, keyword in keywords.items() if role in arrays}
    found = read_arrays(replace(source, **roles), arrays)
    labels = found.training.labels
    if labels and "" in labels.class_names and not source.partly_labelled:
        raise ValueError(
            f"some rows of {file} have an empty label, which only tune, select and audit take; "
            "fill the labels in and embed again, or give a file of them with `labels`"
        )
    columns = {role: tuple(titles) for role, titles in columns.items()}
    return _with_items(found, encoder, as_items(items), tuple(names), columns)
