"""Stratified hold-out splits and folds. They depend on which rows share a class or a group, never on its name."""

from numbers import Real

import numpy as np

from metricknn.data.validation import check_count


def hold_out(
    codes: np.ndarray,
    share: float,
    *,
    seed: int = 0,
    groups: np.ndarray | None = None,
    copies: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The rising row numbers that are kept, and those held out: about ``share`` of each class.

    Without groups every class keeps a row, so nothing is held out if every class has only one.
    With groups, each lies whole on one side, and each side gets at least one.

    Args:
        codes: Class numbers from 0, shaped (rows,), as in `Labels.codes`.
        groups: Group numbers from 0, shaped (rows,).
        copies: From `copy_groups`. Copies stay together, unless that leaves too little to split.
    """
    if not isinstance(share, Real) or not 0 < share < 1:
        raise ValueError(f"the share of rows to hold out must lie between 0 and 1, but is {share!r}")
    random = _generator(seed)
    if groups is None:
        originals, original_of = _originals(len(codes), copies, 2)
        held = _hold_out_rows(codes[originals], share, random)[original_of]
    else:
        held = _deal_groups(codes, _joined(groups, copies, 2), np.array([1 - share, share]), random) == 1
    return np.flatnonzero(~held), np.flatnonzero(held)


def fold_numbers(
    codes: np.ndarray, folds: int, *, seed: int = 0, groups: np.ndarray | None = None, copies: np.ndarray | None = None
) -> np.ndarray:
    """Each row's fold, as int32 shaped (rows,). Classes are spread evenly, and no fold is empty.

    Groups and copies stay together as in `hold_out`.
    """
    folds = check_count("the number of folds", folds, 2)
    random = _generator(seed)
    if groups is not None:
        return _deal_groups(codes, _joined(groups, copies, folds), np.full(folds, 1 / folds), random)
    if folds > len(codes):
        raise ValueError(f"{len(codes)} rows cannot fill {folds} folds; lower `cv`")
    originals, original_of = _originals(len(codes), copies, folds)
    numbers = np.empty(len(originals), np.int32)
    numbers[_shuffled_by_class(codes[originals], random)] = np.arange(len(originals)) % folds
    return numbers[original_of]


def joined_groups(groups: np.ndarray, copies: np.ndarray | None) -> np.ndarray:
    """The groups, made one wherever they share a copy."""
    if copies is None:
        return groups
    from scipy.sparse import coo_array, csgraph

    originals, original_of = _originals(len(groups), copies, 1)
    links = (groups, groups[originals[original_of]])
    graph = coo_array((np.ones(len(groups)), links), shape=(groups.max() + 1,) * 2)
    return csgraph.connected_components(graph, directed=False)[1][groups]


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(check_count("seed", seed, 0))


def _originals(count: int, copies: np.ndarray | None, least: int) -> tuple[np.ndarray, np.ndarray]:
    """One row of each set of copies, and each row's place among those. All rows, if that gives under ``least``."""
    if copies is not None:
        _, originals, original_of = np.unique(copies, return_index=True, return_inverse=True)
        if len(originals) >= least:
            return originals, original_of
    return np.arange(count), np.arange(count)


def _joined(groups: np.ndarray, copies: np.ndarray | None, least: int) -> np.ndarray:
    """`joined_groups`, or the groups as they are if that gives under ``least``."""
    joined = joined_groups(groups, copies)
    return joined if len(np.unique(joined)) >= least else groups


def _shuffled_by_class(codes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    shuffled = random.permutation(len(codes))
    return shuffled[np.argsort(codes[shuffled], kind="stable")]


def _hold_out_rows(codes: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Whether each row is held out."""
    order = _shuffled_by_class(codes, random)
    sizes = np.bincount(codes)
    place_in_class = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    held = np.empty(len(codes), bool)
    held[order] = place_in_class < np.repeat(_quotas(sizes, share, random), sizes)
    return held


def _quotas(sizes: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Rows to hold out of each class: its share rounded down, then one more for the largest remainders."""
    exact = sizes * share
    most = np.maximum(sizes - 1, 0)
    quotas = np.minimum(exact.astype(np.int64), most)
    claims = np.lexsort((random.random(len(sizes)), quotas - exact))
    claims = claims[quotas[claims] < most[claims]]
    missing = max(1, round(exact.sum())) - quotas.sum()
    quotas[claims[:missing]] += 1
    return quotas


def _deal_groups(codes: np.ndarray, groups: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each row's part. Groups go, larger ones first, to the part that most lacks their classes.

    The cost is the sum of count ** 2 / share over parts and classes, which is least where counts follow the shares.
    """
    _, groups, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(group_sizes) < len(shares):
        raise ValueError(
            f"the rows must be split {len(shares)} ways, but they form only {len(group_sizes)} "
            f"group{'s' * (len(group_sizes) > 1)}; use finer `groups` or fewer folds"
        )
    class_sizes = np.bincount(codes)
    pairs, pair_sizes = np.unique(groups.astype(np.int64) * len(class_sizes) + codes, return_counts=True)
    pair_groups, pair_classes = np.divmod(pairs, len(class_sizes))
    starts = np.searchsorted(pair_groups, np.arange(len(group_sizes) + 1))
    counts = np.zeros((len(shares), len(class_sizes)))
    totals = np.zeros(len(shares))
    parts = np.empty(len(group_sizes), np.int32)
    # The noise lets the seed matter where no two groups have one size.
    order = np.argsort(-group_sizes * random.uniform(0.5, 1.5, len(group_sizes)))
    for dealt, group in enumerate(order):
        span = slice(starts[group], starts[group + 1])
        classes = pair_classes[span]
        added = pair_sizes[span]
        cost = ((2 * counts[:, classes] + added) * added / class_sizes[classes]).sum(axis=1) / shares
        if len(order) - dealt <= (totals == 0).sum():  # the last groups must fill the empty parts
            cost[totals > 0] = np.inf
        part = np.lexsort((totals / shares, cost))[0]
        parts[group] = part
        counts[part, classes] += added
        totals[part] += group_sizes[group]
    return parts[groups]
