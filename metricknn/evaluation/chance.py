"""Whether rows are equal by chance, as in a table of a few coarse columns, or because they were copied."""

from metricknn.data.chance import FEWEST_ROWS, WIDEST, is_chance
from metricknn.data.data import Data

_NEARLY_ALL = 0.95


def equal_by_chance(training: Data, equal: int, count: int) -> bool:
    """Whether chance explains that ``equal`` of ``count`` rows each equal a training row.

    Two estimates bound it. Training rows equal each other about as often, unless the test rows alone were copied.
    And so do rows that are spliced from two, which no copying can have put there. Splicing breaks some ties
    between columns, so that estimate counts twice.
    """
    if not equal or len(training) < FEWEST_ROWS or training.shape[1] > WIDEST:
        return False
    repeated = training.repeated / len(training)
    spliced = training.spliced
    if spliced is None or (repeated > _NEARLY_ALL and training.is_discrete):
        spliced = training.is_discrete
    return spliced > 0 and is_chance(equal, count, 1 - max((1 - repeated) ** 1.1, (1 - spliced) ** 2))
