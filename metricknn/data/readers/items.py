"""Files of texts and images, which an encoder makes rows of: tables, and folders with a folder for each class."""

import json
import os
from collections.abc import Mapping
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
from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.stored import Stored
from metricknn.data.rows import read
from metricknn.data.sparse import is_sparse, read_sparse

EMBEDDED = "embedded"
"""The array of JSON that marks a file as `write_embedded`'s."""


def embedded_dataset(
    path: Path,
    items: np.ndarray,
    names: tuple[str, ...],
    options: ReadOptions,
    vectors: Mapping[str, Any],
    columns: Mapping[str, tuple[str, ...]],
) -> Dataset:
    """The rows of a file's ``items``, which are in the columns of these ``names``. The rest is as for `dataset_of`."""
    encoder = options.schema.encoder or NGRAMS
    if options.encoder or options.prompt:
        encoder = Encoder.of(options.encoder or encoder.name, encoder.prompt or options.prompt)
    options.schema.check_encoder(encoder, path.name)
    if encoder.takes_images:
        if "ids" not in vectors:
            vectors = {**vectors, "ids": items}
            columns = {**columns, "ids": names}
        folder = path if path.is_dir() else path.parent
        items = as_items([os.path.abspath(folder / item if os.path.exists(folder / item) else item) for item in items])
    found = dataset_of(path.name, encoder.rows(items, path.name, options.progress), options, vectors, columns=columns)
    note = f"{path.name}: embedded by {encoder if options.encoder or options.like else NGRAMS_NOTE}."
    return _with_items(found, encoder, items, names).noting(note)


def _with_items(found: Dataset, encoder: Encoder, items: np.ndarray, names: tuple[str, ...]) -> Dataset:
    schema = replace(found.training.schema, encoder=encoder, item_columns=names)
    return replace(found, training=replace(found.training, schema=schema, items=items))


def open_images(path: Path, options: ReadOptions) -> Dataset:
    """The images below a folder. Folders such as ``train`` and ``test`` mark a split."""
    if options.named or options.drop or options.keep or options.features or options.text_column:
        raise ValueError(f"{path} is a folder of images, which has no columns to name; list its images in a table")
    path = path.resolve()
    names = image_files(path)
    tops = {name.partition("/")[0] for name in names}
    parts = {part_name(top): [top] for top in sorted(tops)}
    if len(parts) > 1 and not any(map(base_name, tops)):
        return read_parts(path.name, parts, lambda part, how: _read_images(path, part[0], names, how), options)
    return _read_images(path, "", names, options)


def _read_images(path: Path, part: str, names: list[str], options: ReadOptions) -> Dataset:
    """The images below one ``part`` of the folder. The first level of folders at which they differ gives the labels."""
    names = [name for name in names if Path(name).is_relative_to(part)]
    folders = [Path(name).parent.relative_to(part).parts for name in names]
    depth = next((depth for depth, level in enumerate(zip_longest(*folders)) if len(set(level)) > 1), -1)
    loose = [name for name, parts in zip(names, folders, strict=True) if not parts[depth:]]
    if loose and options.labelled:
        fault = NoLabels if loose == names else ValueError
        raise fault(f"{loose[0]} in {path} has no label; put each image in its class's folder, or give `labels`")
    is_labelled = not loose and (options.labelled or options.by_name)
    vectors = {"labels": np.array([parts[depth] for parts in folders])} if is_labelled else {}
    return embedded_dataset(path, np.array(names, object), ("path",), options, vectors, {})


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


def read_embedded(file: str, arrays: dict[str, Stored], options: ReadOptions) -> Dataset:
    """The rows that `write_embedded` wrote. Their ids, groups and times need no naming."""
    with reading(file):
        fields, names, columns, items = json.loads(arrays.pop(EMBEDDED).whole(options).item())
        encoder = Encoder(*fields)
    options.schema.check_encoder(encoder, file)
    if options.asks_for_items and not options.like:
        raise ValueError(f"{file} was embedded already, by {encoder}; leave out `encoder` and `text_column`")
    if options.labelled and "labels" not in arrays:
        raise NoLabels(f"{file} holds no labels; give a file of them with `labels`, or embed with `label_column`")
    keywords = {"ids": "id_column", "groups": "group_column", "times": "time_column"}
    roles: Any = {keyword: getattr(options, keyword) or role for role, keyword in keywords.items() if role in arrays}
    found = read_arrays(file, arrays, replace(options, **roles))
    data = replace(found.training, columns={role: tuple(found) for role, found in columns.items()})
    return _with_items(replace(found, training=data), encoder, as_items(items), tuple(names))
