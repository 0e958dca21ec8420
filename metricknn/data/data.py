"""Rows with all that is known about them. They are checked once, here, and every layer above takes them as they are."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.anonymous import as_saved, hidden, name_hashes
from metricknn.data.arrays import column_names, is_frame, is_missing
from metricknn.data.chance import copies_follow_from_columns, copies_tell_labels, is_chance
from metricknn.data.content import Content
from metricknn.data.encoders.encoder import NGRAMS, NGRAMS_NOTE, Encoder
from metricknn.data.encoders.images import thumbnail
from metricknn.data.items import as_items, items_in
from metricknn.data.labels import Labels
from metricknn.data.rows import Selected, read
from metricknn.data.schema import Categorical, Schema
from metricknn.data.sparse import is_sparse
from metricknn.data.stacked import copy_like
from metricknn.data.tasks import Task, read_targets
from metricknn.data.units import Units
from metricknn.data.unpacking import framed
from metricknn.data.validation import check_numbers
from metricknn.progress import Progress, silent

_SPOTS = 64
_MOST_COPIES = 10
"""Rows of a discrete table that come more often than this, on average, are not kept together."""


@dataclass(frozen=True, eq=False, repr=False)
class Data(Content):
    """Checked rows. Any function that takes rows takes these too, with their names, labels, ids and groups.

    Attributes:
        rows: Shaped (rows, features), with the columns that ``schema`` describes.
        labels: Their targets; None for rows without labels.
        ids: What each row is called; None stands for the numbers from 0.
        groups: Each row's group, such as a patient or a speaker.
        columns: The names of the columns that ``labels``, ``ids`` and ``groups`` were read from, under those keys; and
            under ``features``, that of an array or a column of lists that held the rows; and under ``left_out``,
            those that were not taken as features.
        items: The text or the image's path that each row was made from; empty for a row whose item is not known.
        moments: For rows in time order, a whole number that is larger for a later row. Earlier rows then teach and
            later rows judge: in validation, in a learner's hold-out and in calibration.
        join_ids: While a file is read, the columns that may join its rows to a file of labels or groups, by name.
        borrowed: Whether ``rows`` may be the caller's own memory, which a model must not share.
    """

    schema: Schema
    labels: Task | None = None
    ids: np.ndarray | None = None
    groups: Labels | None = None
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    items: np.ndarray | None = None
    moments: np.ndarray | None = None
    join_ids: Mapping[str, np.ndarray] = field(default_factory=dict)
    borrowed: bool = False

    ndim = 2

    @classmethod
    def of(
        cls, rows: Any, name: str = "references", categorical: Categorical = False, missing: str | None = None
    ) -> "Data":
        """Check training rows of any kind. Messages call them ``name``. Plain text becomes hashed n-grams."""
        if isinstance(rows, Data):
            is_ready = rows.schema.missing or missing in (None, "auto")
            return rows if is_ready else cls.under(replace(rows.schema, missing=missing), rows, name)
        if categorical is not True and (found := items_in(rows, name, None)):
            data = cls.embedded(*found, NGRAMS, name)
            source = "".join(f" in {column!r}" for column in data.schema.item_columns)
            warnings.warn(f"the texts{source} are embedded by {NGRAMS_NOTE}: see metricknn.embed", stacklevel=5)
            return data
        schema, checked = Schema.read(rows, name, categorical, missing)
        return cls(checked, schema)

    @classmethod
    def embedded(
        cls, items: np.ndarray, columns: tuple[str, ...], encoder: Encoder, name: str, progress: Progress = silent
    ) -> "Data":
        """The encoder's rows for these items, which were in ``columns`` of those names."""
        rows = check_numbers(encoder.rows(items, name, progress), name)
        return cls(rows, Schema(rows.shape[1], encoder=encoder, item_columns=columns), items=items)

    def ready_for(self, others: Any, name: str = "queries") -> "Data":
        """These rows with a way to fill gaps, if the ``others`` have any. It completes ``missing="auto"``."""
        has_gaps = self.schema.encoder is None and self.schema.finds_gaps_in(others, name)
        return Data.of(self, missing="median") if has_gaps else self

    @classmethod
    def under(cls, schema: Schema, rows: Any, name: str) -> "Data":
        """Check rows of any kind, and give them the columns of this schema. Embedded rows keep their own prompt."""
        checked = schema.align(rows, name)
        if isinstance(rows, Data):
            if schema.encoder and rows.schema.encoder not in (None, schema.encoder):
                schema = replace(schema, encoder=rows.schema.encoder)
            return replace(rows, rows=checked, schema=schema)
        return cls(checked, schema, items=schema.items_in(rows, name))

    def labelled(self, labels: Any, task: str | None = None, groups: Any = None) -> "Data":
        """These rows with a user's labels, read for the task of that name, and groups. None keeps what they have."""
        data = self
        labels = self.labels if labels is None and task else labels
        if labels is not None:
            data = replace(data, labels=read_targets(labels, task, rows=len(self)))
        if groups is not None:
            data = replace(data, groups=Labels.encode(groups, "groups", rows=len(self)))
        for role, given in {"labels": labels, "groups": groups}.items():
            column = None if isinstance(given, Task) else getattr(given, "name", None)
            is_labels_again = role == "groups" and data._has_labels_as_groups
            if isinstance(column, str) and column not in (self.schema.names or ()) and not is_labels_again:
                data = replace(data, columns={**data.columns, role: (column,)})
        return data

    @property
    def _has_labels_as_groups(self) -> bool:
        return bool(self.labels and self.groups and np.array_equal(self.labels.targets, self.groups.codes))

    def aligned(self, rows: Any, labels: Any = None, groups: Any = None, *, name: str = "queries") -> "Data":
        """Other rows, with their columns, classes and groups numbered as those of these rows are.

        A frame's ids and groups are in the `columns` that held those of these rows, where it has them.
        """
        rows = framed(rows)
        given = Data.under(self.schema, rows, name)
        labels = given.labels if labels is None else labels
        if groups is None:
            groups = given.groups or self._column_of(rows, "groups")
        if (ids := self._column_of(rows, "ids")) is not None:
            given = replace(given, ids=ids)
        prefix = "query_" if name == "queries" else ""
        count = len(given)
        if labels is not None and (self.labels or labels is not given.labels):
            labels = self.task.aligned(labels, f"{prefix}labels", count)
        if groups is not None:
            known = self.groups or Labels(np.arange(0), np.arange(0))
            named = groups if isinstance(groups, Labels) else Labels.encode(groups, f"{prefix}groups", rows=count)
            groups = known.aligned(as_saved(named.classes, known.classes)[named.codes])
        return replace(given, labels=labels, groups=groups)

    def _column_of(self, rows: Any, role: str) -> np.ndarray | None:
        """The cells of the column that has this role here, if the other ``rows`` are a frame that fills it."""
        names = (column_names(rows) if is_frame(rows) else None) or ()
        places = [names.index(name) for name in self.columns.get(role, ()) if name in names]
        if not places:
            return None
        from metricknn.data.tables import columns_of

        cells = columns_of(rows, places)[0].values()
        gaps = np.array([is_missing(cell) or cell == "" for cell in cells.tolist()], bool)
        if gaps.any() and not gaps.all():
            raise ValueError(
                f"the column {names[places[0]]!r} of {role} has no value at row {gaps.argmax()} (counted from 0); "
                "fill it in, or leave out the row or the column"
            )
        return None if gaps.all() else cells

    def owned(self) -> "Data":
        """These rows, copied if they are ``borrowed``."""
        return replace(self, rows=copy_like(self.rows, self.rows), borrowed=False) if self.borrowed else self

    def spot_check(self) -> list[int]:
        """The hashes of a few rows, if they are ``borrowed``. Later ones show whether the caller has changed them."""
        return self[:: len(self) // _SPOTS + 1].fingerprints.tolist() if self.borrowed else []

    def select(self, numbers: np.ndarray) -> "Data":
        """Some of the rows, which are not copied. Classes and groups keep their codes."""
        return replace(
            self,
            rows=Selected(self.rows, numbers),
            labels=self.labels and self.labels.select(numbers),
            ids=None if self.ids is None else self.ids[numbers],
            groups=self.groups and self.groups.select(numbers),
            items=None if self.items is None else self.items[numbers],
            moments=None if self.moments is None else self.moments[numbers],
            join_ids={},
        )

    def to_share(self, keep_items: bool) -> "Data":
        """These rows for a file that others may get, with their texts or thumbnails only on request.

        Otherwise ids and groups that are the items themselves, such as images' paths, give way to hashes of them.
        """
        if self.items is None:
            if keep_items:
                raise ValueError("there are no texts or images to keep; leave out `keep_items`")
            return self
        if keep_items:
            return self if self.texts is not None else replace(self, items=as_items(map(thumbnail, self.items)))
        ids = None if self.ids is None else hidden(self.ids, self.ids, self.items)
        groups = self.groups
        if groups:
            groups = replace(groups, classes=hidden(groups.classes, groups.values, self.items))
        return replace(self, items=None, ids=ids, groups=groups)

    def thumbnail(self, row: int) -> str:
        """A row's image as a small ``data:`` address, or nothing if there is none to be read."""
        return thumbnail(self.items[row]) if self.items is not None and self.texts is None else ""

    @property
    def texts(self) -> np.ndarray | None:
        """The ``items``, unless they are images."""
        return None if self.schema.encoder and self.schema.encoder.takes_images else self.items

    @property
    def is_table(self) -> bool:
        """Whether each column has a meaning of its own, and may be scaled or shuffled by itself."""
        return self.schema.is_table and not is_sparse(self.rows)

    @property
    def task(self) -> Task:
        """The ``labels``, for work that cannot do without them."""
        if self.labels is None:
            raise ValueError("the rows have no labels; give one for each row")
        return self.labels

    @property
    def group_codes(self) -> np.ndarray | None:
        return None if self.groups is None else self.groups.codes

    def shares_groups_with(self, known: "Data") -> bool:
        """Whether any of these rows, which are `aligned` to the ``known`` ones, is in a group of theirs."""
        return bool(self.groups and known.groups and np.isin(self.groups.codes, known.groups.codes).any())

    @property
    def row_names(self) -> np.ndarray:
        """The ``ids``, or else the numbers from 0."""
        return np.arange(len(self)) if self.ids is None else self.ids

    @cached_property
    def group_hashes(self) -> np.ndarray:
        """A hash of the name of each row's group, in one column; no column if there are no groups."""
        return name_hashes(self.groups)[:, None] if self.groups else np.empty((len(self), 0), np.uint64)

    @cached_property
    def signatures(self) -> np.ndarray:
        """What a chain remembers of each row: its three `hashes`, and then any of its `group_hashes`."""
        return np.hstack([self.hashes, self.group_hashes])

    @cached_property
    def _copies_are_chance(self) -> bool:
        """Whether rows repeat by chance. A few that were copied may hide among those, so the labels must agree."""
        if self.copies is None or not (self.labels and self.spliced):
            return False
        strata = self.labels.strata
        if is_chance(self.repeated, len(self), self.spliced) and copies_tell_labels(self.copies, strata, self.spliced):
            return True
        return copies_follow_from_columns(read(self.rows), strata)

    def units(self, folds: int = 2, neighbors: int = 1) -> Units:
        """The groups and copies that validation keeps together.

        Copies count as ordinary rows in a discrete table, if they come by chance or many times, or if a row would not
        otherwise meet that many ``neighbors``. So they do if too few units would be left to fill that many ``folds``.
        """
        units = Units(len(self), self.group_codes, self.copies, self.moments)
        if self.copies is None:
            return units
        distinct = len(np.unique(self.copies))
        is_crowded = len(self) > _MOST_COPIES * distinct or units.most_neighbors < neighbors
        if units.number < folds or (self.is_discrete and (is_crowded or self._copies_are_chance)):
            return replace(units, copies=None)
        return units

    def __repr__(self) -> str:
        return f"Data({len(self):,} rows, {self.schema.width:,} features, encoder {self.schema.encoder})"

    def __getitem__(self, index: Any) -> Any:
        """The rows that a slice, a mask or some row numbers pick. One row, or some columns, come as a plain array."""
        picks, *columns = index if isinstance(index, tuple) else [index]
        numbers = np.arange(len(self))[picks]
        some = self.select(np.atleast_1d(numbers))
        if numbers.ndim and all(part is ... for part in columns):
            return some
        return np.asarray(some)[(slice(None) if numbers.ndim else 0, *columns)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(read(self.rows), dtype)


def embed(items: Any, encoder: Any = "ngrams", *, prompt: str | None = None, progress: Progress = silent) -> Data:
    """Rows for texts or images. They know their encoder, so a model that is made from them takes raw items too.

    Args:
        items: Texts or the paths of images, as a list or a column. Of a frame, the one with the most distinct text.
        encoder: ``ngrams``, a model's folder, or its name on the Hugging Face hub, perhaps with ``@revision``.
        prompt: What goes before each text, in the place of the model's own prompt.

    >>> rows = embed(["my card has not come", "where is my card?", "what are your fees?"])
    >>> rows.shape, rows[[2]].items.tolist()
    ((3, 65536), ['what are your fees?'])
    """
    found = items_in(items, "items", ())
    if not found:
        raise ValueError("`items` must be texts or the paths of images, in a list or a column, and at least one")
    return Data.embedded(*found, Encoder.of(encoder, prompt), "items", progress)
