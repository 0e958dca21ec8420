"""Relevance judgements as supervision. Whole queries are held out, and search the same documents as the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from metricknn.data.data import Data
from metricknn.data.readers.judgements import read_judgements
from metricknn.data.stacked import stack
from metricknn.data.units import Units
from metricknn.learning.batches import random_batches
from metricknn.learning.supervision.base import Batch, Relations, Verdict
from metricknn.learning.supervision.constraints import Links, among
from metricknn.learning.validation import Validation, compare, small_index
from metricknn.scoring.ranks import Relevance
from metricknn.scoring.retrieval import RANK_SCORES
from metricknn.search import Engine
from metricknn.search.rankings import Rankings

_MOST_HELD_QUERIES = 1000
_ENOUGH_QUERIES = 200
_MOST_TURNS = 4


@dataclass(frozen=True, eq=False)
class Judgements(Links):
    """Each statement is a query and a document that is relevant to it. The last ``documents`` rows are documents."""

    documents: int

    kind = "judgements"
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
        judgements = cls(Units(len(data), copies=data.copies), pairs, grades, len(documents), score="ndcg-at-10")
        return data, judgements._subset(grades > 0)

    @property
    def size(self) -> int:
        """Each pair comes with a document that is drawn at random."""
        return 3 * len(self.members)

    @property
    def rows_named(self) -> np.ndarray:
        """The queries alone, since new queries are to search the same documents."""
        return np.unique(self.members[:, 0])

    def batches(self, size: int, rng: np.random.Generator, paper: bool) -> Iterator[Batch]:
        """A query is unlike each document that is not relevant to it. Two queries, or two documents, are unrelated."""
        documents = self._documents
        for chosen in random_batches(len(self.members), size // 3, rng):
            rows = np.r_[self.members[chosen].T.ravel(), rng.choice(documents, len(chosen))]
            positives = among(self._alike_graph, rows)
            is_query = rows < documents[0]
            yield rows, Relations(positives, (is_query[:, None] != is_query) & ~positives)

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._without_alike(np.c_[rng.choice(self.rows_named, count), rng.choice(self._documents, count)])

    def usual_share(self) -> float:
        return min(0.25, _MOST_HELD_QUERIES / len(self.rows_named))

    def hold_out(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        judged = self.rows_named
        codes = self.units.codes[judged]
        distinct = np.random.default_rng(seed).permutation(np.unique(codes))
        count = int(share * len(distinct) + 1e-9)
        is_held = np.isin(codes, distinct[self.turn * count :][:count])
        return np.r_[judged[~is_held], self._documents], judged[is_held]

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        """Some queries search their relevant documents, and as many others as fit."""
        table = csr_array((self.grades, self.members.T), shape=(self.units.count,) * 2)
        asked = rng.permutation(held if len(held) else self.rows_named)
        asked = asked[: max((np.diff(table.indptr)[asked] + 1).cumsum().searchsorted(0.75 * size), 1)]
        needed = np.unique(table[asked].indices)
        others = rng.permutation(np.setdiff1d(self._documents, needed))
        rows = rng.permutation(np.r_[asked, needed, others[: max(size - len(asked) - len(needed), size // 4)]])
        is_query = np.isin(rows, asked)
        relevance = Relevance(table[rows[is_query]][:, rows[~is_query]], np.arange(len(asked)))
        score = RANK_SCORES[self.score]

        def measure(embeddings: np.ndarray) -> np.ndarray:
            rankings = Rankings.of(small_index(embeddings[~is_query], engine), embeddings[is_query])
            return relevance.measure(rankings, [score])[score.name]

        return Validation(rows, score.title, measure, self.units.codes[rows[is_query]])

    def verdict(self, turns: list[Validation], plain: np.ndarray, learned: np.ndarray) -> Verdict:
        """A matrix easily learns a few queries by heart, so what does not clearly help new ones is undone.

        The held-out queries chose the step that was kept, which flatters it. So while they are few and seem to gain,
        the answer is open.
        """
        units = [np.asarray(turn.units) for turn in turns]
        helped = compare(plain, learned, np.concatenate(units)).leads(3)
        has_more = self.turn + 1 < min(len(self.rows_named) // len(units[0]), _MOST_TURNS)
        is_open = has_more and len(plain) < _ENOUGH_QUERIES and learned.mean() > plain.mean()
        noun = "queries" if len(plain) > 1 else "query"
        return Verdict(helped, f"on {len(plain):,} held-out {noun}", not helped, is_open)

    @property
    def _documents(self) -> np.ndarray:
        return np.arange(self.units.count)[-self.documents :]
