"""The table of scores, their intervals, and the one paired test.

A `Search` puts some rows to their references. A `Reader` turns its neighbours into totals at every K, and into an
`Outcome` at one K. A `Score` makes a curve of the totals and an `Estimate` of the outcome, and `paired` compares two
outcomes. To add a score, write it beside its kind and list it in `SCORES`.
"""

from metricknn.data.tasks import Task
from metricknn.data.validation import check_choice
from metricknn.scoring import classes, means
from metricknn.scoring.intervals import Estimate
from metricknn.scoring.log_loss import LOG_LOSS
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.paired import Comparison, paired
from metricknn.scoring.reading import read_searches
from metricknn.scoring.retrieval import RANK_SCORES
from metricknn.scoring.roc_auc import ROC_AUC
from metricknn.scoring.score import Mean, Score
from metricknn.scoring.search import Search, Space
from metricknn.scoring.verification import PAIR_SCORES

__all__ = ["SCORES", "Comparison", "Estimate", "Mean", "Outcome", "Score", "Search", "Space", "paired", "read_searches"]

SCORES: dict[str, tuple[Score, ...]] = {
    "classification": (
        classes.ACCURACY,
        classes.BALANCED_ACCURACY,
        classes.MACRO_F1,
        LOG_LOSS,
        ROC_AUC,
        *RANK_SCORES.values(),
        *PAIR_SCORES.values(),
    ),
    "regression": (means.R2, means.RMSE, means.MAE),
    "multilabel": (means.ACCURACY, means.MICRO_F1, means.MACRO_F1, means.LABEL_ACCURACY, ROC_AUC),
}
"""Each task's scores, its default first."""


def score_named(name: str, task: Task | type[Task]) -> Score:
    """A score of the task. ``accuracy``, being the default of every verb, stands for each task's own default."""
    scores = {score.name: score for score in SCORES[task.name]}
    return SCORES[task.name][0] if name == "accuracy" else scores[check_choice("score", name, scores)]
