"""What every transform is, and what it is fitted on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import Mapped, Rows
from metricknn.data.schema import Categorical, Schema
from metricknn.data.tasks import Task
from metricknn.progress import Progress
from metricknn.search.engine import Engine

if TYPE_CHECKING:
    from metricknn.transforms.chain import Lesson


def fitted(default: Any = None) -> Any:
    """A field that fitting fills in. Transforms with the same settings are equal, whatever they have fitted."""
    return field(default_factory=lambda: default, compare=False)


@dataclass(eq=False)
class LabelUse:
    """What one step did with the labels while it was fitted.

    Attributes:
        read: Whether it read them.
        held_out: The numbers of the rows whose labels only told a learner when to stop.
    """

    read: bool = False
    held_out: np.ndarray = fitted(np.arange(0))


@dataclass(eq=False)
class TrainingRows:
    """What a transform is shown when it is fitted. ``np.asarray(rows)`` reads the rows whole; ``groups`` are codes.

    Attributes:
        moments: Each row's place in time, if the rows are in time order.
        use: Notes whether `labels` was read, since these rows can then no longer judge the transform. A copy that is
            made with ``dataclasses.replace`` shares it.
    """

    rows: Rows
    schema: Schema
    _labels: Task | None
    groups: np.ndarray | None
    moments: np.ndarray | None
    seed: int
    engine: Engine
    progress: Progress
    use: LabelUse = field(default_factory=LabelUse)

    @property
    def labels(self) -> Task:
        """The rows' targets: ``values`` as they were given and, for classes, ``codes`` that index ``classes``."""
        if self._labels is None:
            raise ValueError("a transform asked for labels where there are none; put it in a Pipeline with labels")
        self.use.read = True
        return self._labels


class Transform:
    """One step from raw rows towards the space in which distances are taken.

    A subclass is a frozen dataclass whose fields hold its settings and what it has fitted: arrays, numbers, text,
    None, tuples, dicts or other transforms. The model file stores those fields. It needs only `apply`.
    """

    method: str | None = None
    """The learner's name, if it is one or was made by one."""

    @cached_property
    def lessons(self) -> "tuple[Lesson, ...]":
        """The rows that it has learned from already, as have any transforms in its fields."""
        held = _transforms_in(vars(self))
        return tuple(lesson._replace(step=0, depth=0) for transform in held for lesson in transform.lessons)

    @property
    def has_network(self) -> bool:
        """Whether it is, holds or learns a network."""
        return False

    @property
    def encodes(self) -> bool:
        """Whether it makes features of a table's categories and gaps."""
        return False

    @property
    def name(self) -> str:
        """One word for it, as in the chain ``l2+center``: its key in `TRANSFORMS`, or else its class's name."""
        from metricknn.transforms.names import TRANSFORMS

        return next((key for key, kind in TRANSFORMS.items() if kind is type(self)), type(self).__name__.lower())

    @property
    def parts(self) -> tuple["Transform", ...]:
        """The steps that a pipeline's name lists for it."""
        return (self,)

    def read(self, rows: Any, name: str, categorical: Categorical, missing: str | None) -> Data:
        """Check the training rows of a pipeline that starts with this transform."""
        return Data.of(rows, name, categorical, missing)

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
        shape = len(block), self.width(block.shape[1])
        return check_array(f"the result of {self.name}", mapped, shape, "; define its width(features)")


def _transforms_in(value: object) -> list[Transform]:
    """The value if it is a transform, or those that it holds if it is a tuple, a list or a dictionary."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [transform for item in value for transform in _transforms_in(item)]
    return [value] if isinstance(value, Transform) else []


def check_array(name: str, array: np.ndarray | None, shape: tuple[int, ...], remedy: str = "") -> np.ndarray:
    """The array in float64, if it is finite and has this shape. The ``remedy`` is for another shape."""
    if array is None or np.shape(array) != shape:
        raise ValueError(f"{name} must have shape {shape}, but has {getattr(array, 'shape', ())}{remedy}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return np.asarray(array, np.float64)
