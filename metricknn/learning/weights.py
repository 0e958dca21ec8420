"""What the loop trains: a matrix, or a residual network around one."""

from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from metricknn.learning.start import leading_axes, median_distance, read_float32
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.transforms.network import activation

_OUTPUT_GAIN = 0.2
"""The hidden layers work on values of variance 1, and embeddings are far smaller. So one learning rate suits all."""


class NetworkWeights(NamedTuple):
    """The fields of a `Network`, without the gains on its first and last layers."""

    matrix: Array
    layers: tuple[Array, ...]
    biases: tuple[Array, ...]


Weights = Array | NetworkWeights


def first_weights(data: TrainingSet) -> Weights:
    """The identity, or for a smaller embedding the leading principal axes. A network adds next to nothing."""
    matrix = _first_matrix(data)
    if not data.hidden:
        return matrix  # type: ignore[return-value]
    widths = pairwise((data.rows.shape[1], *data.hidden))
    layers = [data.rng.normal(0, inputs**-0.5, (outputs, inputs)) for inputs, outputs in widths]
    output = np.zeros((data.dim, data.hidden[-1]))
    # The matrix leaves the outputs beyond its width at 0, where no distance has a gradient and they would stay.
    spare = output[data.rows.shape[1] :]
    spare += data.rng.normal(0, 0.1 * data.hidden[-1] ** -0.5, spare.shape)
    layers.append(output)
    biases = [np.zeros(width, np.float32) for width in data.hidden]
    return NetworkWeights(matrix, tuple(layer.astype(np.float32) for layer in layers), tuple(biases))  # type: ignore


def embed(weights: Weights, inputs: Array) -> Array:
    """The embeddings of a batch."""
    if not isinstance(weights, NetworkWeights):
        return _product(inputs, weights)
    units = inputs / feature_spread(inputs.shape[1])
    for layer, bias in zip(weights.layers, weights.biases, strict=False):
        units = activation(_product(units, layer) + bias)
    return _product(inputs, weights.matrix) + _OUTPUT_GAIN * _product(units, weights.layers[-1])


def as_solution(weights: Weights) -> Solution:
    """The weights' map in float64, on the host."""
    if not isinstance(weights, NetworkWeights):
        return Solution(np.array(weights, np.float64))
    layers = [np.array(layer, np.float64) for layer in weights.layers]
    layers[0] /= feature_spread(layers[0].shape[1])
    layers[-1] *= _OUTPUT_GAIN
    biases = tuple(np.array(bias, np.float64) for bias in weights.biases)
    return Solution(np.array(weights.matrix, np.float64), layers=tuple(layers), biases=biases)


def _first_matrix(data: TrainingSet) -> np.ndarray:
    width = data.rows.shape[1]
    if data.dim >= width:
        return np.eye(data.dim, width, dtype=np.float32)
    sample = read_float32(data.overview)
    axes = leading_axes(sample, data.dim)
    if not data.schedule.paper:
        axes /= median_distance(sample[:1000] @ axes.T)
    return axes.astype(np.float32)


def feature_spread(width: int) -> float:
    """A feature's standard deviation, in rows that are about 1 apart."""
    return (2 * width) ** -0.5


def _product(rows: Array, matrix: Array) -> Array:
    return jnp.matmul(rows, matrix.T, precision="highest")  # a GPU would otherwise use TF32
