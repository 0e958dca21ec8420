"""Row and column normalisations, and chains of them such as ``l2+center``."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Mapped, Rows, block_rows
from metricknn.data.statistics import column_deviation, column_mean

COLUMN_STEPS = ("center", "zscore")


class Step(NamedTuple):
    """One link of a chain. A column step computes ``(x - shift) / scale``; a row step has neither."""

    name: str
    shift: np.ndarray | None = None
    scale: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Normalization:
    """A fitted chain. Calling it maps a block of rows to float64, each row independently of the others."""

    steps: tuple[Step, ...] = ()

    @classmethod
    def fit(cls, norm: str, references: Rows) -> "Normalization":
        """Fit the chain ``norm``: each column step takes its statistics from the references as they reach it."""
        fitted = cls()
        for name in parse_norm(norm):
            step = Step(name)
            if name in COLUMN_STEPS:
                rows = Mapped(references, fitted, references.shape[1])
                mean = column_mean(rows)
                scale = column_deviation(rows, mean) if name == "zscore" else np.ones_like(mean)
                step = Step(name, mean, np.where(scale > 0, scale, 1))
            fitted = cls((*fitted.steps, step))
        return fitted

    @property
    def name(self) -> str:
        """The chain as a user writes it."""
        return "+".join(step.name for step in self.steps) or "none"

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty(rows.shape)
        size = max(1, block_rows(rows.shape[1]) // 8)  # small enough to stay in cache through the chain
        for start in range(0, len(rows), size):
            block = result[start : start + size]
            block[:] = rows[start : start + size]
            for name, shift, scale in self.steps:
                if shift is None or scale is None:
                    _scale_rows(block, np.inf if name == "max" else float(name[1:]))
                else:
                    block -= shift
                    block /= scale
        return result


def parse_norm(norm: str) -> list[str]:
    """The steps of a chain, checked."""
    names = [name.strip().lower() for name in str(norm).split("+")]
    for name in names:
        is_lp = re.fullmatch(r"l\d*\.?\d+", name) and float(name[1:]) > 0
        if not is_lp and name not in ("none", "max", *COLUMN_STEPS):
            raise ValueError(
                f"unknown norm {name!r}; choose from none, l1, l2, lP for any P above 0 (as in l3 or l0.5), "
                "max, center, zscore, or a chain such as l2+center"
            )
    return [name for name in names if name != "none"]


def _scale_rows(block: np.ndarray, p: float) -> None:
    """Divide each non-zero row by its p-norm, in place; dividing by its largest entry first avoids overflow."""
    largest = np.abs(block).max(axis=1, keepdims=True)
    block /= np.where(largest > 0, largest, 1)
    if p != np.inf:
        powers = np.square(block) if p == 2 else np.abs(block) ** p
        with np.errstate(over="ignore"):
            norms = powers.sum(axis=1, keepdims=True) ** (1 / p)
        if np.isinf(norms).any():
            raise ValueError(f"a row's l{p:g} norm is beyond float64's range; use a larger P")
        block /= np.where(norms > 0, norms, 1)
