"""AnnData's .h5ad files: cells by genes in ``X``, embeddings in ``obsm``, and what is known of each cell in ``obs``."""

import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from metricknn.data.labels import as_text
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.faults import reading
from metricknn.data.readers.hdf5 import open_hdf5
from metricknn.data.readers.options import ReadOptions


def open_h5ad(path: Path, options: ReadOptions) -> Any:
    """``X`` unless ``options.features`` names another matrix. The genes name its columns, and the cells its rows."""
    stored = open_hdf5(path, options)
    if options.is_table:
        return stored
    with reading(path), import_module("h5py").File(path) as file:
        keys = [key for key in ("obs", "var", "raw/var") if key in file]
        index = {key: stored.pop(f"{key}/{as_text(file[key].attrs.get('_index'))}", None) for key in keys}
    arrays = {name: array for name, array in stored.items() if re.fullmatch(r"(obs|obsm)/[^/]+", name)}
    for name in filter(re.compile(r"(raw/)?X|layers/[^/]+").fullmatch, stored):
        genes = index.get("raw/var" if name == "raw/X" else "var")
        names = tuple(map(str, genes.vector(options))) if genes and genes.shape == stored[name].shape[1:] else None
        arrays["raw" if name == "raw/X" else name] = replace(stored[name], names=names)
    notes = []
    texts = [name for name, array in arrays.items() if name.startswith("obs/") and array.dtype == object]
    named = [name for name in arrays if fold(name.removeprefix("obs/")) in LABEL_NAMES]
    if options.labelled and not (options.label_column or named) and len(texts) == 1:
        options = replace(options, label_column=texts[0])
        notes.append(f"{path.name}: took {texts[0]!r} for the labels; `label_column` picks another.")
    embeddings = [name for name in arrays if name.startswith("obsm/")]
    if "X" in arrays and embeddings and not options.features:
        notes.append(f"{path.name}: the features are 'X'; `features` picks another, such as {embeddings[0]!r}.")
    found = read_arrays(path.name, arrays, replace(options, samples="rows")).noting(*notes)
    if found.ids is None and (cells := index.get("obs")):
        return replace(found, training=replace(found.training, ids=cells.vector(options)))
    return found
