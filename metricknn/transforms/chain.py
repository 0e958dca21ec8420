"""Fitted steps in order, and the rule that keeps validation honest.

A row whose target a chain has read never judges that chain. A chain remembers such rows by their content, and their
groups by name, so it knows them in any order and among any others. Rows that only told a learner when to stop may
choose K and calibrate, but give no test score.
"""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.copies import chance_matches, is_in
from metricknn.data.data import Data
from metricknn.data.rows import Rows
from metricknn.data.schema import Categorical, Schema
from metricknn.data.stacked import may_be_shared
from metricknn.transforms.transform import Transform


class Lesson(NamedTuple):
    """The rows whose targets were read to fit a step, as `Data.signatures`.

    Attributes:
        step: The place in the chain of the first step that depends on them.
        taught: The rows that it was learned from.
        held_out: The rows that only chose among what was learned.
        depth: The step took its rows after this many others, so they may be known only from there on.
    """

    step: int
    taught: np.ndarray
    held_out: np.ndarray
    depth: int = 0

    @classmethod
    def of(cls, step: int, rows: np.ndarray, held_out: np.ndarray) -> "Lesson":
        """From the signatures of all the rows that were read, and the places or the marks of those held out."""
        return cls(step, np.delete(rows, held_out, axis=0), rows[held_out])

    def signatures(self, held_out: bool) -> np.ndarray:
        """The rows that were learned from or, with ``held_out``, all whose targets were read."""
        return np.concatenate([self.taught, self.held_out]) if held_out else self.taught

    def moved(self, places: int) -> "Lesson":
        """The lesson in a chain that has so many more steps in front."""
        return self._replace(step=self.step + places, depth=self.depth + places)


@dataclass(frozen=True, eq=False)
class Chain(Transform):
    """Fitted ``steps`` for rows of one ``schema``. They run in float64, and give a row the same result in any batch."""

    schema: Schema
    steps: tuple[Transform, ...] = ()
    lessons: tuple[Lesson, ...] = ()

    def __post_init__(self) -> None:
        """A step carries its own lessons, so that it brings them into any other chain that it is put in."""
        steps = list(self.steps)
        lessons = list(self.lessons)
        for place, step in enumerate(self.steps):
            if own := tuple(lesson.moved(-place) for lesson in self.lessons if lesson.step == place):
                steps[place] = copy(step)
                vars(steps[place])["lessons"] = own
            else:
                lessons += [lesson.moved(place) for lesson in step.lessons]
        vars(self).update(steps=tuple(steps), lessons=tuple(lessons))

    @cached_property
    def dim(self) -> int:
        """The width of the rows that it gives. Each step checks that it fits the one before."""
        width = self.schema.width
        for step in self.steps:
            width = step.width(width)
        return width

    @property
    def has_network(self) -> bool:
        return any(step.has_network for step in self.steps)

    @property
    def encodes(self) -> bool:
        return any(step.encodes for step in self.steps)

    @property
    def unsupervised_steps(self) -> tuple[Transform, ...]:
        """The steps before the first that depends on any target."""
        return self.steps[: min((lesson.step for lesson in self.lessons), default=None)]

    def read(self, rows: Any, name: str, categorical: Categorical, missing: str | None) -> Data:
        if self.schema == Schema(self.schema.width):  # it has no names to match, so the rows keep their own
            return super().read(rows, name, categorical, missing)
        return Data.under(replace(self.schema, missing=self.schema.missing or missing), rows, name)

    def width(self, features: int) -> int:
        if features != self.schema.width:
            raise ValueError(f"the projection takes {self.schema.width} features, but the references have {features}")
        return self.dim

    def view(self, rows: Rows) -> Rows:
        """The mapped rows, computed as they are read. Rows that no step changes come back as they are."""
        self.width(rows.shape[1])
        for step in self.steps:
            rows = step.view(rows)
        return rows

    def may_validate(self, data: Data) -> np.ndarray:
        """Whether each row may choose K or calibrate: no row that was learned from is it, of its group, or later."""
        return self._may_judge(data, data, held_out=False)

    def may_test(self, data: Data, references: Data | None = None) -> np.ndarray:
        """Whether each row may give a test score: no target of it, its group or a later row has been read at all."""
        return self._may_judge(data, references or data, held_out=True)

    def may_be_fresh(self, data: Data, training: Data) -> np.ndarray:
        """`may_validate` for new rows, of which some equal old ones by chance where the old ones equal each other."""
        known = self._knows(data, held_out=False)
        known &= known.sum() > self._by_chance(len(data), training)
        return ~(known | self.knows_groups(data, training, held_out=False))

    def check_test_rows(self, test: Data, training: Data) -> None:
        """Refuse test rows whose targets have been read, or those of their groups.

        A test row that meets its own copy among the ``training`` rows flatters any metric, learned or not. That is a
        fault of the data, which gets a warning of its own.
        """
        known = self._knows(test, held_out=True)
        if known.any() and not test.shares_groups_with(training):
            known &= ~test.among(training.hashes)
        if known.any() and known.sum() > self._by_chance(len(test), training):
            raise ValueError(
                f"the projection was learned from {known.sum():,} of the {len(test):,} test rows (the first is test "
                f"row {known.argmax()}, counted from 0), so they cannot judge it; split first, and learn from the "
                "training rows alone"
            )
        if self.knows_groups(test, training, held_out=True).any():
            raise ValueError(
                "some test rows are in groups that the metric was learned from, so they cannot judge it; keep each "
                "group on one side, or name the two sides' groups differently if they are unrelated"
            )

    def _may_judge(self, data: Data, references: Data, *, held_out: bool) -> np.ndarray:
        known = self._knows(data, held_out=held_out)
        grouped = self.knows_groups(data, references, held_out=held_out)
        if grouped.any() and not (known.any() or self._knows(references, held_out=held_out).any()):
            warnings.warn(
                f"{grouped.sum():,} of the {len(data):,} rows are in groups with the names of those that the metric "
                "was learned from, so they cannot judge it; name these groups differently if they are unrelated",
                stacklevel=2,
            )
        return ~(known | _before_any_of(known, data) | grouped)

    def knows_groups(self, data: Data, references: Data, *, held_out: bool) -> np.ndarray:
        """Whether each row's group is that of a row which it `_knows`.

        Where the ``references`` have groups and hold that row, their name for its group counts, and not the lesson's.
        """
        if not (data.groups and self.lessons):
            return np.zeros(len(data), bool)
        lessons = [lesson.signatures(held_out) for lesson in self.lessons]
        named = [rows for rows in lessons if rows.shape[1:] == (4,)]
        names = references.group_hashes
        if references.groups:
            named = [rows[~is_in(rows[:, 0], references.hashes)] for rows in named]
            names = names[self._knows(references, held_out=held_out)]
        return is_in(data.group_hashes[:, 0], np.concatenate([names.ravel(), *(rows[:, 3] for rows in named)]))

    def _knows(self, data: Data, *, held_out: bool) -> np.ndarray:
        """Whether each row has been learned from or, with ``held_out``, read in any way."""
        known = np.zeros(len(data), bool)
        for lesson in self.lessons:
            front = Chain(self.schema, self.steps[: max(lesson.depth, 0)])
            signatures = lesson.signatures(held_out)
            for rows in [data, Data(front.view(data.rows), Schema(front.dim))] if front.steps else [data]:
                known |= rows.among(signatures)
        return known

    def _by_chance(self, count: int, training: Data) -> float:
        """How many of that many new rows may equal a row that was read, without being that row."""
        finest = (np.atleast_2d(lesson.signatures(held_out=True).T)[0] for lesson in self.lessons)
        return max((chance_matches(rows, count, training.is_discrete) for rows in finest), default=0)


def read_for(
    transforms: Sequence[Transform], rows: Any, name: str, categorical: Categorical, missing: str | None
) -> Data:
    """Check training rows as the first of these transforms takes them."""
    data = next(iter(transforms), Transform()).read(rows, name, categorical, missing)
    return data if isinstance(rows, Data) else replace(data, borrowed=may_be_shared(data.rows))


def _before_any_of(marks: np.ndarray, data: Data) -> np.ndarray:
    """The rows in time order that are earlier than a marked one. Of equal rows, only the earliest counts as marked."""
    if data.moments is None or not marks.any():
        return marks
    moments = np.sort(data.moments[marks])
    in_order = data.fingerprints[marks][np.argsort(data.moments[marks])]
    return data.moments < moments[np.unique(in_order, return_index=True)[1]].max()
