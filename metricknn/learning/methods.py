"""The table of learners, and the checks on their settings."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf, pi
from typing import Any

import numpy as np

from metricknn.data.memory import require_room_for_jax
from metricknn.data.validation import check_choice, check_count, check_number
from metricknn.learning.itml import itml
from metricknn.learning.mmc import mmc, mmc_diagonal
from metricknn.learning.scatter import lda, lfda, whiten
from metricknn.learning.training_set import Solution
from metricknn.search import EngineOptions

_RELATIONS = ("classes", "pairs", "triplets", "judgements")
_CLASSES = ("classes",)
_SOFTER = {"loss_temperature": 0.15}
"""Without labels, a row's nearest negatives are often alike in truth, so they must not outweigh the rest."""


class LearnOptions(EngineOptions, total=False):
    """The built-in learners' settings and the search's, as keywords of `learn`."""

    loss_temperature: float
    margin: float | str
    positive_margin: float
    scale: float
    band: bool
    target_neighbors: int
    mu: float
    alpha: float
    negative_cost: float
    beta: float
    neighbors: int
    gamma: float
    ridge: float | str


@dataclass(frozen=True)
class Method:
    """What `learn` must know about a learner before it runs.

    Attributes:
        solver: None for a loss, which is trained on batches.
        own_loss: A user's loss. A built-in one has its method's name in `losses`.
        cosine: Whether its output is unit rows.
        widest: For an iterative solver, the width to which PCA first brings wider rows.
        paper: The settings that differ under ``recipe="paper"``.
        unlabelled: The settings that differ for pairs, triplets and judgements.
        smoother: Settings under which single rows weigh less. They are tried first on a tiny set.
        softmax: Whether the paper runs it on unit rows, with a temperature that needs a scale from the data.
        takes: The kinds of supervision that it can learn from.
        reduces: Whether a solver finds the ``dim`` best axes itself. The others get that many principal components.
        given: The caller's settings, and ``parameters`` the first values of those that are trained.
    """

    name: str
    solver: Callable[..., Solution] | None = None
    own_loss: Callable[..., Any] | None = None
    cosine: bool = False
    widest: int | None = None
    paper: dict[str, Any] = field(default_factory=dict)
    unlabelled: dict[str, Any] = field(default_factory=dict)
    smoother: dict[str, Any] = field(default_factory=dict)
    softmax: bool = False
    takes: tuple[str, ...] = _RELATIONS
    reduces: bool = False
    given: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def trained(self) -> bool:
        """Whether it is a loss on the mini-batch loop."""
        return self.solver is None

    @property
    def loss(self) -> Callable[..., Any]:
        """The loss of a method that is trained. Asking for it imports JAX."""
        require_room_for_jax()
        from metricknn.learning import losses

        return self.own_loss or getattr(losses, self.name.replace("-", "_"))

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that a caller may give a built-in learner, with their defaults."""
        return (self.solver or self.loss).__kwdefaults__ or {}

    def with_settings(self, settings: dict[str, Any], parameters: Any) -> "Method":
        """The method with a caller's settings and `learn`'s ``parameters``, once they are checked."""
        first_values = check_parameters(parameters)
        settings = self.given | settings
        if first_values and self.solver:
            raise ValueError(f"{self.name} is solved, and trains no `parameters`; leave them out, or choose a loss")
        for key in first_values.keys() & settings:
            raise ValueError(f"{key} is given both as a setting and among the `parameters`; keep one")
        if self.own_loss:
            try:
                inspect.signature(self.own_loss).bind_partial("embeddings", "labels", **settings, **first_values)
            except TypeError as error:
                cause = f"the loss {self.name} cannot be called as loss(embeddings, labels, ...)"
                raise TypeError(f"{cause}: {error}") from None
        else:
            for key, value in (parameters or {}).items():
                self._checked(key, value)
            settings = {key: self._checked(key, value) for key, value in settings.items()}
            if settings.get("band") and settings.get("margin") == 0:
                raise ValueError("at margin 0 the band holds no triplets; raise `margin` or leave out `band`")
        return replace(self, given=settings, parameters=first_values)

    def check_takes(self, kind: str) -> None:
        """Refuse a kind of supervision that it cannot use, and name the methods that can."""
        if kind not in self.takes:
            able = ", ".join(name for name, method in METHODS.items() if kind in method.takes)
            given = "numbers or several labels a row" if kind == "numbers" else kind
            raise ValueError(f"{self.name} cannot learn from {given}; choose from {able}")

    def _checked(self, key: str, value: Any) -> Any:
        """The value of a built-in learner's setting."""
        if key not in self.settings:
            choices = ", ".join(f"`{choice}`" for choice in self.settings)
            raise TypeError(f"{self.name} has no setting `{key}`; its settings are {choices}")
        if key == "band":
            return bool(value)
        if key in ("target_neighbors", "neighbors", "pairs"):
            return check_count(key, value, 2 if key == "pairs" else 1)
        if key == "ridge" and value == "auto":
            return value
        if key == "margin" and isinstance(value, str):
            if value == self.paper.get(key):
                return value
            raise ValueError(f"`margin` must be a number, or 'adaptive' for contrastive and binomial, but is {value!r}")
        may_be_zero = key in ("margin", "positive_margin", "mu")
        value = check_number(key, value, zero=may_be_zero, most=1 if key == "mu" else inf)
        if (self.name, key) == ("arcface", "margin") and value > pi / 2:
            raise ValueError(f"arcface's `margin` is in radians, up to pi / 2, but is {value:g}; try 0.5")
        return value


METHODS = {
    method.name: method
    for method in [
        Method("cosine-nca", cosine=True, unlabelled=_SOFTER),
        Method("nca", softmax=True, smoother={"loss_temperature": 1.0}),
        Method("mcml", softmax=True),
        Method("semihard"),
        Method("semihard-lite"),
        Method("lmnn", paper={"margin": 1.0}, smoother={"mu": 0.2}),
        Method("contrastive", paper={"margin": "adaptive"}),
        Method("binomial", paper={"margin": "adaptive", "alpha": 2.0, "negative_cost": 1.0}),
        Method("supcon", cosine=True, unlabelled=_SOFTER),
        Method("multi-similarity", cosine=True),
        Method("proxy-nca", cosine=True, takes=_CLASSES),
        Method("arcface", cosine=True, takes=_CLASSES),
        Method("mlkr", takes=("numbers",), smoother={"loss_temperature": 1.0}),
        Method("itml", itml, widest=256),
        Method("mmc", mmc, widest=256),
        Method("mmc-diagonal", mmc_diagonal, widest=256),
        Method("lda", lda, takes=_CLASSES, reduces=True),
        Method("lfda", lfda, takes=_CLASSES, reduces=True),
        Method("rca", whiten, reduces=True),
        Method("whiten", whiten),
    ]
}


def method_of(method: str | Callable[..., Any]) -> Method:
    """The method of a name or a loss. A function of `losses`, or a partial of one, means the same as its name."""
    if not callable(method):
        return METHODS[check_choice("method", method, METHODS)]
    function = getattr(method, "func", method)
    name = getattr(function, "__name__", type(method).__name__)
    if getattr(function, "__module__", None) == f"{__package__}.losses":
        return replace(method_of(name.replace("_", "-")), given=getattr(method, "keywords", {}))
    return Method(name, own_loss=method, takes=(*_RELATIONS, "numbers"))


def check_parameters(parameters: Any) -> dict[str, np.ndarray]:
    """The first values of a loss's trained parameters, in float32."""
    if parameters is None:
        return {}
    if not isinstance(parameters, Mapping):
        raise TypeError(
            "`parameters` must give each first value under the loss's keyword for it, as in {'scale': 10.0}, "
            f"but is {parameters!r:.60}"
        )
    for key, value in parameters.items():
        if np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value).all():
            raise ValueError(f"`parameters` must hold finite numbers or arrays, but {key} is {value!r}")
    return {key: np.asarray(value, np.float32) for key, value in parameters.items()}
