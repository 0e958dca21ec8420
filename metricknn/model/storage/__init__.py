"""The model file: one uncompressed ``.npz`` with no pickles.

`layout` states what the current version holds, as a tree of plain values and arrays, and `tree` puts such a tree into
JSON and named arrays. Every earlier version has a module that reads its file as the current tree.
"""

import json
import zipfile
from typing import Any

import numpy as np

from metricknn import __version__
from metricknn.data.files import FilePath, atomic_output
from metricknn.data.readers import npz_arrays
from metricknn.data.readers.options import ReadOptions
from metricknn.data.row_output import write_npy
from metricknn.data.rows import Rows
from metricknn.data.schema import Schema
from metricknn.data.sparse import is_sparse, read_sparse
from metricknn.model.model import Model
from metricknn.model.storage import format_1, format_2, layout, tree
from metricknn.model.storage.tree import UnknownPart
from metricknn.transforms import Projection

FORMAT_VERSION = 3

_TREES = {
    1: format_1.read_tree,
    2: format_2.read_tree,
    3: lambda settings, arrays: tree.restore(settings["model"], arrays),
}
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def save(saved: Model | Projection, path: FilePath) -> None:
    """Write a model or a projection atomically. Dense references go block by block, so they need not fit in memory."""
    arrays: dict[str, Any] = {"format_version": np.array(FORMAT_VERSION, np.int64)}
    if isinstance(saved, Model):
        parts, references = {"model": layout.model_tree(saved)}, _stored_references(saved.references)
    else:
        parts, references = {"projection": layout.chain_tree(saved)}, {}
    settings = {name: tree.describe(part, "", arrays) for name, part in parts.items()}
    arrays["settings"] = np.array(json.dumps({"written_by": f"metricknn {__version__}"} | settings).encode())
    arrays |= references
    with atomic_output(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            # A bare ZipInfo has a fixed date, so that one model always gives the same bytes.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                if name == "references":
                    write_npy(file, array)
                else:
                    np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)


def is_model(path: FilePath) -> bool:
    """Whether the file is a saved model, and not data."""
    return "format_version" in npz_arrays(path)


def load(path: FilePath, *, memory: int | str | None = None) -> Model | Any:
    """The model or the projection that its ``save`` wrote. References that are large beside ``memory`` stay on disk."""
    stored = npz_arrays(path)
    if "format_version" not in stored:
        raise ValueError(
            f"{path} is not a metricknn model, but data; give a model that evaluate, learn or tune has saved"
        )
    version = stored["format_version"].whole(ReadOptions()).tolist()
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has model format version {version}, which is newer than the version {FORMAT_VERSION} "
            f"that metricknn {__version__} reads; upgrade metricknn"
        )
    # Only the references can stay on disk, so the bound is not held against the rest.
    arrays: dict[str, Any] = {
        name: array.rows(ReadOptions(memory=memory)) if name == "references" else array.whole(ReadOptions())
        for name, array in stored.items()
    }
    try:
        if version not in _TREES:
            raise ValueError(f"there is no format version {version!r}")
        settings = json.loads(arrays["settings"].item())
        if "projection" in settings:
            projection = layout.chain_of(tree.restore(settings["projection"], arrays))
            projection.width(projection.schema.width)
            return projection
        arrays["references"] = _references(arrays)
        return layout.model_of(_TREES[version](settings, arrays), arrays["references"])
    except UnknownPart as part:
        raise ValueError(
            f"{path} needs the part {part}, which metricknn {__version__} does not have; upgrade metricknn or, "
            "if it is a transform of your own, put it in metricknn.TRANSFORMS before loading"
        ) from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged model ({fault}); copy it again, or make a new one") from error


def _stored_references(rows: Rows) -> dict[str, Any]:
    if not is_sparse(rows):
        return {"references": rows}
    matrix = read_sparse(rows)
    return {f"references.{part}": getattr(matrix, part) for part in _SPARSE_PARTS}


def _references(arrays: dict[str, Any]) -> Rows:
    if "references.data" not in arrays:
        return Schema.read_plain(arrays["references"], "references")[1]
    from scipy.sparse import csr_array

    *entries, shape = (arrays[f"references.{part}"] for part in _SPARSE_PARTS)
    return Schema.read_plain(csr_array(tuple(entries), shape=tuple(shape)), "references")[1]
