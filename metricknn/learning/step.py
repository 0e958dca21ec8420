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
from metricknn.learning.supervision import Relations
from metricknn.learning.weights import embed

# With these arguments it takes the same steps as PyTorch's RMSprop. The step multiplies in the learning rate.
_RMSPROP = optax.rmsprop(1.0, decay=0.99, eps=1e-8, eps_in_sqrt=False)


class Stepper:
    """A loss, bound to its settings and an optimiser, as functions of what is trained.

    That is the pair of the `Weights` and a dictionary of the loss's own parameters.
    All that the loop knows of a loss, built in or not, is read from its signature here.
    """

    def __init__(self, loss: Callable[..., Array], cosine: bool, optimizer: Any, settings: dict[str, Any]) -> None:
        if optimizer is None:
            optimizer = _RMSPROP
        if not isinstance(optimizer, optax.GradientTransformation):
            raise TypeError(f"`optimizer` must be an optax optimiser such as optax.adam(1e-3), but is {optimizer!r}")
        self.name = name_of(loss)
        self.loss = partial(loss, **settings)
        declared = inspect.signature(self.loss).parameters
        self.wants_proxies = "proxies" in declared
        self._wants_inputs = "inputs" in declared
        wants_targets = self._wants_inputs and "target_neighbors" in declared
        self.target_neighbors: int = declared["target_neighbors"].default if wants_targets else 0
        self._cosine = cosine
        self._optimizer = optax.with_extra_args_support(optimizer)
        self.start = jax.jit(self._optimizer.init)
        self.step = jax.jit(self._step)

    def _step(self, trained: Any, state: Any, inputs: Array, labels: Any, rates: Any) -> tuple[Any, Any, Array]:
        """What is trained after one step, the optimiser's state, and the loss beside a sum that is finite if all is.

        ``rates`` is the pair of a number for the weights, and a dictionary of one for each parameter.
        """
        objective = partial(self._objective, inputs=inputs, labels=labels)
        value, gradient = jax.value_and_grad(objective)(trained)
        extras = {"value": value, "grad": gradient, "value_fn": objective}
        updates, state = self._optimizer.update(gradient, state, trained, **extras)
        trained = optax.apply_updates(trained, jax.tree.map(optax.tree_utils.tree_scale, rates, updates))
        return trained, state, jnp.stack([value, sum(array.sum() for array in jax.tree.leaves(trained))])

    def _objective(self, trained: Any, inputs: Array, labels: Any) -> Array:
        weights, parameters = trained
        extras = {"inputs": inputs} if self._wants_inputs else {}
        embeddings = embed(weights, inputs)
        if self._cosine:
            embeddings = losses.unit_rows(embeddings)
        try:
            value = self.loss(embeddings, labels, **extras, **parameters)
        except Exception as error:
            raise TypeError(self._explain(error, embeddings.shape, labels)) from error
        if not isinstance(value, Array) or value.shape != () or not jnp.issubdtype(value.dtype, jnp.floating):
            got = f"{value.dtype} of shape {value.shape}" if isinstance(value, Array) else type(value).__name__
            raise TypeError(
                f"the loss {self.name} must return one floating-point JAX scalar, but returned {got} for embeddings "
                f"of shape {embeddings.shape}; reduce it, as with .mean()"
            )
        return value

    def _explain(self, error: Exception, shape: tuple[int, ...], labels: Any) -> str:
        """The error's first line, and the line of the user's own code that it came from."""
        frames = inspect.getinnerframes(error.__traceback__) if error.__traceback__ else []
        libraries = ("jax.", "numpy.", "metricknn.")
        own = [frame for frame in frames if not str(frame.frame.f_globals.get("__name__")).startswith(libraries)]
        place = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        advice = ""
        if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
            advice = " A loss runs under jax.jit: use jax.numpy, and jnp.where in place of `if` and boolean indexing."
        elif isinstance(labels, Relations):
            advice = (
                " From pairs or triplets, a loss's labels are two masks: read them with metricknn.losses.pair_masks."
            )
        cause = f"{type(error).__name__}: " + str(error).partition("\n")[0].rstrip(".")
        return f"the loss {self.name} failed{place}, on embeddings of shape {shape}. {cause}.{advice}"


@lru_cache(maxsize=32)
def built_in_stepper(loss: Callable[..., Array], cosine: bool, **settings: Any) -> Stepper:
    """Built-in losses keep their compiled steps. A user's may read a global that has changed, so it does not."""
    return Stepper(loss, cosine, None, settings)
