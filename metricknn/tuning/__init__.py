"""`tune`: the best pipeline, chosen on the training rows alone.

`candidates` lists what is worth trying, a `trial` scores a candidate on one fold, and the `race` drops the weak ones
between folds. `tuner` refits the winner and only then scores test rows; `leaderboard` is the record that it returns.
"""

from metricknn.tuning.leaderboard import Tuning
from metricknn.tuning.tuner import tune

__all__ = ["Tuning", "tune"]
