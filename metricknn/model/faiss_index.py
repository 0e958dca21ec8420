"""A model as a flat Faiss index, with its steps in front, so that the index takes raw rows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.files import FilePath, atomic_output
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, block_rows, blocks, read
from metricknn.data.sparse import announce_dense
from metricknn.model.model import Model
from metricknn.transforms.linear import Linear
from metricknn.transforms.scaling import Center, UnitRows, ZScore
from metricknn.transforms.transform import Transform

_METRICS = {
    "euclidean": "METRIC_L2",
    "sqeuclidean": "METRIC_L2",
    "manhattan": "METRIC_L1",
    "chebyshev": "METRIC_Linf",
    "minkowski": "METRIC_Lp",
    "cosine": "METRIC_INNER_PRODUCT",
    "correlation": "METRIC_INNER_PRODUCT",
    "inner-product": "METRIC_INNER_PRODUCT",
    "canberra": "METRIC_Canberra",
    "bray-curtis": "METRIC_BrayCurtis",
}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def build_index(model: Model) -> Any:
    """An ``IndexPreTransform`` that holds the references; for packed bits, an ``IndexBinaryFlat``."""
    faiss = import_extra("faiss", "faiss-cpu", "making a Faiss index")
    metric = model.index_metric
    if metric.name == "packed-hamming" and not model.index_chain.steps:
        return _filled(faiss.IndexBinaryFlat(8 * model.data.schema.width), model, np.uint8)
    name = _NAMED_POWERS.get(metric.p or 0, metric.name)
    if name not in _METRICS:
        raise ValueError(
            f"Faiss has no {metric.label} distance that ranks as the model's does; search with the model itself, "
            f"or make one under {', '.join(_METRICS)} or mahalanobis"
        )
    mapped = model.view(model.data)
    _check_size(model, mapped, name)
    _check_zeros(mapped, name)
    width = model.data.schema.width
    chain: list[Any] = []
    for step in _steps(model, mapped, name):
        chain += _faiss_steps(faiss, step, width)
        width = step.width(width)
    flat = faiss.IndexFlat(width, getattr(faiss, _METRICS[name]))
    flat.metric_arg = metric.p or 0
    index = faiss.IndexPreTransform(flat)
    for faiss_step in reversed(chain):
        index.prepend_transform(faiss_step)
    return _filled(index, model, np.float32)


def write_index(path: FilePath, index: Any) -> None:
    """Write what `build_index` gave, atomically, for ``faiss.read_index`` or ``faiss.read_index_binary``."""
    faiss = import_extra("faiss", "faiss-cpu", "writing a Faiss index")
    serialize = faiss.serialize_index_binary if isinstance(index, faiss.IndexBinary) else faiss.serialize_index
    with atomic_output(path) as draft:
        draft.write_bytes(serialize(index))


def _steps(model: Model, mapped: Rows, name: str) -> list[Transform]:
    """The model's steps, and then those that bring its metric to one that Faiss has."""
    steps = list(model.index_chain.steps)
    dim = mapped.shape[1]
    if _METRICS[name] == "METRIC_L2":
        # Faiss expands the square, which in float32 loses rows that lie close together and far from the origin.
        middle = read(mapped, slice(0, block_rows(dim))).mean(axis=0, dtype=np.float64)
        steps.append(Center(middle, np.ones(dim)))
    if name == "correlation":
        # Taking off the first entry before the mean leaves a constant row at exactly zero.
        steps.append(Linear(np.eye(dim) - np.eye(1, dim)))
        steps.append(Linear(np.eye(dim) - 1 / dim))
    if name in ("cosine", "correlation"):
        while steps and isinstance(steps[-1], UnitRows):  # no angle depends on a row's length
            steps.pop()
        steps.append(UnitRows(2.0))
    return steps


def _faiss_steps(faiss: Any, step: Transform, width: int) -> Iterator[Any]:
    shift = None
    matrix = None
    if isinstance(step, Linear):
        shift = step.mean
        matrix = step.matrix
    elif isinstance(step, Center) and step.scale is not None:
        shift = step.shift
        matrix = None if (step.scale == 1).all() else np.diag(1 / step.scale)
    elif isinstance(step, UnitRows) and step.p == 2:
        yield faiss.NormalizationTransform(width, 2.0)
    else:
        what = "a table's encoding" if step.encodes else f"the step {step.name}"
        raise ValueError(
            f"Faiss cannot apply {what}; map references and queries with the model's transform, "
            "and build a plain index of those"
        )
    # The shift is a step of its own, since as the matrix's bias it would cancel in float32.
    if shift is not None:
        yield _trained(faiss, faiss.CenteringTransform(width), "mean", shift)
    if matrix is not None:
        yield _trained(faiss, faiss.LinearTransform(width, len(matrix), False), "A", matrix)


def _trained(faiss: Any, step: Any, field: str, values: np.ndarray) -> Any:
    faiss.copy_array_to_vector(_rounded(np.atleast_2d(values), np.float32).ravel(), getattr(step, field))
    step.is_trained = True
    return step


def _check_size(model: Model, mapped: Rows, name: str) -> None:
    """Faiss holds every row dense, and scales or centres a row only by a square matrix."""
    count, dim = mapped.shape
    size = 4 * count * dim
    if name == "correlation" or any(isinstance(step, ZScore) for step in model.index_chain.steps):
        size += 24 * model.data.schema.width**2
    what = f"a Faiss index of {count:,} rows by {dim:,} features"
    require_memory(size, what, "make a model of fewer features, or search with the model itself")
    announce_dense(mapped, "a Faiss index")


def _check_zeros(mapped: Rows, name: str) -> None:
    """Where both rows are zero, Faiss takes these two distances to be NaN."""
    if name not in ("canberra", "bray-curtis"):
        return
    for _, block in blocks(mapped):
        if not (block.all() if name == "canberra" else block.any(axis=1).all()):
            raise ValueError(f"Faiss's {name} distance divides by the references' zeros; search with the model itself")


def _filled(index: Any, model: Model, dtype: type) -> Any:
    for _, block in blocks(model.references):
        index.add(_rounded(block, dtype))
    return index


def _rounded(values: np.ndarray, dtype: type) -> np.ndarray:
    with np.errstate(over="ignore"):
        rounded: np.ndarray = np.ascontiguousarray(values, dtype)
    if not np.isfinite(rounded).all():
        raise ValueError("the model holds numbers beyond the range of Faiss's float32; scale the features down")
    return rounded
