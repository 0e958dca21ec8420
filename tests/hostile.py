"""Seeded rows on which low precision goes wrong. Each function takes a generator and the shape."""

import numpy as np


def plain(rng, n, d):
    return rng.normal(size=(n, d))


def offset(rng, n, d):
    return rng.normal(size=(n, d)) + 1e7


def outliers(rng, n, d):
    rows = rng.normal(size=(n, d))
    rows[rng.integers(n, size=6)] *= 10.0 ** np.array([3, 6, 11, 13, 30, 120])[:, None]
    rows[rng.integers(n, size=3), rng.integers(d, size=3)] = 1e5
    return rows


def heavy_tails(rng, n, d):
    return rng.standard_cauchy(size=(n, d))


def huge(rng, n, d):
    return rng.normal(size=(n, d)) * 1e140


def tiny(rng, n, d):
    return rng.normal(size=(n, d)) * 1e-140


def mixed_scales(rng, n, d):
    return rng.normal(size=(n, d)) * 10.0 ** rng.integers(-25, 3, size=(n, 1))


def near_ties(rng, n, d):
    return rng.integers(0, 2, size=(n, d)) + 1e-8 * rng.normal(size=(n, d))


def tight_clusters(rng, n, d):
    return rng.normal(size=(3, d))[rng.integers(3, size=n)] + 1e-5 * rng.normal(size=(n, d))


def duplicates(rng, n, d):
    rows = rng.normal(size=(7, d))[rng.integers(7, size=n)]
    rows[rng.integers(n, size=3)] = 0
    return rows


def constant_columns(rng, n, d):
    rows = rng.normal(size=(n, d))
    rows[:, ::2] = 1e15
    return rows


def on_a_line(rng, n, d):
    """Rounding moves these rows along the line between them, where the triangle inequality is tight."""
    return rng.uniform(size=(n, 1)) * np.ones(d)


def extreme_signs(rng, n, d):
    """Every value rounds to the largest integer, so sums come as near to overflow as they can."""
    return rng.choice([-1.0, 1.0], size=(n, 1)) * np.ones(d)


def ratings(rng, n, d):
    """Whole numbers, which some formats hold exactly; a few of the last rows are not, or only nearly."""
    rows = rng.integers(1, 6, size=(n, d)).astype(float)
    rows[-4:, 0] += [1e-9, 0.5, 300, 2**24]
    return rows


KINDS = [
    *(plain, offset, outliers, heavy_tails, huge, tiny, mixed_scales, near_ties),
    *(tight_clusters, duplicates, constant_columns, on_a_line, extreme_signs, ratings),
]
