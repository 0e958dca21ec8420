"""Splits in time order: earlier rows teach, and later rows judge. Rows of one moment stay together."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class TimeOrder:
    """A splitter in scikit-learn's sense. ``times`` has a date or a number for each row, in any order."""

    times: np.ndarray
    folds: int = 5

    title = "rows in time order"

    def split(self, *_: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Cut the rows into one stretch more than there are folds. Each is judged by all that came before it."""
        stretches = self._earlier_rows * (self.folds + 1) // len(self.times)
        for stretch in np.unique(stretches)[1:]:
            yield np.flatnonzero(stretches < stretch), np.flatnonzero(stretches == stretch)

    def hold_out(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the earlier rows, in time order, and of the latest ``share`` of the rows."""
        earlier = self._earlier_rows
        cuts = np.unique(earlier)[1:]
        cut = cuts[np.abs(cuts - (1 - share) * len(earlier)).argmin()]
        order = np.argsort(earlier, kind="stable")
        return order[:cut], order[cut:]

    @property
    def _earlier_rows(self) -> np.ndarray:
        """For each row, how many rows are strictly earlier."""
        earlier = np.searchsorted(np.sort(self.times), self.times)
        if not earlier.any():
            raise ValueError("all rows have the same time, so they cannot be split in time order; check `time_column`")
        return earlier
