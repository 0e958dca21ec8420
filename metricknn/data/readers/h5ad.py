"""AnnData's .h5ad files, which are HDF5 with a layout of their own."""

import re
from dataclasses import replace
from importlib import import_module

from metricknn.data.labels import as_text
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.contents import Dataset
from metricknn.data.readers.hdf5 import open_hdf5
from metricknn.data.readers.source import Source, reading
from metricknn.data.readers.stored import Arrays


def open_h5ad(source: Source) -> Arrays | Dataset:
    """AnnData: cells by genes in ``X``, embeddings in ``obsm``, and what is known of each cell in ``obs``.

    The rows are ``X`` unless ``features`` names another matrix. The genes name its columns, and the cells its rows.
    """
    stored = open_hdf5(source)
    if source.is_table:
        return stored
    with reading(source.path), import_module("h5py").File(source.path) as file:
        keys = [key for key in ("obs", "var", "raw/var") if key in file]
        index = {key: stored.pop(f"{key}/{as_text(file[key].attrs.get('_index'))}", None) for key in keys}
    arrays = {name: array for name, array in stored.items() if re.fullmatch(r"(obs|obsm)/[^/]+", name)}
    for name in filter(re.compile(r"(raw/)?X|layers/[^/]+").fullmatch, stored):
        genes = index.get("raw/var" if name == "raw/X" else "var")
        names = tuple(map(str, genes.vector(source))) if genes and genes.shape == stored[name].shape[1:] else None
        arrays["raw" if name == "raw/X" else name] = replace(stored[name], names=names)
    notes = []
    texts = [name for name, array in arrays.items() if name.startswith("obs/") and array.dtype == object]
    named = [name for name in arrays if fold(name.removeprefix("obs/")) in LABEL_NAMES]
    if source.labelled and not (source.label_column or named) and len(texts) == 1:
        source = replace(source, label_column=texts)
        notes.append(f"{source.name}: took {texts[0]!r} for the labels; `label_column` picks another.")
    embeddings = [name for name in arrays if name.startswith("obsm/")]
    if "X" in arrays and embeddings and not (source.features or source.like):
        notes.append(f"{source.name}: the features are 'X'; `features` picks another, such as {embeddings[0]!r}.")
    found = read_arrays(replace(source, samples="rows"), arrays).noting(*notes)
    if found.ids is None and (cells := index.get("obs")):
        return replace(found, training=replace(found.training, ids=cells.vector(source)))
    return found
