"""What the values of some rows tell by themselves: which rows they are, and which of them are copies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.data.chance import spliced_matches
from metricknn.data.copies import are_discrete, copy_groups, count_distinct, fingerprints, is_in, outlines
from metricknn.data.rows import Rows
from metricknn.data.sparse import is_sparse

_WIDE = 16
_OUTLINED = 64
"""From this width on, different rows seldom have one outline."""
_ALTERED_SHARE = 0.2
"""Rows are known by their outlines only if over this share of them are, which chance does not bring about."""


@dataclass(frozen=True, eq=False, repr=False)
class Content:
    """Rows that are known by their values. Each kind of hash is computed once, when it is first needed."""

    rows: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    @property
    def dtype(self) -> np.dtype:
        return self.rows.dtype

    def __len__(self) -> int:
        return self.rows.shape[0]

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A hash of each row's values."""
        return fingerprints(self.rows)

    @cached_property
    def _rounded(self) -> np.ndarray:
        return self.fingerprints if self.rows.dtype == np.float32 else fingerprints(self.rows, dtype=np.float32)

    @cached_property
    def _outlines(self) -> np.ndarray:
        is_wide = self.shape[1] >= _OUTLINED and len(self) and not is_sparse(self.rows)
        return outlines(self.rows) if is_wide else self._rounded

    @cached_property
    def hashes(self) -> np.ndarray:
        """Three hashes a row: one outlasts a cast to float32 or back, one is the row's in float16, one its outline.

        Where a hash cannot tell these rows apart, the finest one stands in. Wide rows that agree in a coarse one are
        copies in all but name, so a few of them may.
        """
        distinct = count_distinct(self.fingerprints)
        single = self._rounded if count_distinct(self._rounded) == distinct else self.fingerprints
        half = fingerprints(self.rows, dtype=np.float16) if self.dtype.char in "fd" else single
        enough = (0.99 if self.shape[1] >= _WIDE else 1) * distinct
        coarse = [hashes if count_distinct(hashes) >= enough else single for hashes in (half, self._outlines)]
        return np.column_stack([single, *coarse])

    def among(self, hashes: np.ndarray) -> np.ndarray:
        """Whether each row is one of the rows that have these `hashes`, or a rounded or scaled copy of one."""
        same = is_in(self.fingerprints, hashes) | is_in(self._rounded, hashes)
        if same.all():  # the usual case, in which the rows need not be read for their outlines
            return same
        altered = is_in(self._outlines, hashes) & ~same
        return same | altered if altered.sum() > max(_ALTERED_SHARE * len(self), 2) else same

    @cached_property
    def copies(self) -> np.ndarray | None:
        """For each row, the number of the first row that equals it; None if no row has a copy."""
        return copy_groups(self.rows)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether rows repeat because the columns have few values, so that new rows will repeat them too."""
        return self.copies is not None and are_discrete(self.rows, self.copies)

    @property
    def repeated(self) -> int:
        """How many of the rows equal another."""
        return 0 if self.copies is None else int(np.sum(np.bincount(self.copies)[self.copies] > 1))

    @cached_property
    def spliced(self) -> float | None:
        """The rows' `spliced_matches`."""
        return spliced_matches(self.rows, self.fingerprints)
