"""The rows that no split may part, and how they are dealt into stratified parts.

A deal depends on the seed, and on which rows share a stratum or a group, but never on what those are called.
"""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from metricknn.data.time_order import TimeOrder
from metricknn.data.validation import check_count

_FEWEST_HELD_BUNDLES = 8


@dataclass(frozen=True, eq=False)
class Units:
    """Which of ``count`` rows stay together. Rows of one unit are on one side of every split, and never meet.

    Attributes:
        groups: Each row's group, as a code; or None.
        copies: For each row, the number of the first row that equals it; or None.
        moments: Each row's place in time; or None.
    """

    count: int
    groups: np.ndarray | None = None
    copies: np.ndarray | None = None
    moments: np.ndarray | None = None

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's unit. Groups that share a copy are one unit."""
        if self.groups is None:
            return np.arange(self.count) if self.copies is None else self.copies
        if self.copies is None:
            return self.groups
        from scipy.sparse import coo_array, csgraph

        links = (self.groups, self.groups[self.copies])
        graph = coo_array((np.ones(self.count), links), shape=(self.groups.max() + 1,) * 2)
        return csgraph.connected_components(graph, directed=False)[1][self.groups]

    @property
    def sampled(self) -> np.ndarray | None:
        """The `codes`, by which intervals and tests count; None if every row is a unit of its own."""
        return None if self.groups is None and self.copies is None else self.codes

    @property
    def number(self) -> int:
        """How many units there are."""
        return len(np.unique(self.codes))

    @property
    def most_neighbors(self) -> int:
        """The rows that each row is sure to have outside its unit."""
        return self.count - int(np.bincount(self.codes).max())

    def hold_out(self, strata: np.ndarray, share: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The rising row numbers that are kept, and those held out: about ``share`` of each of the ``strata``.

        Without groups every stratum keeps a row, so nothing is held out if every stratum has only one.
        With groups, each side gets at least one. Of rows in time order the latest are held out, and those of them
        whose unit has earlier rows are on neither side.
        """
        if not isinstance(share, Real) or not 0 < share < 1:
            raise ValueError(f"the share of rows to hold out must lie between 0 and 1, but is {share!r}")
        if self.moments is not None and np.ptp(self.moments):
            kept, latest = map(np.sort, TimeOrder(self.moments).hold_out(share))
            return kept, latest[~np.isin(self.codes[latest], self.codes[kept])]
        random = _generator(seed)
        codes = self._enough_for(2)
        if self.groups is None:
            _, originals, original_of = np.unique(codes, return_index=True, return_inverse=True)
            held = _hold_out_rows(strata[originals], share, random)[original_of]
        else:
            held = _deal_groups(strata, codes, np.array([1 - share, share]), random) == 1
        return np.flatnonzero(~held), np.flatnonzero(held)

    def fold_numbers(self, strata: np.ndarray, folds: int, seed: int = 0) -> np.ndarray:
        """Each row's fold. The ``strata`` are spread evenly, and no fold is empty."""
        folds = check_count("the number of folds", folds, 2)
        random = _generator(seed)
        codes = self._enough_for(folds)
        if self.groups is not None:
            return _deal_groups(strata, codes, np.full(folds, 1 / folds), random)
        if folds > self.count:
            raise ValueError(f"{self.count} rows cannot fill {folds} folds; lower `cv`")
        _, originals, original_of = np.unique(codes, return_index=True, return_inverse=True)
        order, _ = shuffle_classes(strata[originals], random)
        return order.argsort()[original_of] % folds

    def hold_out_linked(
        self, links: np.ndarray, share: float, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Hold out about ``share`` of the rows that the ``links`` name. Each link is two row numbers or more.

        The rows of each link stay together, earlier links first, as far as that leaves several bundles to hold out.
        """
        named = np.unique(links)
        bundles = Units(self.count, self.groups).codes
        if self.copies is not None:
            bundles = _link(bundles, np.column_stack([np.arange(self.count), self.copies]), self.count)
        bundles = _link(bundles, links, max(links.shape[1], share * len(named) / _FEWEST_HELD_BUNDLES))
        order = random.permutation(np.unique(bundles[named]))
        totals = np.bincount(bundles[named])[order].cumsum()
        held = np.isin(bundles, order[: np.searchsorted(totals, share * len(named)) + 1])
        return np.flatnonzero(~held), np.flatnonzero(held)

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """These row numbers without the copies among them, which are no further evidence."""
        return rows if self.copies is None else rows[np.unique(self.copies[rows], return_index=True)[1]]

    def _enough_for(self, parts: int) -> np.ndarray:
        """The `codes`; but if they cannot fill that many parts, copies are let apart."""
        return self.codes if self.number >= parts else Units(self.count, self.groups).codes


def _link(bundles: np.ndarray, links: np.ndarray, largest: float) -> np.ndarray:
    """Merge the bundles of each link's rows in turn, unless that makes one of more than ``largest`` rows."""
    sizes = np.bincount(bundles).tolist()
    parents = list(range(len(sizes)))

    def root(bundle: int) -> int:
        while parents[bundle] != bundle:
            bundle = parents[bundle]
        return bundle

    for link in bundles[links].tolist():
        roots = set(map(root, link))
        total = sum(sizes[bundle] for bundle in roots)
        if total <= largest:
            leader = max(roots, key=sizes.__getitem__)
            sizes[leader] = total
            for bundle in roots:
                parents[bundle] = leader
    return np.array([root(bundle) for bundle in range(len(sizes))])[bundles]


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(check_count("seed", seed, 0))


def shuffle_classes(codes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers class by class, shuffled within each class, and each one's place in its class."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    return order, np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])


def _hold_out_rows(codes: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Whether each row is held out. A class gives its share rounded down, and one more for the largest remainders."""
    order, ranks = shuffle_classes(codes, random)
    sizes = np.bincount(codes)
    exact = sizes * share
    quotas = exact.astype(int)
    claims = np.lexsort((random.random(len(sizes)), quotas - exact))
    claims = claims[quotas[claims] < sizes[claims] - 1]  # every class keeps a row
    missing = max(1, round(exact.sum())) - quotas.sum()
    quotas[claims[:missing]] += 1
    return ranks[order.argsort()] < quotas[codes]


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
    pairs, pair_sizes = np.unique(groups * len(class_sizes) + codes, return_counts=True)
    pair_groups, pair_classes = np.divmod(pairs, len(class_sizes))
    starts = np.searchsorted(pair_groups, np.arange(len(group_sizes) + 1))
    counts = np.zeros((len(shares), len(class_sizes)))
    totals = np.zeros(len(shares))
    parts = np.empty_like(group_sizes)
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
