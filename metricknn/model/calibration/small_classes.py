"""Sets and familiarity for classes that have far fewer references than the others, as added ones do.

Such a class seldom wins its share of the neighbours, and its rows lie farther from a reference than most. So it is
also judged by its own rows, each left out in turn: class-conditional conformal prediction on the nearest distance.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from metricknn.data.rows import Rows, Selected
from metricknn.data.sparse import read_as_stored
from metricknn.model.calibration.base import allowed_misses
from metricknn.search import Engine, Index, Searcher, Segments

if TYPE_CHECKING:
    from metricknn.model.model import Model

_FEW = 20
"""A class that was there from the start counts as small only up to so many rows."""
_DEPTH = 256
_MOST_JUDGES = 2000
_MEASURED: "WeakKeyDictionary[Segments, SmallClasses | None]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class SmallClasses:
    """The references of the small classes, and what some of them show when they are left out.

    Attributes:
        codes: Each such reference's class, and ``sizes`` that class's size.
        judges: The places among them of those that were left out, and still met their class.
        gaps: Each judge's distance to the nearest other row of its class.
        lags: How much farther that is than its nearest reference of any class.
    """

    index: Index
    codes: np.ndarray
    sizes: np.ndarray
    judges: np.ndarray
    gaps: np.ndarray
    lags: np.ndarray

    @classmethod
    def of(cls, model: "Model", engine: Engine) -> "SmallClasses | None":
        """None if no class has under half the usual size. They are measured once for each set of references."""
        if model.segments not in _MEASURED:
            _MEASURED[model.segments] = cls._measured(model, engine)
        return _MEASURED[model.segments]

    @classmethod
    def _measured(cls, model: "Model", engine: Engine) -> "SmallClasses | None":
        codes = model.data.task.targets
        sizes = model.data.task.as_classes().sizes
        first = codes[: len(codes) - model.added or None]
        is_added = np.bincount(first, minlength=len(sizes)) == 0
        is_small = (2 * sizes < np.median(sizes[first])) & (is_added | (sizes <= _FEW))
        members = np.flatnonzero(is_small[codes])
        if not len(members):
            return None
        rows = model.segments.view(Selected(model.references, members))
        rows = read_as_stored(rows) if engine.memory is None else rows
        index = Index(rows, model.segments.metric, engine, scheduler=None)
        judges = np.random.default_rng(0).permutation(len(members))[:_MOST_JUDGES]
        units = np.arange(len(codes)) if model.data.group_codes is None else model.data.group_codes

        def nearest(searcher: Searcher, numbers: np.ndarray, kinds: np.ndarray) -> np.ndarray:
            """Each judge's distance to the nearest reference of its own kind, outside its group and its copies."""
            distances, places = searcher.nearest(Selected(rows, judges), k=min(_DEPTH, len(numbers)))
            own, met = members[judges, None], numbers[places]
            counts = (units[met] != units[own]) & (kinds[met] == kinds[own]) & (distances != 0)
            return np.where(counts, distances, np.inf).min(axis=1)

        gaps = nearest(index, members, codes)
        least = np.minimum(gaps, nearest(model.segments.searcher(engine), np.arange(len(codes)), np.zeros_like(codes)))
        met = gaps < np.inf
        return cls(index, codes[members], sizes[codes[members]], judges[met], gaps[met], gaps[met] - least[met])

    def allow_for(
        self, queries: Rows, nearest: np.ndarray, coverage: float | None, sets: np.ndarray, familiarity: np.ndarray
    ) -> None:
        """Add to the queries' sets, and raise their familiarity, where they lie as a small class's own rows do."""
        distances, places = self.index.nearest(queries, k=min(_DEPTH, len(self.codes)))
        for size in np.unique(self.sizes):
            # The classes of up to twice the size are pooled, since one alone has too few rows to set a threshold.
            pool = self.sizes[self.judges] <= 2 * size
            if not pool.any():
                continue
            gaps = np.where(self.sizes[places] == size, distances, np.inf)
            farther = pool.sum() - np.searchsorted(np.sort(self.gaps[pool]), gaps.min(axis=1))
            np.maximum(familiarity, farther / (pool.sum() + 1), out=familiarity)
            if coverage is not None:
                longest = np.sort(self.lags[pool])[-max(allowed_misses(pool.sum(), coverage), 1)]
                rows, ranks = np.nonzero(gaps - nearest[:, None] <= longest)
                sets[rows, self.codes[places[rows, ranks]]] = True
