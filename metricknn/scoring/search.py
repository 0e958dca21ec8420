"""Rows with known targets, put to the references from which they are to be predicted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import Rows, Selected
from metricknn.data.split import Fold
from metricknn.data.tasks import Task
from metricknn.progress import Progress, silent
from metricknn.search import Engine, Index, Metric, Neighbors, Reducer, Vote, most_neighbors
from metricknn.search.reducers.stream import Collector


@dataclass(frozen=True, eq=False)
class Search:
    """One search whose answers can be scored.

    Attributes:
        searcher: The references, and ``known`` their targets.
        queries: The rows to predict, or None for the references among themselves; ``truth`` holds their targets.
        population: The targets of all the rows whose scores are pooled with these.
        units: A code for each query, shared by those that are not independent; or None.
        groups: A code for each reference, and ``query_groups`` for each query. No row meets one of its own code.
    """

    searcher: Index
    known: Task
    queries: Rows | None
    truth: Task
    population: np.ndarray
    engine: Engine
    units: np.ndarray | None = None
    groups: np.ndarray | None = None
    query_groups: np.ndarray | None = None

    @property
    def own_groups(self) -> np.ndarray:
        """Each query's code, where there are ``groups``."""
        return np.asarray(self.groups if self.query_groups is None else self.query_groups)

    @property
    def most_neighbors(self) -> int:
        """The references that every query is sure to meet."""
        return len(self.known.targets) if self.groups is None else most_neighbors(self.groups, self.own_groups)

    def padded(self, table: np.ndarray) -> np.ndarray:
        """A copy of a table of the references' targets, with a column of 0 for each class that only queries have."""
        return np.pad(table, ((0, 0), (0, len(self.truth.share_columns) - len(self.known.share_columns))))

    def voting(self, vote: Vote) -> Vote:
        """The vote, ready to weigh the neighbours that this search finds."""
        return vote if self.searcher is None else vote.among(self.searcher, self.known.of_numbers)

    def without_rows(self) -> "Search":
        """The targets alone, by which neighbours that have been found can still be read."""
        return replace(self, searcher=cast(Index, None), queries=None)

    def reduce(
        self, reducers: Sequence[Reducer], k: int, progress: Progress = silent, exact_ranks: int | None = None
    ) -> None:
        """Feed the k nearest references of each query to the reducers."""
        self.searcher.reduce(
            reducers,
            self.queries,
            k=k,
            groups=self.groups,
            query_groups=self.query_groups,
            exact_ranks=exact_ranks,
            progress=progress,
        )

    def nearest(self, k: int, progress: Progress = silent) -> Neighbors:
        """The k nearest references of each query. Every rank is exact, so that no setting can tip a choice."""
        collector = Collector(len(self.truth.targets), k)
        self.reduce([collector], k, progress, exact_ranks=k)
        return collector.neighbors


@dataclass(frozen=True, eq=False)
class Space:
    """Labelled training rows where distances are taken: ``rows`` are those of ``data`` after its transforms.

    Attributes:
        packed: A searcher of all the rows, if one has been made already.
    """

    data: Data
    rows: Rows
    metric: Metric
    engine: Engine
    packed: Index | None = None

    @cached_property
    def searcher(self) -> Index:
        """All the rows, which are packed once for every search that meets them all."""
        return self.packed or Index(self.rows, self.metric, self.engine)

    def of_fold(self, fold: Fold, units: np.ndarray | None = None) -> Search:
        """The search for the judges of a fold. ``units`` has a code for every training row."""
        task = self.data.task
        meets_all = len(fold.meet) == len(self.data)
        searcher = self.searcher if meets_all else Index(Selected(self.rows, fold.meet), self.metric, self.engine)
        queries = None if np.array_equal(fold.judge, fold.meet) else Selected(self.rows, fold.judge)
        return Search(
            searcher,
            task.select(fold.meet),
            queries,
            task.select(fold.judge),
            task.targets,
            self.engine,
            None if units is None else units[fold.judge],
            fold.codes(fold.meet),
            fold.codes(fold.judge) if queries else None,
        )

    def of_test(self, test: Data, queries: Rows) -> Search:
        """The search for rows that are `Data.aligned` to these, and are ``queries`` after the same transforms."""
        truth = test.task
        search = Search(self.searcher, self.data.task, queries, truth, truth.targets, self.engine, test.group_codes)
        if not test.shares_groups_with(self.data):
            return search
        return replace(search, groups=self.data.group_codes, query_groups=test.group_codes)
