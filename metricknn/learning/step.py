"""One compiled optimiser step, and the checks that a loss passes before it."""

import inspect
from collections.abc import Callable
from functools import partial
from traceback import walk_tb
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from metricknn.learning.losses import unit_rows
from metricknn.learning.methods import method_of
from metricknn.learning.supervision import Relations
from metricknn.learning.weights import Weights

# With these arguments it takes the same steps as PyTorch's RMSprop. The step multiplies in the learning rate.
_RMSPROP = optax.rmsprop(1.0, decay=0.99, eps=1e-8, eps_in_sqrt=False)


class Stepper:
    """A loss, bound to its settings and an optimiser, as functions of the `Weights`.

    All that the loop knows of a loss, built in or not, is read from its signature, which is ``declared``.
    """

    def __init__(self, loss: Callable[..., Array], cosine: bool, optimizer: Any, /, **settings: Any) -> None:
        if optimizer is None:
            optimizer = _RMSPROP
        if not isinstance(optimizer, optax.GradientTransformation):
            raise TypeError(f"`optimizer` must be an optax optimiser such as optax.adam(1e-3), but is {optimizer!r}")
        self.name = method_of(loss).name
        self.loss = partial(loss, **settings)
        self.declared = inspect.signature(self.loss).parameters
        self._cosine = cosine
        self._optimizer = optax.with_extra_args_support(optimizer)
        self.start = jax.jit(self._optimizer.init)
        self.step = jax.jit(self._step)

    def _step(self, weights: Weights, state: Any, inputs: Array, labels: Any, rates: Weights) -> tuple[Any, Any, Array]:
        """The weights after one step, the optimiser's state, and the loss beside a sum that is finite if all is.

        ``rates`` has a number for each field of the weights, and for each parameter.
        """
        objective = partial(self._objective, inputs, labels)
        value, gradient = jax.value_and_grad(objective)(weights)
        updates, state = self._optimizer.update(
            gradient, state, weights, value=value, grad=gradient, value_fn=objective
        )
        weights = optax.apply_updates(weights, jax.tree.map(optax.tree_utils.tree_scale, rates, updates))
        return weights, state, jnp.stack([value, optax.tree_utils.tree_sum(weights)])

    def _objective(self, inputs: Array, labels: Any, weights: Weights) -> Array:
        extras = {"inputs": inputs} if "inputs" in self.declared else {}
        embeddings = weights.embed(inputs)
        if self._cosine:
            embeddings = unit_rows(embeddings)
        try:
            value = self.loss(embeddings, labels, **extras, **weights.parameters)
        except Exception as error:
            raise TypeError(f"the loss {self.name} failed{_explain(error, embeddings.shape, labels)}") from error
        if not isinstance(value, Array) or value.shape or not jnp.issubdtype(value.dtype, jnp.floating):
            got = f"{value.dtype} of shape {value.shape}" if isinstance(value, Array) else type(value).__name__
            raise TypeError(
                f"the loss {self.name} must return one floating-point JAX scalar, but returned {got} for embeddings "
                f"of shape {embeddings.shape}; reduce it, as with .mean()"
            )
        return value


def _explain(error: Exception, shape: tuple[int, ...], labels: Any) -> str:
    """The last line of the user's own code that an error passed, the error's first line, and any advice."""
    place = advice = ""
    for frame, line in walk_tb(error.__traceback__):
        if not frame.f_globals.get("__name__", "").startswith(("jax.", "numpy.", "metricknn.")):
            place = f" at {frame.f_code.co_filename}, line {line}"
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
        advice = " A loss runs under jax.jit: use jax.numpy, and jnp.where in place of `if` and boolean indexing."
    elif isinstance(labels, Relations):
        advice = " From pairs or triplets, a loss's labels are two masks: read them with metricknn.losses.pair_masks."
    cause = str(error).partition("\n")[0].rstrip(".")
    return f"{place}, on embeddings of shape {shape}. {type(error).__name__}: {cause}.{advice}"
