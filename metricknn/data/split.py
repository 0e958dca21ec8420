"""Which training rows teach, and which judge."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.data import Data
from metricknn.data.memory import require_memory
from metricknn.data.time_order import TimeOrder
from metricknn.data.units import Units
from metricknn.data.validation import check_choice

FEWEST_CLASSES = 4
"""To hold whole classes out, two must teach and two must judge."""


class Fold(NamedTuple):
    """One round of validation. All but ``apart`` are row numbers.

    Attributes:
        teach: The rows on which transforms are fitted.
        judge: The rows that are predicted and scored.
        meet: The references from which they are predicted.
        apart: Where a row may be both judged and met, a code for every row. No row meets one of its own code.
    """

    teach: np.ndarray
    judge: np.ndarray
    meet: np.ndarray
    apart: np.ndarray | None = None

    @classmethod
    def among_all(cls, apart: np.ndarray) -> "Fold":
        """Every row is predicted from the rows that do not share its code."""
        rows = np.arange(len(apart))
        return cls(rows, rows, rows, apart)

    def codes(self, rows: np.ndarray) -> np.ndarray | None:
        """The groups that a search must keep apart, for the rows ``meet`` or ``judge``; None if it needs none."""
        return None if self.apart is None else self.apart[rows]

    @property
    def most_neighbors(self) -> int:
        """The references that every judged row is sure to meet."""
        if self.apart is None:
            return len(self.meet)
        sizes = np.bincount(self.apart[self.meet], minlength=self.apart.max() + 1)
        return len(self.meet) - int(sizes[self.apart[self.judge]].max())


@dataclass(frozen=True, eq=False)
class Split:
    """The folds of one way to validate.

    Attributes:
        name: The method, as it reads in a sentence.
        units: The rows that stay together, and that intervals and tests count as one.
        whole: One fold that gives every row the neighbours that ``folds`` give it, if there is such a one. Where
            nothing is fitted for each fold, its one search takes the place of theirs.
        by_class: Whether whole classes are held out, so that their rows meet only each other.
        calibrates: Whether a model must be calibrated by these folds too. A user's splitter may keep apart rows that
            nothing else tells apart, and leave-one-out would let those vouch for each other.
    """

    name: str
    units: Units
    folds: Sequence[Fold]
    whole: Fold | None = None
    by_class: bool = False
    calibrates: bool = False

    @classmethod
    def of(cls, cv: Any, data: Data, seed: int = 0, *, by_class: bool = False, neighbors: int = 1) -> "Split":
        """The split that ``cv`` names: ``"loo"``, a number of folds, or a splitter of scikit-learn's.

        ``by_class`` holds whole classes out, and ``neighbors`` is how many each row will need under leave-one-out.
        Rows in time order are folded in that order.
        """
        if data.moments is not None and not is_splitter(cv):
            if by_class:
                raise ValueError('`validate="classes"` cannot keep rows in time order; leave it out, or `time_column`')
            cv = TimeOrder(data.moments) if isinstance(cv, str) else TimeOrder(data.moments, cv)
        count = count_folds(cv)
        units = data.units(count, neighbors)
        if units.copies is None and data.copies is not None and not data.is_discrete:
            warnings.warn(
                f"the {len(data):,} training rows hold only {len(np.unique(data.copies)):,} distinct ones, too few to "
                "keep copies in one fold, so copies validate each other; unless new rows will be such copies too, "
                "drop them or give `groups`",
                stacklevel=3,
            )
        if units.most_neighbors < 1:
            cause = "there is only one row" if data.groups is None else "all rows are in one group"
            raise ValueError(f"the references cannot be scored against each other: {cause}; give test rows and `k`")
        if is_splitter(cv):
            if by_class:
                raise ValueError('`validate="classes"` makes its own folds; leave it out, or give `cv` a number')
            return _by_splitter(cv, data, units)
        if by_class:
            return _by_classes(count, data, units, seed)
        if units.copies is not None and 2 * data.repeated > len(data) and data.is_discrete:
            warnings.warn(
                f"{data.repeated:,} of the {len(data):,} training rows equal another, by chance or by copying, and do "
                "not validate each other; if none was copied, that may score too low, so give test rows",
                stacklevel=3,
            )
        together = "" if units.copies is None else " with copies kept together"
        if isinstance(cv, str):
            whole = Fold.among_all(units.codes)
            return cls(f"leave-one{'' if data.groups is None else '-group'}-out{together}", units, [whole], whole)
        numbers = units.fold_numbers(data.task.strata, count, seed)
        folds = [_judging(numbers == number) for number in range(count)]
        return cls(f"{count}-fold validation{together}", units, folds, Fold.among_all(numbers))

    @property
    def searches(self) -> Sequence[Fold]:
        """The fewest folds that score a chain which is fitted already."""
        return self.folds if self.whole is None else [self.whole]

    def fold_numbers(self) -> np.ndarray:
        """For each row, the number of the first fold that it does not teach. Rows that are never parted share one."""
        rows = np.arange(self.units.count)
        return np.argmin([*(np.isin(rows, fold.teach) for fold in self.folds), rows < 0], axis=0)

    def judged_by(self, fair: np.ndarray, strata: np.ndarray) -> "Split | None":
        """This split with only the rows that are marked ``fair`` as its judges; None if that leaves none."""
        if fair.all():
            return self
        folds = [fold._replace(judge=fold.judge[fair[fold.judge]]) for fold in self.searches]
        if self.whole is not None and fair.any():
            # New rows will meet only rows that the chain has learned from, so where they can, the judges do too.
            held = _judging(fair)
            whole_classes = not np.isin(strata[held.judge], strata[held.meet]).all()
            if whole_classes or len(held.judge) > 9 * len(held.meet):
                held = held._replace(meet=np.arange(len(fair)), apart=self.units.codes)
            folds = [held]
        folds = [fold for fold in folds if len(fold.judge)]
        name = f"{sum(len(fold.judge) for fold in folds):,} training rows held out of learning"
        return replace(self, name=name, folds=folds, whole=None) if folds else None

    def judging_once(self, most: int) -> "Split":
        """This split with at most so many judges, each only in the first fold that has it."""
        judged = np.unique(np.concatenate([fold.judge for fold in self.folds]))
        waiting = np.random.default_rng(0).permutation(judged)[:most]
        folds = []
        for fold in self.folds:
            folds.append(fold._replace(judge=np.intersect1d(fold.judge, waiting)))
            waiting = np.setdiff1d(waiting, fold.judge)
        return replace(self, folds=[fold for fold in folds if len(fold.judge)])

    def warn_of_small_classes(self, data: Data) -> None:
        """Warn of classes that have fewer rows, or groups, than there are folds."""
        folds = 2 if self.by_class or self.whole is None else max(len(self.folds), 2)
        for doubt in data.task.doubts_of_folds(data.group_codes, folds):
            warnings.warn(doubt, stacklevel=3)


def is_splitter(cv: Any) -> bool:
    """Whether ``cv`` makes its own folds, as the splitters of scikit-learn do."""
    return hasattr(cv, "split") and not isinstance(cv, str | type)


def count_folds(cv: Any) -> int:
    """The parts that the training rows must fill under ``cv``."""
    if isinstance(cv, Integral):
        return int(cv)
    if not (cv is None or is_splitter(cv) or (isinstance(cv, str) and cv == "loo")):
        raise ValueError(
            f"cv must be 'loo', a number of folds, a splitter of scikit-learn's or None, but is {cv!r:.60}"
        )
    return 2


def holds_classes_out(validate: str, data: Data | None = None) -> bool:
    """Whether ``validate`` asks to judge by whole classes that take no part in training, as any ``data`` must allow."""
    by_class = check_choice("`validate`", validate, ("rows", "classes")) == "classes"
    if by_class and data:
        data.task.require_classes('`validate="classes"`')
    return by_class


def _judging(marks: np.ndarray) -> Fold:
    """The marked rows are judged, and all the others teach."""
    others = np.flatnonzero(~marks)
    return Fold(others, np.flatnonzero(marks), others)


def _by_classes(count: int, data: Data, units: Units, seed: int) -> Split:
    """Each fold holds at least two whole classes. The classes, not their rows, are then the sample."""
    codes = data.task.strata
    classes = int(codes.max()) + 1
    if classes < FEWEST_CLASSES:
        raise ValueError(f"{classes} classes are too few to hold some out; give at least 4, or leave out `validate`")
    count = min(count, classes // 2)
    numbers = (np.random.default_rng(seed).permutation(classes) % count)[codes]
    folds = [_judging(numbers == number) for number in range(count)]
    folds = [fold._replace(meet=fold.judge, apart=units.codes) for fold in folds]
    return Split("validation on held-out classes", Units(len(data), codes), folds, by_class=True)


def _by_splitter(splitter: Any, data: Data, units: Units) -> Split:
    """A splitter's folds. A row that shares a unit with a judged row neither teaches nor is met in that fold."""
    numbers = np.arange(len(data))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        folds: list[Fold] = []
        for sides in splitter.split(data, data.task.strata, data.groups and data.groups.values):
            try:
                teach, judge = (numbers[side] for side in sides)
            except IndexError as error:
                raise ValueError(f"`cv` must give numbers of the {len(data):,} training rows: {error}") from None
            size = 8 * len(data) * (len(folds) + 1)
            require_memory(size, "the folds of `cv`", 'take fewer, or `cv="loo"`, which is one search')
            teach = np.sort(teach[~np.isin(units.codes[teach], units.codes[judge])])
            if len(teach) and len(judge):
                folds.append(Fold(teach, np.sort(judge), teach))
    if not folds:
        raise ValueError(
            f"no fold of `cv` has training rows outside its test rows' groups and copies: {splitter!r:.60}"
        )
    if (moments := data.moments) is not None:  # the latest first, since `tune` may run only the first few
        folds.sort(key=lambda fold: -moments[fold.judge].max())
    if np.bincount(np.concatenate([fold.judge for fold in folds])).max() > 1:
        units = Units(len(data), units.codes)  # a row that is judged several times is still one observation
    title = getattr(splitter, "title", type(splitter).__name__)
    return Split(f"{len(folds)} fold{'s' * (len(folds) > 1)} of {title}", units, folds, calibrates=data.moments is None)
