"""Stratified hold-out splits and folds. They depend on which rows share a class or a group, never on its name."""

from numbers import Real

import numpy as np

from metricknn.data.validation import check_count


def hold_out(
    codes: np.ndarray, share: float, *, seed: int = 0, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The rising row numbers that are kept, and those held out: about ``share`` of each class.

    Without groups every class keeps a row, so nothing is held out if every class has only one.
    With groups, each lies whole on one side, and each side gets at least one.

    Args:
        codes: Class numbers from 0, shaped (rows,), as in `Labels.codes`.
        groups: Group numbers from 0, shaped (rows,).
    """
    if not isinstance(share, Real) or not 0 < share < 1:
        raise ValueError(f"the share of rows to hold out must lie between 0 and 1, but is {share!r}")
    random = _generator(seed)
    if groups is None:
        order, sizes = _shuffled_by_class(codes, random), np.bincount(codes)
        place = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
        held = np.empty(len(codes), bool)
        held[order] = place < np.repeat(_quotas(sizes, share, random), sizes)
    else:
        held = _deal_groups(codes, groups, np.array([1 - share, share]), random) == 1
    return np.flatnonzero(~held), np.flatnonzero(held)


def fold_numbers(codes: np.ndarray, folds: int, *, seed: int = 0, groups: np.ndarray | None = None) -> np.ndarray:
    """Each row's fold, as int32 shaped (rows,). Classes are spread evenly, groups stay whole, and no fold is empty."""
    folds, random = check_count("the number of folds", folds, 2), _generator(seed)
    if groups is not None:
        return _deal_groups(codes, groups, np.full(folds, 1 / folds), random)
    if folds > len(codes):
        raise ValueError(f"{len(codes)} rows cannot fill {folds} folds; lower --cv")
    numbers = np.empty(len(codes), np.int32)
    numbers[_shuffled_by_class(codes, random)] = np.arange(len(codes)) % folds
    return numbers


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(check_count("seed", seed, 0))


def _shuffled_by_class(codes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    shuffled = random.permutation(len(codes))
    return shuffled[np.argsort(codes[shuffled], kind="stable")]


def _quotas(sizes: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Rows to hold out of each class: its share rounded down, then one more for the largest remainders."""
    exact, most = sizes * share, np.maximum(sizes - 1, 0)
    quotas = np.minimum(exact.astype(np.int64), most)
    claims = np.lexsort((random.random(len(sizes)), quotas - exact))
    missing = max(1, round(exact.sum())) - quotas.sum()
    quotas[claims[(quotas < most)[claims]][:missing]] += 1
    return quotas


def _deal_groups(codes: np.ndarray, groups: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each row's part. Groups go, larger ones first, to the part that most lacks their classes.

    The cost is the sum of count ** 2 / share over parts and classes, which is least where counts follow the shares.
    """
    _, groups, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(group_sizes) < len(shares):
        raise ValueError(
            f"the rows must be split {len(shares)} ways, but they form only {len(group_sizes)} "
            f"group{'s' * (len(group_sizes) > 1)}; use finer --groups or fewer folds"
        )
    class_sizes = np.bincount(codes)
    pairs, pair_sizes = np.unique(groups.astype(np.int64) * len(class_sizes) + codes, return_counts=True)
    starts = np.searchsorted(pairs // len(class_sizes), np.arange(len(group_sizes) + 1))
    counts, totals = np.zeros((len(shares), len(class_sizes))), np.zeros(len(shares))
    parts = np.empty(len(group_sizes), np.int32)
    # The noise lets the seed matter where no two groups have one size.
    order = np.argsort(-group_sizes * random.uniform(0.5, 1.5, len(group_sizes)))
    for dealt, group in enumerate(order):
        span = slice(starts[group], starts[group + 1])
        classes, added = pairs[span] % len(class_sizes), pair_sizes[span]
        cost = ((2 * counts[:, classes] + added) * added / class_sizes[classes]).sum(axis=1) / shares
        if len(order) - dealt <= (totals == 0).sum():
            cost[totals > 0] = np.inf
        parts[group] = part = np.lexsort((totals / shares, cost))[0]
        counts[part, classes] += added
        totals[part] += group_sizes[group]
    return parts[groups]
