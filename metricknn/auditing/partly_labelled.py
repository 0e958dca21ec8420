"""An audit of rows of which only some have labels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from metricknn.auditing.record import Audit
from metricknn.data.data import Data
from metricknn.progress import Progress, silent
from metricknn.search import Neighbors


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartlyLabelledAudit(Audit):
    """The audit of the labelled rows, with every row under the number that the caller knows it by.

    A row without a label has NaN for its suspicion and value, None as its suggested label, and -1 as its neighbours.

    Attributes:
        checked: The audit of the labelled rows alone, which the reports show; ``numbers`` are those rows'.
    """

    checked: Audit
    numbers: np.ndarray

    @classmethod
    def of(cls, checked: Audit, numbers: np.ndarray, whole: Data) -> Self:
        """From the audit of the rows of ``whole`` that have these numbers."""
        found = replace(cls(**vars(checked), checked=checked, numbers=numbers), training=whole)
        distances, indices = checked.neighbors
        return replace(
            found,
            suspicion=found._by_row(checked.suspicion, np.nan),
            suggested_codes=found._by_row(checked.suggested_codes, -1),
            neighbors=Neighbors(found._by_row(distances, np.nan), found._by_row(numbers[indices], -1)),
            duplicates=numbers[checked.duplicates],
            leaks=np.c_[checked.leaks[:, 0], numbers[checked.leaks[:, 1]]],
        )

    @property
    def suggested(self) -> np.ndarray:
        return self._by_row(self.checked.suggested, None)

    @property
    def clashing(self) -> np.ndarray:
        return self.checked.clashing

    def compute_values(self, progress: Progress = silent) -> np.ndarray:
        vars(self)["values"] = self._by_row(self.checked.compute_values(progress), np.nan)
        vars(self).pop("sections", None)
        return self.values

    @property
    def verdict(self) -> str:
        unchecked = len(self.training) - len(self.numbers)
        return f"{self.checked.verdict} Rows without a label, which are not checked: {unchecked:,}."

    @property
    def _shown(self) -> Audit:
        return self.checked

    def _by_row(self, values: np.ndarray, blank: Any) -> np.ndarray:
        """The labelled rows' values among all the rows, with ``blank`` for the others."""
        table = np.full((len(self.training), *values.shape[1:]), blank)
        table[self.numbers] = values
        return table
