"""`evaluate_retrieval`: how early each query's relevant references come among all the references."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from metricknn.data.data import Data
from metricknn.data.readers.judgements import read_judgements
from metricknn.data.validation import check_choice
from metricknn.evaluation.findings import Findings
from metricknn.evaluation.inputs import (
    check_depths,
    fair_rows,
    pipeline_under,
    warn_of_copies,
    warn_of_marks,
    warn_of_own_copies,
)
from metricknn.evaluation.same_rows import check_same_rows
from metricknn.model import Model
from metricknn.progress import Progress, silent
from metricknn.scoring import Comparison, Estimate, Outcome, paired
from metricknn.scoring.outcome import MUTUAL_OVERLAP
from metricknn.scoring.ranks import Relevance
from metricknn.scoring.retrieval import MAP, MRR, RANK_SCORES, USUAL_DEPTHS, RankScore, rank_scores
from metricknn.search import Engine, EngineOptions, Index, Metric
from metricknn.search.rankings import Rankings
from metricknn.search.reranking import RERANKERS, Reranker
from metricknn.transforms import Fitter, Projection


@dataclass(frozen=True, eq=False, repr=False)
class Retrieval(Findings):
    """The scores of retrieval under the pipeline of that ``name``.

    Attributes:
        reported: The scores, by their keys in `scores`. The verdict gives the ``goal``.
        by_query: Each query's value of each score, by key; NaN for a query that is not `scored`.
        queries: They have labels unless there are judgements. Intervals and tests then count classes, not queries.
        before: If a ``reranker`` made the rankings, the result without it.
    """

    view_name = "retrieval"

    name: str
    reported: Mapping[str, RankScore]
    goal: RankScore
    by_query: Mapping[str, np.ndarray]
    relevance: Relevance
    rankings: Rankings
    references: Data
    queries: Data
    reranker: Reranker | None = None
    before: "Retrieval | None" = None

    @cached_property
    def scored(self) -> np.ndarray:
        """The numbers of the queries that count."""
        return np.flatnonzero(~np.isnan(self.by_query[MAP.key]))

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        """Each score with its 95% interval, by a key such as ``map``, ``hit_at_1`` or ``ndcg_at_10``."""
        return {key: score.estimate(self._outcome(key, self.scored)) for key, score in self.reported.items()}

    @cached_property
    def cmc(self) -> np.ndarray:
        """``cmc[K - 1]`` is the share of the queries with a relevant reference among the first K, for every K."""
        reciprocals = self.by_query[MRR.key][self.scored]
        first = np.rint(1 / reciprocals[reciprocals > 0]).astype(np.int64)
        return np.bincount(first - 1, minlength=self.rankings.index.shape[0]).cumsum() / len(self.scored)

    def top(self, k: int) -> np.ndarray:
        """The numbers of every query's first k references, after any re-ranking; shaped (queries, k)."""
        return self.rankings.top(k)

    def against(self, baseline: "Retrieval", score: str | None = None) -> Comparison:
        """The gain over a baseline, on the queries that both scored, with a paired 95% interval and test."""
        if not self.relevance.equals(baseline.relevance) or not self.rankings.has_groups_of(baseline.rankings):
            raise ValueError("the two were scored on different rows; give both the same ones, in the same order")
        check_same_rows(self.references, baseline.references)
        check_same_rows(self.queries, baseline.queries)
        shared = [key for key in self.reported if key in baseline.reported]
        key = check_choice("score", (score or self.goal.key).replace("-", "_"), shared)
        both = np.intersect1d(self.scored, baseline.scored)
        if not len(both):
            raise ValueError("no query is scored by both; give queries that neither metric was learned from")
        return paired(self.reported[key], baseline._outcome(key, both), self._outcome(key, both))

    def _outcome(self, key: str, queries: np.ndarray) -> Outcome:
        """Two classes that lie close spoil each other's ranks, so classes vary more than they show."""
        outcome = self.reported[key].outcome_of(self.by_query[key])
        if self.queries.labels:
            outcome = replace(outcome, units=self.queries.labels.targets, overlap=MUTUAL_OVERLAP)
        return outcome.select(queries)


def evaluate_retrieval(
    references: Any,
    queries: Any = None,
    *,
    labels: Any = None,
    query_labels: Any = None,
    relevant: Any = None,
    groups: Any = None,
    query_groups: Any = None,
    at: int | Iterable[int] = USUAL_DEPTHS,
    rerank: str | Reranker | None = None,
    metric: str | Metric = "euclidean",
    p: float | None = None,
    matrix: Any = None,
    smoothing: float | None = None,
    norm: str = "none",
    pca: int | None = None,
    projection: Projection | Model | None = None,
    categorical: bool = False,
    missing: str | None = None,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> Retrieval:
    """Score retrieval from exact ranks: full mAP, MRR, hits (CMC), recall, nDCG, R-precision and MAP@R.

    Args:
        references: The gallery or the documents, shaped (n, features).
        queries: Shaped (queries, features). Without them, each reference is a query among the others.
        labels: Each reference's class, and ``query_labels`` each query's. Those of a query's class are relevant.
        relevant: In place of labels, judgements: lines of a query's number, a reference's and perhaps a grade; or the
            path of a TREC or BEIR file. A grade above 0 is relevant, and is the gain in nDCG.
        groups: Each reference's group, and ``query_groups`` each query's. A query meets no reference that shares its
            group and, where there are labels, its label too. With cameras, that is Market-1501's rule.
        at: The values of K for hits, recall and nDCG.
        rerank: ``query-expansion`` or ``k-reciprocal``; or a `QueryExpansion` or `KReciprocal` with other settings.
        projection: A learned metric; or a model, which brings its distance too. Queries that it has read are left out.
            The other keywords are as in `evaluate`.

    Example:
        >>> evaluate_retrieval([[0.0], [1.0], [5.0]], [[2.0]], relevant=[[0, 0]]).scores["map"].value
        0.5
    """
    reranker = rerank if isinstance(rerank, Reranker | None) else RERANKERS[check_choice("rerank", rerank, RERANKERS)]
    settings = Engine.of(engine)
    if settings.exact_ranks is not None:
        raise ValueError("these scores need every rank to be exact; leave out `exact_ranks`")
    space = {"norm": norm, "pca": pca, "metric": metric, "p": p, "matrix": matrix, "smoothing": smoothing}
    pipeline, fitted = pipeline_under(projection, space)
    gallery = pipeline.read(references, categorical, missing).labelled(labels, None, groups)
    if relevant is not None and not (labels is None and query_labels is None):
        raise ValueError("labels and `relevant` both say what is relevant; give one of them")
    gallery, asking = _both_sides(gallery, queries, query_labels, query_groups, by_class=relevant is None)
    apart: Any = gallery.group_codes, asking.group_codes
    if relevant is None:
        goal = MAP
        codes, truth = (side.task.require_classes("retrieval").codes for side in (gallery, asking))
        relevance = Relevance.of_classes(codes, truth)
        judged = np.ones(len(asking), bool)
        warn_of_marks(asking)
        if queries is None:
            warn_of_own_copies(gallery)
        elif not gallery.groups:
            warn_of_copies(gallery, asking, "reference", "query")
        if gallery.groups:
            both = np.c_[np.concatenate(apart), np.r_[codes, truth]]
            apart = np.split(np.unique(both, axis=0, return_inverse=True)[1].ravel(), [len(gallery)])
    else:
        goal = RANK_SCORES["ndcg-at-10"]
        pairs, grades = read_judgements(relevant, asking, gallery)
        relevance = Relevance.of_judgements(pairs, grades, len(asking), len(gallery))
        judged = np.isin(np.arange(len(asking)), pairs[:, 0])

    chain, rows = Fitter(gallery, engine=settings).fit(pipeline.transforms)
    judges = asking if relevant is None else replace(asking, groups=None)  # beside judgements, groups are often ids
    judged[judged] = fair_rows(chain, judges[judged], "queries", gallery)
    index = Index(rows, fitted or pipeline.metric, settings)
    plain = Rankings.of(index, None if queries is None else chain.view(asking.rows), *apart)
    reported = {score.key: score for score in (*rank_scores(check_depths(at)).values(), goal)}

    def result(name: str, rankings: Rankings) -> Retrieval:
        measured = relevance.measure(rankings, reported.values(), judged, progress)
        by_query = {key: measured[score.name] for key, score in reported.items()}
        # A query whose judges found nothing relevant counts as 0, as it does for trec_eval.
        for values in by_query.values() if relevant is not None else ():
            values[judged] = np.nan_to_num(values[judged])
        return Retrieval(name, reported, goal, by_query, relevance, rankings, gallery, asking)

    reranked = reranker and reranker(plain)
    found = result(pipeline.name, plain)
    if not len(found.scored):
        raise ValueError("no query may meet a reference of its own class; check that both write their labels alike")
    if lost := judged.sum() - len(found.scored):
        message = f"{lost:,} of the {judged.sum():,} queries may meet no reference of their class, and are left out"
        warnings.warn(message, stacklevel=2)
    if not (reranker and reranked):
        return found
    return replace(result(f"{pipeline.name}, {reranker.name}", reranked), reranker=reranker, before=found)


def _both_sides(gallery: Data, queries: Any, labels: Any, groups: Any, *, by_class: bool) -> tuple[Data, Data]:
    """The references and the queries, with labels only if those say what is relevant."""
    if by_class and gallery.labels is None:
        raise ValueError("nothing says which references are relevant; give `labels` or `relevant`")
    if queries is None and not (labels is None and groups is None):
        raise ValueError("`query_labels` and `query_groups` are those of the queries; give queries, or leave them out")
    if not by_class:
        gallery = replace(gallery, labels=None)
        queries = replace(queries, labels=None) if isinstance(queries, Data) else queries
    asking = gallery if queries is None else gallery.aligned(queries, labels, groups)
    if by_class and asking.labels is None:
        raise ValueError("the queries have no labels; give `query_labels`")
    if (gallery.groups is None) != (asking.groups is None):
        raise ValueError("only one side has groups; give both `groups` and `query_groups`")
    return gallery, asking
