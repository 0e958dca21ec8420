"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from metricknn.data.labels import Labels, as_text
from metricknn.data.names import listing

if TYPE_CHECKING:
    from metricknn.data.tasks.classification import Classification


class Voters(Protocol):
    """Some queries' neighbours, each with the weight that a vote gave it."""

    def shares(self, labels: Labels) -> np.ndarray: ...

    def means(self, values: np.ndarray) -> np.ndarray: ...


class Task(ABC):
    """The targets of some rows, and how such targets are read, stratified and predicted from neighbours."""

    name: ClassVar[str]
    stored_keys: ClassVar[str]
    """What a model file calls each of the `stored` values, with spaces between."""
    takes_several_columns: ClassVar[bool] = False
    """Whether a file may hold a row's target in several columns."""
    of_numbers: ClassVar[bool] = False
    """Whether a file's cells are parsed as numbers, and not kept as they are written."""
    may_be_blank: ClassVar[bool] = False
    """Whether a row may have no label at all."""

    @classmethod
    @abstractmethod
    def read(cls, labels: Any, name: str = "labels", rows: int | None = None) -> Self:
        """Check a user's labels, of which there must be ``rows`` if that is given. Messages call them ``name``."""

    @abstractmethod
    def aligned(self, labels: Any, name: str = "query_labels", rows: int | None = None) -> Self:
        """Other rows' targets, numbered as these are. Classes that are new come after the last known one."""

    @abstractmethod
    def select(self, rows: slice | np.ndarray) -> Self:
        """The targets of some of the rows, numbered as before."""

    @abstractmethod
    def followed_by(self, later: Self) -> Self:
        """These targets, and then some that have been `aligned` to them."""

    @abstractmethod
    def stored(self) -> tuple[Any, ...]:
        """The arrays and plain values that a model file keeps."""

    @classmethod
    @abstractmethod
    def from_stored(cls, *values: Any) -> Self:
        """The targets of those `stored` values, once they have been checked."""

    def compacted(self) -> Self:
        """These targets without the classes that no row has."""
        return self

    @property
    @abstractmethod
    def targets(self) -> np.ndarray:
        """What predictions are held against: a class code, some numbers or some booleans for each row."""

    @property
    def values(self) -> np.ndarray:
        """Each row's target, in the form that a model predicts."""
        return self.targets

    def as_given(self) -> np.ndarray:
        """An array from which `read` gives these targets again."""
        return self.values

    @property
    def class_names(self) -> list[str]:
        """Each class as text, in the order of the codes or columns of `targets`."""
        return list(map(as_text, self.share_columns.tolist()))

    @property
    def share_columns(self) -> np.ndarray:
        """The class that each column of the shares from `predict` stands for."""
        return np.empty(0)

    @property
    @abstractmethod
    def summary(self) -> str:
        """A few words on the targets, such as ``10 classes``."""

    @property
    @abstractmethod
    def strata(self) -> np.ndarray:
        """A code for each row, shared by rows with like targets. Splits spread each code evenly."""

    def as_classes(self) -> "Classification":
        """The `strata` as classes, for a learner that knows no other targets."""
        from metricknn.data.tasks.classification import Classification

        return Classification.read(self.strata)

    def as_numbers(self) -> np.ndarray:
        """The targets as a float64 table, shaped (rows, outputs)."""
        return self.targets.reshape(len(self.targets), -1).astype(np.float64)

    def require_classes(self, purpose: str) -> "Classification":
        """These targets, if each row has one class. Otherwise an error says that ``purpose`` needs that."""
        raise ValueError(f"{purpose} needs one class a row, but the task is {self.name}")

    @abstractmethod
    def predict(self, voters: Voters) -> tuple[np.ndarray, np.ndarray]:
        """The predicted `values` of queries with these neighbours, and each of the `share_columns`' share."""

    def can_predict(self, truth: Self) -> np.ndarray:
        """Whether each of some `aligned` targets is one that these references could give."""
        return np.ones(len(truth.targets), bool)

    def decide(self, means: np.ndarray) -> np.ndarray:
        """The targets that are predicted by these weighted means of neighbours' targets."""
        return means

    @abstractmethod
    def columns(self, value: Any, shares: np.ndarray) -> dict[str, Any]:
        """One query's prediction as the cells of a CSV file, by heading."""

    def cell(self, value: Any) -> Any:
        """One of the `values`, as a list or a scalar, in a single cell."""
        return ";".join(map(as_text, value)) if isinstance(value, list) else value

    def is_foreign(self, truth: Self) -> bool:
        """Whether none of the `aligned` targets ``truth`` could be predicted from these."""
        return not self.can_predict(truth).any()

    def doubts(self, truth: Self) -> Iterator[str]:
        """Why a score of predictions from these targets may mislead, if ``truth`` holds the scored rows' own."""
        return iter(())

    def doubts_of_marks(self) -> Iterator[str]:
        """Which classes may be no classes, but marks for a row without a label."""
        return iter(())

    def doubts_of_folds(self, groups: np.ndarray | None, folds: int) -> Iterator[str]:
        """Why validation on this many folds, which keep the ``groups`` whole, may mislead."""
        return iter(())


def absent_classes(names: list[str], affected: np.ndarray) -> Iterator[str]:
    """The doubt about classes that only test rows have, if there are any. ``affected`` marks those rows."""
    if names:
        yield (
            f"{affected.sum():,} of {len(affected):,} test rows are in classes absent from the training rows "
            f"({listing(map(repr, names))}) and count as errors; check that both sets write their labels alike"
        )
