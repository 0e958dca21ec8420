"""The table of learners, and the checks on their settings."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from numbers import Real
from typing import Any

from metricknn.data.validation import check_choice, check_count


@dataclass(frozen=True)
class Method:
    """What `learn` must know about a learner before it runs.

    Attributes:
        settings: The keywords of its loss or solver that a caller may set.
        trained: Whether it is a loss on the mini-batch loop. The others are solved.
        cosine: Whether its output is unit rows.
        widest: Wider rows are first brought to this width by PCA, unless the caller says otherwise.
        paper: The settings that differ under ``recipe="paper"``.
    """

    settings: tuple[str, ...]
    trained: bool = True
    cosine: bool = False
    widest: int | None = None
    paper: dict[str, Any] = field(default_factory=dict)


METHODS = {
    "cosine-nca": Method(("loss_temperature",), cosine=True),
    "nca": Method(("loss_temperature",)),
    "mcml": Method(("loss_temperature",)),
    "semihard": Method(("margin", "band")),
    "semihard-lite": Method(("margin",)),
    "lmnn": Method(("target_neighbors", "mu", "margin"), paper={"margin": 1.0}),
    "contrastive": Method(("margin", "positive_margin"), paper={"margin": "adaptive"}),
    "binomial": Method(
        ("margin", "alpha", "negative_cost"), paper={"margin": "adaptive", "alpha": 2.0, "negative_cost": 1.0}
    ),
    "itml": Method(("pairs", "gamma"), trained=False, widest=256),
    "mmc": Method(("pairs",), trained=False, widest=256),
    "mmc-diagonal": Method(("pairs",), trained=False, widest=256),
    "lda": Method(("ridge",), trained=False),
    "whiten": Method(("ridge",), trained=False),
}


def unwrap_built_in(
    method: str | Callable[..., Any], settings: dict[str, Any]
) -> tuple[str | Callable[..., Any], dict[str, Any]]:
    """A built-in loss that is passed as a function, or as a partial of one, means the same as its name."""
    if getattr(getattr(method, "func", method), "__module__", None) != f"{__package__}.losses":
        return method, settings
    return name_of(method).replace("_", "-"), getattr(method, "keywords", {}) | settings


def describe(method: str | Callable[..., Any], settings: dict[str, Any]) -> tuple[str, Method, dict[str, Any]]:
    """A learner's name, its row of the table, and its checked settings. A user's loss takes what its signature does."""
    if callable(method):
        name = name_of(method)
        try:
            inspect.signature(method).bind_partial("embeddings", "labels", **settings)
        except TypeError as error:
            raise TypeError(f"the loss {name} cannot be called as loss(embeddings, labels, ...): {error}") from None
        return name, Method(tuple(settings)), settings
    row = METHODS[check_choice("method", method, METHODS)]
    for key in settings:
        if key not in row.settings:
            raise TypeError(f"{method} has no setting {key}; its settings are {', '.join(row.settings)}")
    return method, row, {key: _check_setting(row, key, value) for key, value in settings.items()}


def name_of(loss: Any) -> str:
    """A function's name, looking through ``functools.partial``."""
    return getattr(getattr(loss, "func", loss), "__name__", type(loss).__name__)


def check_number(name: str, value: Any, *, zero: bool = False, most: float = inf) -> float:
    """``value`` as a float, if it is finite, at most ``most``, and above 0 or, with ``zero``, equal to it."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, but is {value!r}")
    number = float(value)
    if not (0 <= number <= most and number < inf and (zero or number)):
        allowed = ("at least 0" if zero else "above 0") + (f" and at most {most:g}" if most < inf else " and finite")
        raise ValueError(f"{name} must be {allowed}, but is {value}")
    return number


def _check_setting(row: Method, key: str, value: Any) -> Any:
    if key == "band":
        return bool(value)
    if key in ("target_neighbors", "pairs"):
        return check_count(key, value, 2 if key == "pairs" else 1)
    if key == "margin" and isinstance(value, str):
        if value == row.paper.get("margin"):
            return value
        raise ValueError(f"margin must be a number, or 'adaptive' for contrastive and binomial, but is {value!r}")
    return check_number(key, value, zero=key in ("margin", "positive_margin", "mu"), most=1 if key == "mu" else inf)
