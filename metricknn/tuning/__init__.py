"""`tune`: the best pipeline, chosen on the training rows alone.

`candidates`, `learners` and `votes` list what is worth trying. A `trial` runs candidates on one of the `folds`, and the
`race` drops those that are weak. `tuner` checks the input, takes it through the `stages`, of which only
the last see test rows, and returns the `leaderboard`.
"""

from metricknn.tuning.candidates import Candidate
from metricknn.tuning.leaderboard import LeaderboardRow, Tuning
from metricknn.tuning.probe import ProbeScores
from metricknn.tuning.tuner import tune

__all__ = ["Candidate", "LeaderboardRow", "ProbeScores", "Tuning", "tune"]
