"""One search, scored at every K."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import Rows
from metricknn.data.targets import Targets
from metricknn.evaluation.log_loss import LossScorer
from metricknn.evaluation.scores import score_by_k
from metricknn.evaluation.target_scores import TargetScorer, as_columns
from metricknn.model.probabilities import SPREAD_RANK, Softmax
from metricknn.progress import Progress
from metricknn.search import Index, Reducer, Vote, most_neighbors
from metricknn.search.reducers.tally import VoteCounter


@dataclass(frozen=True, eq=False)
class Question:
    """The references with their ``labels``, and the rows to predict from them with their ``truth``.

    Without ``queries`` the references are predicted from each other. No row meets one of its own group.
    Any ``reducers`` are fed the search too.
    """

    index: Index
    labels: Labels
    queries: Rows | None
    truth: np.ndarray
    groups: np.ndarray | None = None
    query_groups: np.ndarray | None = None
    reducers: tuple[Reducer, ...] = ()

    @property
    def most_neighbors(self) -> int:
        """The references that every row is sure to meet."""
        if self.groups is None:
            return len(self.labels.codes)
        return most_neighbors(self.groups, self.groups if self.query_groups is None else self.query_groups)


class Curves(NamedTuple):
    """The accuracy and the score at K = 1, 2, ...; and at one K, the predictions and the places of the true classes."""

    accuracy: np.ndarray
    score: np.ndarray
    predictions: np.ndarray | None = None
    truth_rank: np.ndarray | None = None
    losses: np.ndarray | None = None


def curves(question: Question, score: str, vote: Vote, k_max: int, k: int | None, progress: Progress) -> Curves:
    """Numbers have no accuracy, so for them that curve is empty."""
    index = question.index
    labels = question.labels
    truth = question.truth
    search: dict[str, Any] = {"groups": question.groups, "query_groups": question.query_groups, "progress": progress}
    if not isinstance(labels, Targets):
        search |= {"per_class": score != "accuracy", "reducers": question.reducers}
        tally = index.tally(labels, question.queries, truth, k_max=k_max, k=k, vote=vote, **search)
        return Curves(tally.right / len(truth), score_by_k(tally, truth, score), tally.predictions, tally.truth_rank)
    multilabel = labels.task == "multilabel"
    scores = [score, "accuracy"] if multilabel else [score]
    scorer = TargetScorer(as_columns(labels.values), as_columns(truth), vote, scores, k)
    exact_ranks = None if index.engine.exact_ranks is None else max(index.engine.exact_ranks, k or 0)
    index.reduce([scorer, *question.reducers], question.queries, k=k_max, exact_ranks=exact_ranks, **search)
    accuracy = scorer.curve("accuracy") if multilabel else np.empty(0)
    return Curves(accuracy, scorer.curve(score), None if k is None else scorer.predictions.reshape(truth.shape))


def loss_curves(
    question: Question, softmax: Softmax, vote: Vote, k_max: int, k: int | None, progress: Progress
) -> Curves:
    """The same where the score is the log loss under this softmax. The vote still gives the predictions."""
    index = question.index
    depth = max(k_max, min(SPREAD_RANK, question.most_neighbors))
    counter = VoteCounter(question.labels, question.truth, vote, depth, k, False, index.engine)
    scorer = LossScorer(softmax, question.labels, question.truth, k)
    index.reduce(
        [counter, scorer, *question.reducers],
        question.queries,
        k=depth,
        groups=question.groups,
        query_groups=question.query_groups,
        progress=progress,
    )
    tally = counter.tally()
    accuracy = tally.right[:k_max] / len(question.truth)
    return Curves(accuracy, scorer.curve()[:k_max], tally.predictions, tally.truth_rank, scorer.losses)
