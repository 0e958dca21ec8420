"""AnnData's .h5ad files: cells by genes in ``X``, embeddings in ``obsm``, and what is known of each cell in ``obs``."""

import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from metricknn.data.labels import as_text
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.containers import choose_table
from metricknn.data.readers.faults import reading
from metricknn.data.readers.hdf5 import open_hdf5
from metricknn.data.readers.options import FileRows, ReadOptions


def read_h5ad(path: Path, options: ReadOptions) -> FileRows:
    """``X`` unless ``options.features`` names another matrix. The cells' names are the identifiers."""
    stored = open_hdf5(path)
    with reading(path), import_module("h5py").File(path) as file:
        index = {key: as_text(file[key].attrs.get("_index")) for key in ("obs", "var") if key in file}
    cells = stored.pop(f"obs/{index.get('obs')}", None)
    genes = stored.pop(f"var/{index.get('var')}", None)
    arrays = {
        "raw" if name == "raw/X" else name: array
        for name, array in stored.items()
        if name in ("X", "raw/X") or re.fullmatch(r"(obs|obsm|layers)/[^/]+", name)
    }
    notes = []
    texts = [name for name, array in arrays.items() if name.startswith("obs/") and array.dtype == object]
    named = [name for name in arrays if fold(name.removeprefix("obs/")) in LABEL_NAMES]
    if options.labelled and not (options.label_column or named) and len(texts) == 1:
        options = replace(options, label_column=texts[0])
        notes.append(f"{path.name}: took {texts[0]!r} for the labels; `label_column` picks another.")
    table = choose_table(path.name, arrays, replace(options, samples="rows")).noting(*notes)
    if cells and table.ids is None:
        table = replace(table, ids=cells.vector(options))
    embeddings = [name for name in arrays if name.startswith("obsm/")]
    if "X" in arrays and embeddings and not options.features:
        table = table.noting(f"{path.name}: the features are 'X'; `features` picks another, such as {embeddings[0]!r}.")
    if genes and genes.shape == table.features.shape[1:]:
        table = replace(table, feature_names=tuple(map(str, genes.vector(options))))
    if options.names and table.feature_names not in (None, options.names):
        raise ValueError(
            f"the genes of {path.name} differ from the references' features, or are in another order; "
            "select the same ones first, as adata[:, references.var_names] does"
        )
    return table
