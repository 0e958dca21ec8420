"""The model file: one uncompressed ``.npz`` with no pickles. docs/models.md lists its arrays.

Every later release must read version 1. A change that an older reader would misread needs a higher version.
"""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from metricknn import __version__
from metricknn.data.files import FilePath, atomic_output
from metricknn.data.label_json import labels_from_json, labels_to_json
from metricknn.data.labels import Labels
from metricknn.data.npy_output import write_npy
from metricknn.data.readers import Layout
from metricknn.data.readers.faults import check_input
from metricknn.data.readers.numpy_files import open_npz
from metricknn.data.readers.stored import Stored
from metricknn.data.rows import Rows
from metricknn.data.validation import check_count, check_rows
from metricknn.search import Metric, Vote
from metricknn.transforms.normalization import COLUMN_STEPS, Normalization, Step, parse_norm
from metricknn.transforms.projection import Projection

FORMAT_VERSION = 1


def write_model(
    path: FilePath,
    *,
    references: Rows,
    labels: Labels,
    projection: Projection,
    metric: Metric,
    k: int,
    vote: Vote,
    feature_names: tuple[str, ...] | None,
    ids: np.ndarray | None,
) -> None:
    """Write a model's parts. The references go block by block, so they need not fit in memory."""
    if metric.custom:
        raise ValueError("a model with your own distance function cannot be saved; keep it in Python, or name a metric")
    settings = {
        "written_by": f"metricknn {__version__}",
        "k": int(k),
        "metric": {
            "name": metric.name,
            "p": metric.p,
            "smoothing": metric.smoothing,
            "matrix": metric.matrix is not None,
        },
        "vote": asdict(vote) | {"temperature": float(vote.temperature)},
        "before": projection.before.name,
        "after": projection.after.name,
        "projected": projection.matrix is not None,
        "method": projection.method,
        "notes": projection.notes,
        "feature_names": feature_names,
    }
    arrays = {
        "format_version": np.array(FORMAT_VERSION, np.int64),
        "settings": np.array(json.dumps(settings).encode()),
        "codes": np.asarray(labels.codes, np.int32),
        **_label_arrays("classes", labels.classes),
        **_label_arrays("ids", ids),
        **_projection_arrays(projection),
        **({} if metric.matrix is None else {"metric_matrix": metric.matrix}),
    }
    with atomic_output(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A bare ZipInfo has a fixed date, so that one model always gives the same bytes.
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)
        with archive.open(zipfile.ZipInfo("references.npy"), "w", force_zip64=True) as file:
            write_npy(file, references)


def _label_arrays(name: str, values: np.ndarray | None) -> dict[str, np.ndarray]:
    if values is None:
        return {}
    return {f"{name}_json": np.array(labels_to_json(values).encode())} if values.dtype.hasobject else {name: values}


def _projection_arrays(projection: Projection) -> dict[str, np.ndarray]:
    arrays = {"mean": projection.mean, "matrix": projection.matrix}
    if projection.matrix is not None and projection.mean is None:
        arrays["mean"] = np.zeros(projection.features)
    for side, chain in {"before": projection.before, "after": projection.after}.items():
        for number, step in enumerate(chain.steps):
            arrays |= {f"{side}_{number}_shift": step.shift, f"{side}_{number}_scale": step.scale}
    arrays |= {f"history_{name}": curve for name, curve in projection.history.items()}
    return {name: array for name, array in arrays.items() if array is not None}


def read_model(path: FilePath, memory: int | str | None) -> dict[str, Any]:
    """A model's parts, each checked against the others."""
    check_input(Path(path))
    stored, layout = open_npz(Path(path)), Layout(memory=memory)
    if "format_version" not in stored:
        raise ValueError(f"{path} is not a metricknn model; make one with the -o of eval, learn or tune")
    version = stored["format_version"].whole(layout)
    if version.shape == () and version.dtype.kind in "iu" and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has model format version {version}, which is newer than the version {FORMAT_VERSION} "
            f"that metricknn {__version__} reads; upgrade metricknn"
        )
    # Only the references can stay on disk, so the bound is not held against the rest.
    arrays: dict[str, Any] = {name: _read(name, array, layout) for name, array in stored.items()}
    try:
        _expect(version.tolist() == FORMAT_VERSION, "format_version")
        return _parts(arrays, json.loads(arrays["settings"].item()))
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged model ({fault}); copy it again, or make a new one") from error


def _read(name: str, array: Stored, layout: Layout) -> Rows:
    return array.rows(layout) if name == "references" else array.whole(Layout())


def _parts(arrays: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    references = check_rows(arrays["references"], "references")
    rows, features = references.shape
    codes, names = arrays["codes"], settings["feature_names"]
    classes, ids = _labels(arrays, "classes"), _labels(arrays, "ids") if {"ids", "ids_json"} & set(arrays) else None
    _expect(
        codes.shape == (rows,) and codes.dtype.kind == "i" and 0 <= codes.min() <= codes.max() < len(classes), "codes"
    )
    _expect(ids is None or len(ids) == rows, "ids")
    _expect(names is None or len(names) == features, "feature_names")
    _expect(check_count("k", settings["k"]) <= rows, "k")
    projection, metric = _projection(arrays, settings, features), settings["metric"]
    matrix = _numbers(arrays, "metric_matrix", (projection.dim,) * 2) if metric["matrix"] else None
    return {
        "references": references,
        "labels": Labels(codes.astype(np.int32), classes),
        "projection": projection,
        "metric": Metric.of(metric["name"], p=metric["p"], matrix=matrix, smoothing=metric["smoothing"]),
        "k": settings["k"],
        "vote": Vote(settings["vote"]["name"], settings["vote"]["temperature"], settings["vote"]["ties"]),
        "feature_names": None if names is None else tuple(map(str, names)),
        "ids": ids,
    }


def _labels(arrays: dict[str, Any], name: str) -> np.ndarray:
    values = labels_from_json(arrays[f"{name}_json"].item()) if f"{name}_json" in arrays else arrays[name]
    _expect(values.ndim == 1, name)
    return values


def _projection(arrays: dict[str, Any], settings: dict[str, Any], features: int) -> Projection:
    matrix = mean = None
    if settings["projected"]:
        matrix = _numbers(arrays, "matrix", (max(len(arrays["matrix"]), 1), features))
        mean = _numbers(arrays, "mean", (features,))
    before = _chain(arrays, "before", settings["before"], features)
    after = _chain(arrays, "after", settings["after"], features if matrix is None else len(matrix))
    history = {name.removeprefix("history_"): curve for name, curve in arrays.items() if name.startswith("history_")}
    # No row is known to have been held out, so a later `evaluate` will not take any for validation.
    held_out = None if settings["method"] is None else np.empty(0, np.int64)
    notes = tuple(map(str, settings["notes"]))
    return Projection(features, before, mean, matrix, after, settings["method"], history, notes, held_out)


def _chain(arrays: dict[str, Any], side: str, norm: str, width: int) -> Normalization:
    steps = []
    for number, name in enumerate(parse_norm(norm)):
        parts = ("shift", "scale") if name in COLUMN_STEPS else ()
        steps.append(Step(name, *(_numbers(arrays, f"{side}_{number}_{part}", (width,)) for part in parts)))
    return Normalization(tuple(steps))


def _numbers(arrays: dict[str, Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
    _expect(arrays[name].shape == shape and np.isfinite(arrays[name]).all(), name)
    return arrays[name].astype(np.float64)


def _expect(holds: bool, name: str) -> None:
    if not holds:
        raise ValueError(f"{name!r} does not fit the rest")
