"""Whether rows are equal by chance, as in a table of a few coarse columns, or because they were copied."""

from metricknn.data import chance
from metricknn.data.data import Data

_NEARLY_ALL = 0.95


def equal_by_chance(training: Data, equal: int, count: int) -> bool:
    """Whether chance explains that ``equal`` of ``count`` rows each equal a training row.

    Two estimates bound it. Training rows equal each other about as often, unless the test rows alone were copied.
    And so do rows that are spliced from two, which no copying can have put there. Splicing breaks some ties
    between columns, so that estimate counts twice.
    """
    if not equal or len(training) < chance.FEWEST_ROWS or training.shape[1] > chance.WIDEST:
        return False
    repeated = count_repeated(training) / len(training)
    spliced = chance.spliced_matches(training.rows, training.fingerprints)
    if spliced is None or (repeated > _NEARLY_ALL and training.is_discrete):
        spliced = training.is_discrete
    share = 1 - max((1 - repeated) ** 1.1, (1 - spliced) ** 2)
    return bool(spliced and equal <= chance.most_by_chance(count, share))


def count_repeated(data: Data) -> int:
    """How many of the rows equal another."""
    return chance.count_repeated(data.copies)
