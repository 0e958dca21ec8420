"""Relevance judgements as supervision. Whole queries are held out, and search the same documents as the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from metricknn.data.data import Data
from metricknn.data.readers.judgements import read_judgements
from metricknn.data.stacked import stack
from metricknn.data.units import Units
from metricknn.learning.batches import random_batches
from metricknn.learning.supervision.base import Batch, Relations, Supervision
from metricknn.learning.validation import Trial, Validation, Verdict
from metricknn.scoring.ranks import Relevance
from metricknn.scoring.retrieval import RANK_SCORES, RankScore
from metricknn.search import Engine, Index
from metricknn.search.rankings import Rankings

_MOST_HELD_QUERIES = 1000
_ENOUGH_QUERIES = 200
_MOST_TURNS = 4


@dataclass(frozen=True, eq=False)
class Judgements(Supervision):
    """The rows are so many ``queries``, and then the documents.

    Attributes:
        pairs: The row numbers of a query and of a document that is relevant to it, with ``grades`` above 0.
        turn: Later turns hold out other queries.
    """

    pairs: np.ndarray
    grades: np.ndarray
    queries: int
    units: Units
    score: RankScore = RANK_SCORES["ndcg-at-10"]
    turn: int = 0

    kind = "pairs"
    scores = RANK_SCORES

    @classmethod
    def of(cls, documents: Data, queries: Any, relevant: Any) -> tuple[Data, Self]:
        """The rows of the queries and the documents together, and what is known about them."""
        if queries is None or relevant is None:
            raise ValueError("learning from judgements takes both the queries and `relevant`; give both")
        if documents.groups is not None:
            raise ValueError("judgements are split by query, and no document is held out; leave out `groups`")
        asking = Data.under(documents.schema, queries, "queries")
        pairs, grades = read_judgements(relevant, asking, documents)
        pairs[:, 1] += len(asking)
        data = Data(stack([asking.rows, documents.rows]), documents.schema)
        return data, cls(pairs[grades > 0], grades[grades > 0], len(asking), Units(len(data), copies=data.copies))

    def for_new_classes(self, labels: Any) -> Self:
        raise ValueError("judgements are split by query; leave `validate` out")

    @property
    def size(self) -> int:
        """Each pair comes with a document that is drawn at random."""
        return 3 * len(self.pairs)

    @property
    def usual_share(self) -> float:
        return min(0.25, _MOST_HELD_QUERIES / len(self.rows_named))

    @property
    def rows_named(self) -> np.ndarray:
        """The queries alone, since new queries are to search the same documents."""
        return np.unique(self.pairs[:, 0])

    @property
    def _documents(self) -> np.ndarray:
        return np.arange(self.queries, self.units.count)

    @cached_property
    def _relevance(self) -> Relevance:
        """With a line and a column for every row."""
        return Relevance.of_judgements(self.pairs, self.grades, self.units.count, self.units.count)

    def _deal(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        judged = self.rows_named
        codes = self.units.codes[judged]
        distinct = np.random.default_rng(seed).permutation(np.unique(codes))
        count = int(share * len(distinct) + 1e-9)
        is_held = np.isin(codes, distinct[self.turn * count :][:count])
        return np.r_[judged[~is_held], self._documents], judged[is_held]

    def _can_learn(self, kept: np.ndarray, held: np.ndarray) -> bool:
        return bool(kept[0] < self.queries)

    def select(self, kept: np.ndarray) -> Self:
        inside = np.isin(self.pairs[:, 0], kept)
        pairs, queries = kept.searchsorted(self.pairs[inside]), int(kept.searchsorted(self.queries))
        return replace(self, pairs=pairs, grades=self.grades[inside], queries=queries, units=Units(len(kept)))

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        """Some queries search their relevant documents, and as many others as fit."""
        table = self._relevance.table
        asked = rng.permutation(held if len(held) else self.rows_named)
        asked = asked[: max((np.diff(table.indptr)[asked] + 1).cumsum().searchsorted(0.75 * size), 1)]
        needed = np.unique(table[asked].indices)
        others = rng.permutation(np.setdiff1d(self._documents, needed))
        rows = rng.permutation(np.r_[asked, needed, others[: max(size - len(asked) - len(needed), size // 4)]])
        is_query = rows < self.queries
        relevance = Relevance(table[rows[is_query]][:, rows[~is_query]], np.arange(len(asked)))
        backend = "cpu" if engine.backend == "auto" else engine.backend

        def measure(embeddings: np.ndarray) -> np.ndarray:
            index = Index(embeddings[~is_query], engine=engine, backend=backend)
            return relevance.measure(Rankings.of(index, embeddings[is_query]), [self.score])[self.score.name]

        return Validation(rows, self.score, measure, units=self.units.codes[rows[is_query]])

    def verdict(self, trial: Trial, again: Callable[[Supervision], Trial | None]) -> Verdict:
        """A matrix easily learns a few queries by heart, so what does not clearly help new ones is undone.

        The held-out queries chose the step that was kept, which flatters it. While they are few and seem to gain, the
        learning is repeated with others held out.
        """
        trials = [trial]
        turns = min(len(self.rows_named) // len(trial.plain), _MOST_TURNS)
        for turn in range(1, turns + 1):
            plain, learned = np.concatenate([one[1:] for one in trials], axis=1)
            if len(plain) >= _ENOUGH_QUERIES or learned.mean() <= plain.mean() or turn == turns:
                break
            trials += filter(None, [again(replace(self, turn=turn))])
        units = np.concatenate([np.asarray(one.validation.units) for one in trials])
        helped = replace(trial.validation, units=units).compare(plain, learned).leads(3)
        subject = f"{self.score.title} on {len(plain):,} held-out {'queries' if len(plain) > 1 else 'query'}"
        return Verdict(helped, subject, plain.mean(), learned.mean(), undone=not helped)

    def batches(self, size: int, rng: np.random.Generator, *, paper: bool) -> Iterator[Batch]:
        """A query is unlike each document that is not relevant to it. Two queries, or two documents, are unrelated."""
        for chosen in random_batches(len(self.pairs), size // 3, rng):
            rows = np.r_[self.pairs[chosen].T.ravel(), rng.integers(self.queries, self.units.count, len(chosen))]
            relevant = self._relevance.table[rows][:, rows].toarray() > 0
            positives = relevant | relevant.T
            is_query = rows < self.queries
            yield rows, Relations(positives, (is_query[:, None] != is_query) & ~positives)

    def alike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.pairs

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        drawn = np.c_[rng.choice(self.rows_named, count), rng.choice(self._documents, count)]
        is_unlike = self._relevance.table[drawn[:, 0], drawn[:, 1]] == 0
        return drawn[is_unlike] if is_unlike.any() else drawn

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        return self.pairs.ravel(), np.arange(self.pairs.size) // 2
