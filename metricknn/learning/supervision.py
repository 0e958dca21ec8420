"""What is known about the rows. It decides which of them are held out, and how they score an embedding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from metricknn.data.copies import copy_groups
from metricknn.data.labels import Labels
from metricknn.data.rows import Rows
from metricknn.data.splits import hold_out
from metricknn.learning.batches import shuffle_classes
from metricknn.learning.validation import SoftAccuracy
from metricknn.search import Engine

_MOST_QUERIES = 4000


@dataclass(frozen=True, eq=False)
class ClassSupervision:
    """Each row's class code and, if there are any, its group and the first row that it is a copy of."""

    codes: np.ndarray
    groups: np.ndarray | None
    copies: np.ndarray | None

    @classmethod
    def of(cls, features: Rows, labels: Any, groups: Any) -> "ClassSupervision":
        count = features.shape[0]
        encoded = Labels.encode(labels, rows=count)
        if len(encoded.classes) == 1:
            raise ValueError(f"every label is {encoded.classes.tolist()[0]!r}, but learning needs at least two classes")
        if len(encoded.classes) == count:
            raise ValueError("every row has a label of its own, but learning needs rows that share one; check them")
        if groups is not None:
            groups = Labels.encode(groups, "groups", rows=count).codes
        return cls(encoded.codes, groups, copy_groups(features))

    def split(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows to learn from and those held out. None are held out if that would leave nothing to learn."""
        if share:
            kept, held = hold_out(self.codes, share, seed=seed, groups=self.groups, copies=self.copies)
            sizes = np.bincount(self.codes[kept])
            if np.count_nonzero(sizes) > 1 and sizes.max() > 1:
                return kept, held
        return np.arange(len(self.codes)), np.arange(0)

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> SoftAccuracy:
        """A sample of ``size`` rows, in which held-out rows query the others. With none held out, all rows query."""
        codes = self.codes
        originals = np.arange(len(codes)) if self.copies is None else self.copies
        _, firsts = np.unique(originals[held], return_index=True)  # a copy is no further evidence
        queries = rng.permutation(held[firsts])[: min(size // 2, _MOST_QUERIES)]
        order, ranks = shuffle_classes(codes, rng)
        # With thousands of classes a plain sample would leave most queries without a row of their own class.
        asked = queries if len(held) else rng.choice(order, size // 4)
        needed = (ranks < 3) & np.isin(codes[order], codes[asked])
        others = order[np.argsort(rng.random(len(order)) - needed)]
        rows = np.concatenate([queries, others[~np.isin(others, held)]])[:size]
        groups = originals if self.groups is None else self.groups
        return SoftAccuracy(rows, len(queries), Labels.encode(codes[rows]), groups[rows], engine)
