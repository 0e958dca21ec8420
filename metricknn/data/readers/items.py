"""Files of texts and images, which an encoder makes rows of: tables, and folders with a folder for each class."""

import json
import os
import warnings
from dataclasses import astuple, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.data import Data
from metricknn.data.encoders.encoder import NGRAMS, NGRAMS_NOTE, Encoder
from metricknn.data.encoders.images import image_files
from metricknn.data.files import FilePath, atomic_output
from metricknn.data.items import as_items
from metricknn.data.labels import NoLabels
from metricknn.data.names import fold, listing
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.contents import Dataset, base_name, dataset_of, part_name, read_parts, snake_case
from metricknn.data.readers.options import Names
from metricknn.data.readers.source import Source, reading
from metricknn.data.readers.stored import Arrays
from metricknn.data.rows import read
from metricknn.data.schema import Schema
from metricknn.data.sparse import is_sparse, read_sparse
from metricknn.data.tasks import task_named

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
        encoder = Encoder.of(source.encoder or encoder.name, source.prompt or encoder.prompt)
    source.schema.check_encoder(encoder, source.name, with_prompt=source.partly_labelled)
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
    folders = {name: Path(name).parent.parts for name in image_files(source.path)}
    depth = _first_difference(folders)
    tops = sorted({parts[depth] for parts in folders.values() if parts[depth:]})
    marks = {top: part_name(top) for top in tops if base_name(top) != snake_case(top)}
    are_nested = len({parts for parts in folders.values() if parts[depth:] and parts[depth] in marks}) > len(marks)
    if not _are_parts(tops, marks, are_nested):
        return _read_images(source, folders)
    split: dict[str, list[str]] = {}
    for top in tops:
        split.setdefault(marks.get(top, "other"), []).append(top)

    def read_part(part: Source, some: list[str]) -> Dataset:
        below = {name: parts[depth + 1 :] for name, parts in folders.items() if set(parts[depth:][:1]) & set(some)}
        return _read_images(part, below)

    return read_parts(source, split, read_part)


def _are_parts(tops: list[str], marks: dict[str, str], are_nested: bool) -> bool:
    """Whether these folders are a split's parts, given the ``marks`` of some and whether those hold further folders.

    Classes may be called train, test_tube or Val_Kilmer, but then their names differ in more than the mark.
    """
    are_alike = len(marks) == len(tops) or len(set(map(base_name, marks))) < len(marks)
    are_plain = not any(map(base_name, tops))
    return len(set(marks.values())) > 1 and (are_plain or (are_nested and are_alike and "train" in marks.values()))


def _first_difference(folders: dict[str, Names]) -> int:
    """The first level of folders at which the images differ, or else -1 for the last."""
    return next((depth for depth, level in enumerate(zip_longest(*folders.values())) if len(set(level)) > 1), -1)


def _read_images(source: Source, folders: dict[str, Names]) -> Dataset:
    """Images, given the folders above each. One level gives the labels: where they first differ, or known classes."""
    depth = _first_difference(folders)
    known = set(source.like.task.class_names) if source.like and source.like.labels else set()
    words = {name for name in known if not name.isdecimal()}  # folders within a new class are often numbered
    by_level = enumerate(zip_longest(*folders.values()))
    levels = [at for at, level in by_level if (words if 0 <= depth < at else known).intersection(level)]
    depth = levels[0] if levels and depth not in levels else depth
    loose = [name for name, parts in folders.items() if not parts[depth:]]
    if loose and source.labelled:
        raise (NoLabels if len(loose) == len(folders) else ValueError)(
            f"{loose[0]} in {source.path} has no label; put each image in its class's folder, or give `labels`"
        )
    labels = [parts[depth] for parts in folders.values() if not loose and source.reads("labels")]
    vectors = {"labels": np.array(labels)} if labels else {}
    notes = [f"{source.name}: the classes are the folders {listing(sorted(set(labels)))}."] if labels else []
    return embedded_dataset(source, np.array(list(folders), object), ("path",), vectors, {}).noting(*notes)


def write_embedded(found: Dataset, task: str | None, path: FilePath) -> None:
    """Write embedded rows as an ``.npz``, with all that is known about them and the ``task`` of their labels."""
    data: Any = found.training
    about = [astuple(data.schema.encoder), data.schema.item_columns, dict(data.columns), data.items.tolist(), task]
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
        fields, names, columns, items, task = json.loads(arrays.pop(EMBEDDED).whole(source).item())
        encoder = Encoder(*fields)
    source.schema.check_encoder(encoder, file, with_prompt=source.partly_labelled)
    known = source.schema.item_columns
    if known and names and list(map(fold, known)) != list(map(fold, names)) and not encoder.takes_images:
        warnings.warn(
            f"{file} was embedded from {listing(map(repr, names))}, but the references from "
            f"{listing(map(repr, known))}; unless that is meant, embed it again from the right column",
            stacklevel=2,
        )
    if source.asks_for_items and not source.like:
        raise ValueError(f"{file} was embedded already, by {encoder}; leave out `encoder` and `text_column`")
    if source.labelled and "labels" not in arrays:
        raise NoLabels(f"{file} holds no labels; give a file of them with `labels`, or embed with `label_column`")
    if source.labelled and source.kind is not task_named(task) and source.task is None:
        raise ValueError(f'the labels of {file} were not embedded as classes; give `task="{task}"`')
    keywords = {"ids": "id_column", "groups": "group_column", "times": "time_column"}
    roles: Any = {keyword: getattr(source, keyword) or role for role, keyword in keywords.items() if role in arrays}
    found = read_arrays(replace(source, **roles), arrays)
    columns = {role: tuple(titles) for role, titles in columns.items()}
    if found.training.labels and arrays["labels"].shape[1:] == (len(outputs := columns.get("labels", ())),):
        named = Data(arrays["labels"].whole(source), Schema(len(outputs), outputs))
        found = replace(found, training=replace(found.training, labels=source.read_labels(named, file, len(items))))
    return _with_items(found, encoder, as_items(items), tuple(names), columns)
