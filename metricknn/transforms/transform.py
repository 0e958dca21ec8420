"""What every transform is, and what it is fitted on."""

from dataclasses import dataclass, field, replace

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import Mapped, Rows, Selected
from metricknn.progress import Progress, silent
from metricknn.search.engine import Engine


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """All that a transform may be fitted on. ``np.asarray(rows)`` reads the rows whole; ``groups`` are codes."""

    rows: Rows
    labels: Labels | None = None
    groups: np.ndarray | None = None
    seed: int = 0
    engine: Engine = field(default_factory=Engine)
    progress: Progress = silent

    def select(self, numbers: np.ndarray) -> "TrainingRows":
        """Some of the rows, with their labels and groups."""
        labels = self.labels and replace(self.labels, codes=self.labels.codes[numbers])
        groups = None if self.groups is None else self.groups[numbers]
        return replace(self, rows=Selected(self.rows, numbers), labels=labels, groups=groups)


class Transform:
    """One step from raw rows towards the space in which distances are taken.

    A subclass is a frozen dataclass whose fields hold its settings and what it has fitted: arrays, numbers, text,
    None, tuples, dicts or other transforms. The model file stores those fields. It needs only `apply`.
    """

    method: str | None = None
    """The learner's name, if it learns from labels."""

    @property
    def has_network(self) -> bool:
        """Whether it is, holds or learns a network."""
        return False

    @property
    def name(self) -> str:
        """One word for it, as in the chain ``l2+center``: its key in `TRANSFORMS`, or else its class's name."""
        from metricknn.transforms.table import TRANSFORMS

        return next((key for key, kind in TRANSFORMS.items() if kind is type(self)), type(self).__name__.lower())

    def fitted_to(self, training: TrainingRows) -> "Transform":
        """The step to apply, with what it needs of the rows as they reach it. It may be of another class."""
        return self

    def width(self, features: int) -> int:
        """The width of the rows that it gives for rows this wide. It raises ValueError if it cannot take them."""
        return features

    def apply(self, block: np.ndarray) -> np.ndarray:
        """Map a float64 block of rows, each independently of the others."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(self, block)")

    def view(self, rows: Rows) -> Rows:
        """The mapped rows, computed as they are read. A view through `search.row_maps` runs on a GPU as well."""
        return Mapped(rows, self._apply_checked, self.width(rows.shape[1]))

    def _apply_checked(self, block: np.ndarray) -> np.ndarray:
        mapped = self.apply(block.astype(np.float64))
        width = self.width(block.shape[1])
        if np.shape(mapped)[1:] != (width,):
            raise ValueError(
                f"{self.name} gave shape {np.shape(mapped)}, not {width} columns; define its width(features)"
            )
        check_array(f"the result of {self.name}", mapped, (len(block), width))
        return mapped


def check_array(name: str, array: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    """The array in float64, if it is finite and has this shape."""
    if array is None or np.shape(array) != shape:
        raise ValueError(f"{name} must have shape {shape}, but has {getattr(array, 'shape', ())}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return np.asarray(array, np.float64)
