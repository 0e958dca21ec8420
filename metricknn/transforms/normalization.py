"""Chains of transforms, as a user writes them: ``l2+center``."""

import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from metricknn.data.rows import Rows, read
from metricknn.transforms.linear import TruncatedSVD
from metricknn.transforms.scaling import UnitRows
from metricknn.transforms.table import TRANSFORMS
from metricknn.transforms.transform import TrainingRows, Transform


@dataclass(frozen=True, eq=False)
class Normalization:
    """Fitted steps in order. Calling it maps a block of rows to a new float64 array."""

    steps: tuple[Transform, ...] = ()

    @classmethod
    def fit(cls, norm: str, references: Rows) -> "Normalization":
        """Fit the chain ``norm``: each step takes its statistics from the references as they reach it."""
        fitted = cls()
        for transform in parse_chain(norm):
            step = transform.fitted_to(TrainingRows(fitted.view(references)))
            fitted = cls((*fitted.steps, step))
        return fitted

    @property
    def name(self) -> str:
        """The chain as a user writes it."""
        return chain_name(self.steps)

    def view(self, rows: Rows) -> Rows:
        """The mapped rows, computed as they are read."""
        for step in self.steps:
            rows = step.view(rows)
        return rows

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return read(self.view(rows)) if self.steps else np.array(rows, np.float64, order="C")


def chain_name(transforms: Iterable[Transform]) -> str:
    """As ``l2+center``, or ``none``."""
    return "+".join(transform.name for transform in transforms if transform.name != "none") or "none"


def parse_chain(norm: str) -> tuple[Transform, ...]:
    """The transforms that a chain names, not yet fitted."""
    if isinstance(norm, Transform):
        raise TypeError("a norm is text, such as 'l2+center'; give a transform as metricknn.Pipeline(transform)")
    names = [name.strip().lower() for name in str(norm).split("+")]
    return tuple(_named(name) for name in names if name != "none")


def _named(name: str) -> Transform:
    if name == "max":
        return UnitRows(np.inf)
    if re.fullmatch(r"l\d*\.?\d+", name) and float(name[1:]) > 0:
        return UnitRows(float(name[1:]))
    if re.fullmatch(r"svd\d+", name):
        return TruncatedSVD(int(name[3:]))
    choices = [choice for choice, kind in TRANSFORMS.items() if kind is not UnitRows and _needs_no_settings(kind)]
    if name not in choices:
        raise ValueError(
            f"unknown norm {name!r}; choose from none, l1, l2, lP for any P above 0 (as in l3 or l0.5), "
            f"max, svdN (as in svd256), {', '.join(choices)}, or a chain such as l2+center"
        )
    return TRANSFORMS[name]()


def _needs_no_settings(kind: type) -> bool:
    return all(setting.default is not setting.empty for setting in inspect.signature(kind).parameters.values())
