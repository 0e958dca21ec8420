"""`tune`: the best pipeline, chosen on the training rows alone.

`candidates` lists what is worth trying, a `trial` scores candidates on one of the `folds`, and the `race` drops the
weak ones between folds. `tuner` refits the winner and only then scores test rows, and returns the `leaderboard`.
"""

from metricknn.tuning.candidates import Candidate
from metricknn.tuning.leaderboard import LeaderboardRow, Tuning
from metricknn.tuning.probe import ProbeScores
from metricknn.tuning.tuner import tune

__all__ = ["Candidate", "LeaderboardRow", "ProbeScores", "Tuning", "tune"]
