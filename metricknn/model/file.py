"""The model file: one uncompressed ``.npz`` with no pickles. docs/models.md describes it.

Every later release must read versions 1 and 2. A new part, or a new field of one, needs no new version.
"""

import json
import zipfile
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from metricknn import __version__
from metricknn.data.files import FilePath, atomic_output
from metricknn.data.labels import Labels
from metricknn.data.npy_output import write_npy
from metricknn.data.readers import ReadOptions
from metricknn.data.readers.numpy_files import open_npz
from metricknn.data.readers.signatures import file_format
from metricknn.data.rows import Rows
from metricknn.data.sparse import is_sparse, read_sparse
from metricknn.data.targets import Targets
from metricknn.data.validation import check_rows
from metricknn.model import format_1
from metricknn.model.parts import UnknownPart, describe, restore, restored_array, stored_array

FORMAT_VERSION = 2
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")
Built = TypeVar("Built")


def write_model(path: FilePath, references: Rows, labels: Labels, **parts: Any) -> None:
    """Write a model's rows and parts. The references go block by block, so they need not fit in memory."""
    arrays = {"format_version": np.array(FORMAT_VERSION, np.int64), "codes": np.asarray(labels.codes, np.int32)}
    arrays |= stored_array("classes", labels.classes)
    if isinstance(labels, Targets):
        parts["targets"] = {"task": labels.task, "names": labels.names}
    described = {name: describe(part, name, arrays) for name, part in parts.items() if part is not None}
    settings = {"written_by": f"metricknn {__version__}", "parts": described}
    if is_sparse(references):
        matrix = read_sparse(references)
        arrays |= {f"references.{part}": np.asarray(getattr(matrix, part)) for part in _SPARSE_PARTS}
    arrays["settings"] = np.array(json.dumps(settings).encode())
    with atomic_output(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A bare ZipInfo has a fixed date, so that one model always gives the same bytes.
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)
        if not is_sparse(references):
            with archive.open(zipfile.ZipInfo("references.npy"), "w", force_zip64=True) as file:
                write_npy(file, references)


def is_model(path: FilePath) -> bool:
    """Whether the file is a saved model, and not data."""
    return file_format(Path(path)) == "npz" and "format_version" in open_npz(Path(path))


def read_model(path: FilePath, memory: int | str | None, build: Callable[..., Built]) -> Built:
    """What ``build`` makes of the rows and parts, given as keywords. It checks them against each other."""
    if not is_model(path):
        raise ValueError(
            f"{path} is not a metricknn model, but data; give a model that evaluate, learn or tune has saved"
        )
    stored = open_npz(Path(path))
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
        parts = _parts(version, arrays)
        labels = _labels(arrays, parts.pop("targets", None))
        if unknown := set(parts) - set(signature(build).parameters):
            raise UnknownPart(repr(min(unknown)))
        return build(references=_references(arrays), labels=labels, **parts)
    except UnknownPart as part:
        raise ValueError(
            f"{path} needs the part {part}, which metricknn {__version__} does not have; upgrade metricknn or, "
            "if it is a transform of your own, put it in metricknn.TRANSFORMS before loading"
        ) from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged model ({fault}); copy it again, or make a new one") from error


def _parts(version: object, arrays: dict[str, Any]) -> dict[str, Any]:
    settings = json.loads(arrays["settings"].item())
    if version == 1:
        return format_1.read_parts(settings, arrays)
    if version == 2:
        return restore({"fields": settings["parts"]}, arrays)
    raise ValueError(f"there is no format version {version!r}")


def _references(arrays: dict[str, Any]) -> Rows:
    if "references.data" not in arrays:
        return check_rows(arrays["references"], "references")
    from scipy.sparse import csr_array

    *entries, shape = (arrays[f"references.{part}"] for part in _SPARSE_PARTS)
    return check_rows(csr_array(tuple(entries), shape=tuple(shape)), "references")


def _labels(arrays: dict[str, Any], targets: dict[str, Any] | None) -> Labels:
    codes = arrays["codes"]
    classes = restored_array("classes", arrays)
    if (
        codes.dtype.kind != "i"
        or not (targets or classes.ndim == 1)
        or not 0 <= codes.min() <= codes.max() < len(classes)
    ):
        raise ValueError("its codes do not fit its classes")
    codes = codes.astype(np.int32)
    return Labels(codes, classes) if targets is None else Targets(codes, classes, **targets)
