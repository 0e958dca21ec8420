"""The table of learners, and the checks on their settings."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import inf, pi
from typing import Any

import numpy as np

from metricknn.data.validation import check_choice, check_count, check_number
from metricknn.learning.itml import itml
from metricknn.learning.mmc import mmc
from metricknn.learning.scatter import lda, lfda, rca, whiten
from metricknn.learning.training_set import Solution
from metricknn.search import EngineOptions

_RELATIONS = frozenset({"classes", "pairs", "triplets"})
_CLASSES = frozenset({"classes"})
_NUMBERS = frozenset({"numbers"})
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
        settings: The keywords of its loss or solver that a caller may set.
        solver: None for a loss, which is trained on batches. A built-in one has its method's name in `losses`.
        cosine: Whether its output is unit rows.
        widest: For an iterative solver, the width to which PCA first brings wider rows.
        paper: The settings that differ under ``recipe="paper"``.
        unlabelled: The settings that differ for pairs and triplets.
        smoother: Settings under which single rows weigh less. They are tried first on a tiny set.
        softmax: Whether the paper runs it on unit rows, with a temperature that needs a scale from the data.
        takes: The kinds of supervision that it can learn from.
        reduces: Whether a solver finds the ``dim`` best axes itself. The others get that many principal components.
    """

    settings: tuple[str, ...]
    solver: Callable[..., Solution] | None = None
    cosine: bool = False
    widest: int | None = None
    paper: dict[str, Any] = field(default_factory=dict)
    unlabelled: dict[str, Any] = field(default_factory=dict)
    smoother: dict[str, Any] = field(default_factory=dict)
    softmax: bool = False
    takes: frozenset[str] = _RELATIONS
    reduces: bool = False

    @property
    def trained(self) -> bool:
        """Whether it is a loss on the mini-batch loop."""
        return self.solver is None


METHODS = {
    "cosine-nca": Method(("loss_temperature",), cosine=True, unlabelled=_SOFTER),
    "nca": Method(("loss_temperature",), softmax=True, smoother={"loss_temperature": 1.0}),
    "mcml": Method(("loss_temperature",), softmax=True),
    "semihard": Method(("margin", "band")),
    "semihard-lite": Method(("margin",)),
    "lmnn": Method(("target_neighbors", "mu", "margin"), paper={"margin": 1.0}, smoother={"mu": 0.2}),
    "contrastive": Method(("margin", "positive_margin"), paper={"margin": "adaptive"}),
    "binomial": Method(
        ("margin", "alpha", "negative_cost"), paper={"margin": "adaptive", "alpha": 2.0, "negative_cost": 1.0}
    ),
    "supcon": Method(("loss_temperature",), cosine=True, unlabelled=_SOFTER),
    "multi-similarity": Method(("alpha", "beta", "margin"), cosine=True),
    "proxy-nca": Method(("loss_temperature",), cosine=True, takes=_CLASSES),
    "arcface": Method(("margin", "scale"), cosine=True, takes=_CLASSES),
    "mlkr": Method(("loss_temperature",), takes=_NUMBERS, smoother={"loss_temperature": 1.0}),
    "itml": Method(("pairs", "gamma"), itml, widest=256),
    "mmc": Method(("pairs",), mmc, widest=256),
    "mmc-diagonal": Method(("pairs",), partial(mmc, diagonal=True), widest=256),
    "lda": Method(("ridge",), lda, takes=_CLASSES, reduces=True),
    "lfda": Method(("neighbors", "ridge"), lfda, takes=_CLASSES, reduces=True),
    "rca": Method(("ridge",), rca, reduces=True),
    "whiten": Method(("ridge",), whiten),
}


def describe(method: str | Callable[..., Any], settings: dict[str, Any]) -> tuple[str, Method, dict[str, Any]]:
    """A learner's name, its row of the table, and its checked settings. A user's loss takes what its signature does."""
    if is_built_in(method):
        settings = getattr(method, "keywords", {}) | settings
        method = name_of(method).replace("_", "-")
    if callable(method):
        name = name_of(method)
        try:
            inspect.signature(method).bind_partial("embeddings", "labels", **settings)
        except TypeError as error:
            raise TypeError(f"the loss {name} cannot be called as loss(embeddings, labels, ...): {error}") from None
        return name, Method(tuple(settings), takes=_RELATIONS | _NUMBERS), settings
    row = METHODS[check_choice("method", method, METHODS)]
    for key in settings:
        if key not in row.settings:
            choices = ", ".join(f"`{choice}`" for choice in row.settings)
            raise TypeError(f"{method} has no setting `{key}`; its settings are {choices}")
    if settings.get("band") and settings.get("margin") == 0:
        raise ValueError("at margin 0 the band holds no triplets; raise `margin` or leave out `band`")
    settings = {key: _check_setting(row, key, value) for key, value in settings.items()}
    if method == "arcface" and settings.get("margin", 0) > pi / 2:
        raise ValueError(f"arcface's `margin` is in radians, up to pi / 2, but is {settings['margin']:g}; try 0.5")
    return method, row, settings


def check_parameters(method: Any, settings: dict[str, Any], parameters: dict[str, Any]) -> dict[str, np.ndarray]:
    """The first values of a loss's trained parameters, in float32."""
    name, learner, _ = describe(method, parameters)
    if parameters and not learner.trained:
        raise ValueError(f"{name} is solved, and trains no `parameters`; leave them out, or choose a loss")
    for key, value in parameters.items():
        if key in settings:
            raise ValueError(f"{key} is given both as a setting and among the `parameters`; keep one")
        if np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value).all():
            raise ValueError(f"`parameters` must hold finite numbers or arrays, but {key} is {value!r}")
    return {key: np.asarray(value, np.float32) for key, value in parameters.items()}


def check_supervision(name: str, learner: Method, kind: str) -> None:
    """Refuse a kind of supervision that the learner cannot use, and name the learners that can."""
    if kind not in learner.takes:
        able = ", ".join(other for other, row in METHODS.items() if kind in row.takes)
        given = "numbers or several labels a row" if kind == "numbers" else kind
        raise ValueError(f"{name} cannot learn from {given}; choose from {able}")


def is_built_in(loss: Any) -> bool:
    """Whether it is a function of `losses` or a partial of one. Either means the same as its name."""
    return getattr(getattr(loss, "func", loss), "__module__", None) == f"{__package__}.losses"


def name_of(loss: Any) -> str:
    """A function's name, looking through ``functools.partial``."""
    return getattr(getattr(loss, "func", loss), "__name__", type(loss).__name__)


def _check_setting(row: Method, key: str, value: Any) -> Any:
    if key == "band":
        return bool(value)
    if key in ("target_neighbors", "neighbors", "pairs"):
        return check_count(key, value, 2 if key == "pairs" else 1)
    if key == "ridge" and value == "auto":
        return value
    if key == "margin" and isinstance(value, str):
        if value == row.paper.get("margin"):
            return value
        raise ValueError(f"`margin` must be a number, or 'adaptive' for contrastive and binomial, but is {value!r}")
    return check_number(key, value, zero=key in ("margin", "positive_margin", "mu"), most=1 if key == "mu" else inf)
