"""What the loop trains: a matrix, or a residual network around one."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metricknn.learning.start import leading_axes, median_distance, read_float32
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.transforms.network import activation

_OUTPUT_GAIN = 0.2
"""The hidden layers work on values of variance 1, and embeddings are far smaller. So one learning rate suits all."""


class Weights(NamedTuple):
    """All that is trained: a matrix, the layers of any residual network around it, and the loss's own parameters.

    The layers are a `Network`'s, without the gains on the first and the last.
    """

    matrix: Array
    layers: list[Array]
    biases: list[Array]
    parameters: dict[str, Any]

    def embed(self, inputs: Array) -> Array:
        """The embeddings of a batch."""
        embeddings = _product(inputs, self.matrix)
        if not self.layers:
            return embeddings
        units = inputs / feature_spread(inputs.shape[1])
        for layer, bias in zip(self.layers, self.biases, strict=False):
            units = activation(_product(units, layer) + bias)
        return embeddings + _OUTPUT_GAIN * _product(units, self.layers[-1])

    def solution(self) -> Solution:
        """Their map in float64, on the host."""
        matrix, layers, biases = jax.tree.map(partial(np.array, dtype=np.float64), self[:3])
        if layers:
            layers[0] /= feature_spread(matrix.shape[1])
            layers[-1] *= _OUTPUT_GAIN
        parameters = jax.tree.map(np.array, self.parameters)
        return Solution(matrix, layers=tuple(layers), biases=tuple(biases), parameters=parameters)


def first_weights(data: TrainingSet, parameters: dict[str, np.ndarray]) -> Weights:
    """The identity, or for a smaller embedding the leading principal axes. A network adds next to nothing."""
    matrix = np.eye(data.dim, data.width, dtype=np.float32)
    if data.dim < data.width:
        sample = read_float32(data.start.rows(data.start.sample))
        matrix = leading_axes(sample, data.dim)
        if not data.schedule.paper:
            matrix /= median_distance(sample[:1000] @ matrix.T)
    hidden = data.schedule.hidden
    widths = pairwise((data.width, *hidden))
    layers = [data.rng.normal(0, inputs**-0.5, (outputs, inputs)) for inputs, outputs in widths]
    if hidden:
        output = np.zeros((data.dim, hidden[-1]))
        # The matrix leaves the outputs beyond its width at 0, where no distance has a gradient and they would stay.
        spare = output[data.width :]
        spare += data.rng.normal(0, 0.1 * hidden[-1] ** -0.5, spare.shape)
        layers.append(output)
    biases = [np.zeros(width) for width in hidden]
    return Weights(*jax.tree.map(partial(np.asarray, dtype=np.float32), (matrix, layers, biases, parameters)))


def feature_spread(width: int) -> float:
    """A feature's standard deviation, in rows that are about 1 apart."""
    return (2 * width) ** -0.5


def _product(rows: Array, matrix: Array) -> Array:
    return jnp.matmul(rows, matrix.T, precision="highest")  # a GPU would otherwise use TF32
