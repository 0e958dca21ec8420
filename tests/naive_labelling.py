"""Label spreading and facility location, the slow and obvious way."""

import numpy as np


def distances_among(rows):
    return np.linalg.norm(rows[:, None] - rows[None], axis=2)


def spread(rows, codes, links=15, passed_on=0.95, steps=30):
    """How much of each class reaches each row. A code of -1 is no label."""
    weights = np.zeros((len(rows), len(rows)))
    for row, distances in enumerate(distances_among(rows)):
        for rank, other in enumerate(np.argsort(distances)[1 : links + 1], 1):
            weights[row, other] += rank**-0.5
            weights[other, row] += rank**-0.5
    step = passed_on * weights / np.sqrt(np.outer(weights.sum(axis=1), weights.sum(axis=1)))
    sources = np.array([(codes == code) / np.sum(codes == code) for code in range(codes.max() + 1)]).T
    return sum(np.linalg.matrix_power(step, power) for power in range(steps + 1)) @ sources


def facilities(rows, budget, k):
    """Each pick adds most to the sum, over all rows, of how near their nearest pick is, if it is among their k."""
    distances = distances_among(rows)
    last = np.sort(distances, axis=1)[:, k]
    worth = np.where(distances <= last[:, None], np.maximum(np.quantile(last, 0.95) - distances, 0), 0)
    picks = []
    for _ in range(budget):
        picks.append(int(np.argmax([worth[:, [*picks, row]].max(axis=1).sum() for row in range(len(rows))])))
    return picks


def rings(count, seed=0):
    """Two rings, one inside the other, which a few labels alone cannot tell apart."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    angles = rng.uniform(0, 2 * np.pi, count)
    rows = (1 + labels)[:, None] * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.05, (count, 2))
    return rows, np.array(["inner", "outer"])[labels]
