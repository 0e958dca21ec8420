"""A model's `transform` as an ONNX graph. Each kind of step has one function in `WRITERS`."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from metricknn import __version__
from metricknn.data.extras import import_extra
from metricknn.data.files import FilePath, atomic_output
from metricknn.data.validation import check_choice
from metricknn.transforms import Projection
from metricknn.transforms.encoding import ScaledTableEncoding, TableEncoding
from metricknn.transforms.linear import Linear
from metricknn.transforms.network import Network
from metricknn.transforms.scaling import Center, Sqrt, UnitRows, ZScore

# Old enough for any runtime in use.
_OPSET = 17
_IR_VERSION = 8


class Graph:
    """Nodes and constants in one float type. A value is known by its name."""

    def __init__(self, dtype: str) -> None:
        self.onnx = import_extra("onnx", "onnx", "exporting to ONNX")
        self.dtype = np.dtype(dtype)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and give its result. An input is a name, or else the numbers of a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"{operator}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def row_sums(self, rows: str) -> str:
        """Shaped (n, 1)."""
        return self("ReduceSum", rows, self._named(np.array([1], np.int64)))

    def divided(self, rows: str, divisors: str) -> str:
        """The rows over the divisors, but as they are where a divisor is 0."""
        return self("Div", rows, self("Add", divisors, self("Sub", 1, self("Sign", divisors))))

    def _constant(self, value: Any) -> str:
        with np.errstate(over="ignore"):
            rounded = np.asarray(value, self.dtype)
        largest = np.abs(rounded).max()
        if np.any(value) and not np.finfo(self.dtype).tiny <= largest < np.inf:
            raise ValueError(f'the model holds numbers beyond {self.dtype}\'s range; export it with `dtype="float64"`')
        return self._named(rounded)

    def _named(self, array: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name


def _unit_rows(graph: Graph, rows: str, step: UnitRows) -> str:
    # As in the search, dividing by the largest entry first keeps the powers in range.
    rows = graph.divided(rows, graph("ReduceMax", graph("Abs", rows), axes=[1]))
    if step.p == math.inf:
        return rows
    total = graph.row_sums(graph("Pow", graph("Abs", rows), step.p))
    return graph.divided(rows, graph("Pow", total, 1 / step.p))


def _center(graph: Graph, rows: str, step: Center) -> str:
    return graph("Div", graph("Sub", rows, step.shift), step.scale)


def _sqrt(graph: Graph, rows: str, step: Sqrt) -> str:
    return graph("Mul", graph("Sign", rows), graph("Sqrt", graph("Abs", rows)))


def _linear(graph: Graph, rows: str, step: Linear) -> str:
    centred = rows if step.mean is None else graph("Sub", rows, step.mean)
    return graph("MatMul", centred, step.matrix.T)


def _network(graph: Graph, rows: str, step: Network) -> str:
    centred = graph("Sub", rows, step.mean)
    units = centred
    for layer, bias in zip(step.layers[:-1], step.biases, strict=True):
        sums = graph("Add", graph("MatMul", units, layer.T), bias)
        gates = graph("Min", graph("Max", graph("Add", graph("Mul", sums, 0.25), 0.5), 0), 1)
        units = graph("Mul", sums, gates)
    return graph("Add", graph("MatMul", centred, step.matrix.T), graph("MatMul", units, step.layers[-1].T))


def _filled(graph: Graph, rows: str, step: TableEncoding) -> str:
    """A gap is given as NaN."""
    if step.text:
        raise ValueError(
            "the model takes a table with text columns, and ONNX rows hold only numbers; "
            "map rows with the model's transform instead"
        )
    return graph("Where", graph("IsNaN", rows), step.medians, rows)


def _filled_and_scaled(graph: Graph, rows: str, step: ScaledTableEncoding) -> str:
    return graph("Div", graph("Sub", _filled(graph, rows, step), step.mean), step.deviation)


WRITERS: dict[type, Callable[[Graph, str, Any], str]] = {
    UnitRows: _unit_rows,
    Center: _center,
    ZScore: _center,
    Sqrt: _sqrt,
    Linear: _linear,
    Network: _network,
    TableEncoding: _filled,
    ScaledTableEncoding: _filled_and_scaled,
}


def write_onnx(path: FilePath, chain: Projection, dtype: str) -> None:
    """Write the graph atomically. Its metadata names the distance to use, and any feature names."""
    if Path(path).suffix.lower() == ".faiss":
        raise ValueError(f"export writes ONNX, so {path} would be no index; end it in .onnx, or use a model's to_faiss")
    graph = Graph(check_choice("`dtype`", dtype, ("float32", "float64")))
    helper = graph.onnx.helper
    result = "rows"
    for step in chain.steps:
        if type(step) not in WRITERS:
            raise ValueError(f"the step {step.name} has no form in ONNX; map rows with the model's transform instead")
        result = WRITERS[type(step)](graph, result, step)
    graph.nodes.append(helper.make_node("Identity", [result], ["embeddings"]))
    element = helper.np_dtype_to_tensor_dtype(graph.dtype)
    inputs = [helper.make_tensor_value_info("rows", element, ["n", chain.schema.width])]
    outputs = [helper.make_tensor_value_info("embeddings", element, ["n", chain.dim])]
    written = helper.make_model(
        helper.make_graph(graph.nodes, "transform", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="metricknn",
        producer_version=__version__,
    )
    facts = {"distance": chain.index_distance}
    if chain.schema.names is not None:
        facts["feature_names"] = json.dumps(chain.schema.names)
    helper.set_model_props(written, facts)
    with atomic_output(path) as draft:
        draft.write_bytes(written.SerializeToString())
