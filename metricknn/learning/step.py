"""One compiled optimiser step, and the checks that a loss passes before it."""

import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from metricknn.learning import losses
from metricknn.learning.methods import name_of

# With these arguments it takes the same steps as PyTorch's RMSprop. The step multiplies in the learning rate.
_RMSPROP = optax.rmsprop(1.0, decay=0.99, eps=1e-8, eps_in_sqrt=False)


class Stepper:
    """A loss, bound to its settings and an optimiser, as functions of the matrix."""

    def __init__(self, loss: Callable[..., Array], cosine: bool, optimizer: Any, settings: dict[str, Any]) -> None:
        if optimizer is None:
            optimizer = _RMSPROP
        if not isinstance(optimizer, optax.GradientTransformation):
            raise TypeError(f"`optimizer` must be an optax optimiser such as optax.adam(1e-3), but is {optimizer!r}")
        self.name = name_of(loss)
        self._loss = partial(loss, **settings)
        self._wants_inputs = "inputs" in inspect.signature(loss).parameters
        self._cosine = cosine
        self._optimizer = optax.with_extra_args_support(optimizer)
        self.start = jax.jit(self._optimizer.init)
        self.step = jax.jit(self._step)

    def _step(self, matrix: Array, state: Any, inputs: Array, labels: Array, rate: Array) -> tuple[Array, Any, Array]:
        """The next matrix, the optimiser's next state, and the loss beside a sum that is finite if the matrix is."""
        objective = partial(self._objective, inputs=inputs, labels=labels)
        value, gradient = jax.value_and_grad(objective)(matrix)
        updates, state = self._optimizer.update(gradient, state, matrix, value=value, grad=gradient, value_fn=objective)
        matrix = matrix + rate * jnp.asarray(updates)
        return matrix, state, jnp.stack([value, matrix.sum()])

    def _objective(self, matrix: Array, inputs: Array, labels: Array) -> Array:
        embeddings = jnp.matmul(inputs, matrix.T, precision="highest")  # a GPU would otherwise use TF32
        if self._cosine:
            embeddings = losses.unit_rows(embeddings)
        extras = {"inputs": inputs} if self._wants_inputs else {}
        try:
            value = self._loss(embeddings, labels, **extras)
        except Exception as error:
            raise TypeError(self._explain(error, embeddings.shape)) from error
        if not isinstance(value, Array) or value.shape != () or not jnp.issubdtype(value.dtype, jnp.floating):
            got = f"{value.dtype} of shape {value.shape}" if isinstance(value, Array) else type(value).__name__
            raise TypeError(
                f"the loss {self.name} must return one floating-point JAX scalar, but returned {got} for embeddings "
                f"of shape {embeddings.shape}; reduce it, as with .mean()"
            )
        return value

    def _explain(self, error: Exception, shape: tuple[int, ...]) -> str:
        """The error's first line, and the line of the user's own code that it came from."""
        frames = inspect.getinnerframes(error.__traceback__) if error.__traceback__ else []
        libraries = ("jax.", "numpy.", "metricknn.")
        own = [frame for frame in frames if not str(frame.frame.f_globals.get("__name__")).startswith(libraries)]
        place = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        advice = ""
        if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
            advice = " A loss runs under jax.jit: use jax.numpy, and jnp.where in place of `if` and boolean indexing."
        cause = f"{type(error).__name__}: " + str(error).partition("\n")[0].rstrip(".")
        return f"the loss {self.name} failed{place}, on embeddings of shape {shape}. {cause}.{advice}"


@lru_cache(maxsize=32)
def built_in_stepper(loss: Callable[..., Array], cosine: bool, **settings: Any) -> Stepper:
    """Built-in losses keep their compiled steps. A user's may read a global that has changed, so it does not."""
    return Stepper(loss, cosine, None, settings)
