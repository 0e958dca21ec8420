"""The ridge vote as one float64 solve for each query and K."""

import numpy as np


def weights(to_query, among, k, temperature=0.07, of_numbers=False):
    """The first k neighbours' weights, from the lengths to the query, nearest first, and those among the neighbours."""
    unit = to_query[:16][-1]
    if unit == 0:
        return (to_query[:k] == 0) / np.sum(to_query[:k] == 0)
    u, between = to_query[:k] / unit, among[:k, :k] / unit * (1 - np.eye(k))
    linear, ridge = (10, 30 * temperature) if of_numbers else (0, temperature)
    covariance = (u[:, None] + u - between) / 2 + linear * (u[:, None] ** 2 + u**2 - between**2) / 2
    solved = np.linalg.solve(covariance + np.diag(ridge * (1 + u**2) / 2), np.ones(k))
    return solved / solved.sum()


def means(table, own_table, values, k_max, power=1.0, **settings):
    """Each query's weighted mean of ``values`` at every K, shaped (queries, k_max, ...).

    ``table`` has the queries' distances to the references, and ``own_table`` those among the references.
    """
    result = []
    for distances in table:
        order = np.argsort(distances, kind="stable")
        lengths = distances[order] ** power, own_table[np.ix_(order, order)] ** power
        result.append([weights(*lengths, k, **settings) @ values[order[:k]] for k in range(1, k_max + 1)])
    return np.array(result)
