"""One number or several for each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from metricknn.data.arrays import column_names, to_numpy
from metricknn.data.labels import Labels, check_length
from metricknn.data.names import match_columns, plain_number
from metricknn.data.tasks.task import Task, Voters

_MOST_BANDS = 10
_SMALLEST_BAND = 5


@dataclass(frozen=True, eq=False)
class Regression(Task):
    """A prediction is the neighbours' weighted mean.

    Attributes:
        numbers: Finite float64, shaped (rows,) or (rows, outputs).
        outputs: The names of several outputs, by which those of other rows are matched; or None.
    """

    numbers: np.ndarray
    outputs: tuple[str, ...] | None = None

    name = "regression"
    stored_keys = "numbers outputs"
    takes_several_columns = True
    of_numbers = True

    @classmethod
    def read(cls, labels: Any, name: str = "labels", rows: int | None = None) -> Self:
        given = to_numpy(labels)
        if given.dtype.kind in "cmM":
            raise ValueError(f"{name} must hold real numbers for regression, but holds {given.dtype}; convert them")
        try:
            numbers = given.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must hold numbers for regression ({error}); mend them, or leave out `task`"
            ) from None
        if numbers.ndim not in (1, 2) or not numbers.size:
            raise ValueError(
                f"{name} must hold a number, or a row of numbers, for each row, but has shape {numbers.shape}"
            )
        check_length(numbers, name, rows)
        for row, *_ in np.argwhere(~np.isfinite(numbers))[:1]:
            raise ValueError(f"{name} has no finite number at row {row} (counted from 0); fill it in or drop the row")
        return cls(numbers, column_names(labels) if numbers[0].size > 1 else None)

    def aligned(self, labels: Any, name: str = "query_labels", rows: int | None = None) -> Self:
        given = labels if isinstance(labels, Regression) else self.read(labels, name, rows)
        numbers = given.numbers
        if self.outputs and given.outputs:
            numbers = numbers[:, match_columns(given.outputs, self.outputs, name)]
        if numbers[0].size != self.numbers[0].size:
            raise ValueError(
                f"{name} has {numbers[0].size} numbers a row, but the references have {self.numbers[0].size}"
            )
        return replace(self, numbers=numbers.reshape(-1, *self.numbers.shape[1:]))

    def select(self, rows: slice | np.ndarray) -> Self:
        return replace(self, numbers=self.numbers[rows])

    def followed_by(self, later: Self) -> Self:
        return replace(self, numbers=np.concatenate([self.numbers, later.numbers]))

    def stored(self) -> tuple[Any, ...]:
        return self.numbers, self.outputs

    @classmethod
    def from_stored(cls, *values: Any) -> Self:
        numbers, outputs = values
        return replace(cls.read(numbers, "its targets"), outputs=outputs)

    @property
    def targets(self) -> np.ndarray:
        return self.numbers

    @property
    def summary(self) -> str:
        return f"numbers from {plain_number(self.numbers.min())} to {plain_number(self.numbers.max())}"

    @property
    def strata(self) -> np.ndarray:
        """Bands of the first output, with about as many rows in each."""
        first = self.as_numbers()[:, 0]
        bands = np.clip(len(first) // _SMALLEST_BAND, 1, _MOST_BANDS)
        return Labels.encode(np.searchsorted(np.sort(first), first) * bands // len(first)).codes

    def predict(self, voters: Voters) -> tuple[np.ndarray, np.ndarray]:
        means = voters.means(self.numbers)
        return means, np.empty((len(means), 0))

    def columns(self, value: Any, shares: np.ndarray) -> dict[str, Any]:
        numbers = np.ravel(value).tolist()
        if len(numbers) == 1:
            return {"prediction": numbers[0]}
        return {f"prediction_{output}": number for output, number in enumerate(numbers, 1)}

    def doubts(self, truth: Self) -> Iterator[str]:
        if (truth.numbers == truth.numbers[0]).all():
            yield "the scored rows' targets do not vary, so R² has no meaning and is given as 0; go by RMSE and MAE"
