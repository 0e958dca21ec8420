"""What the columns of some rows are, and the one door by which rows of any kind come in."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from metricknn.data.arrays import (
    as_row,
    column_names,
    is_frame,
    is_texts,
    schema_of,
)
from metricknn.data.cell_values import FILL_REMEDY, GAP, Spellings
from metricknn.data.encoders.encoder import Encoder
from metricknn.data.identifiers import suspects
from metricknn.data.items import items_in
from metricknn.data.names import check_positions, is_identifier, match_columns
from metricknn.data.rows import Rows, read
from metricknn.data.sparse import is_sparse
from metricknn.data.unpacking import as_numbers, framed, unpacked
from metricknn.data.validation import check_numbers, check_shape

WIDEST_TABLE = 200
"""Rows with more numbers than this are an embedding, whose text columns are encoded only on request."""
_WIDEST_BARE = 60

Categorical = bool | Literal["auto"]
"""Whether a table's text columns are categories. With ``auto`` they are only on offer to `tune`."""


@dataclass(frozen=True)
class Schema:
    """The columns of some rows.

    A table with text or gaps is *coded*: float64, with each category as its `category_code` and each gap as `GAP`.
    Such rows have no distances until a `TableEncoding` has made features of them.

    Attributes:
        width: The number of columns, and ``names`` their names if they have any.
        text: The places of the columns that hold categories.
        missing: ``median`` if the other columns may have gaps.
        optional: Whether the text is only on offer, and left out by a pipeline that does not ask for it.
        by_meaning: Whether ``0263`` and ``263`` are two categories, and the spellings of one date are one. It is False
            for models of formats 1 and 2.
        spellings: For such a model, what each text column's codes would be by their spelling in these rows.
        encoder: What made the rows from texts or images, and ``item_columns`` the names of the columns that held those.
    """

    width: int
    names: tuple[str, ...] | None = None
    text: tuple[int, ...] = ()
    missing: str | None = None
    optional: bool = False
    by_meaning: bool = True
    encoder: Encoder | None = None
    item_columns: tuple[str, ...] = ()
    spellings: Spellings = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.missing not in (None, "median"):
            raise ValueError(f'unknown way to fill gaps {self.missing!r}; give `missing="median"`')
        if self.names is not None and len(self.names) != self.width:
            raise ValueError(f"there are {len(self.names)} feature names for {self.width} features")

    @classmethod
    def read(
        cls, given: Any, name: str, categorical: Categorical = False, missing: str | None = None
    ) -> tuple["Schema", Rows]:
        """Check training rows of any kind but `Data`. Returns their schema, and the rows as arrays, views or codes.

        With ``missing="auto"``, gaps are filled if rows that are in memory have any.
        """
        given = framed(given)
        names = column_names(given)
        spellings: Spellings = {}
        cells = unpacked(given, name, None, as_cells=categorical is True or missing == "median")
        if categorical and isinstance(cells, list):
            from metricknn.data.tables import with_categories

            cells, spellings = with_categories(cells)
            names = names and tuple(column.name for column in cells)
        text = tuple(spellings)
        rows = as_numbers(cells, name, None, text, gaps=bool(missing) or (is_frame(given) and not text))
        if names and len(names) != rows.shape[1]:  # one column that holds whole rows
            names = None
        schema, rows = cls.of(rows, name, names, spellings, categorical, missing)
        if is_frame(given):
            named = [place for place, title in enumerate(names or ()) if is_identifier(title)]
            for place in sorted({*named, *suspects(read(rows))} - set(text)):
                warnings.warn(
                    f"{schema.title(place)} looks like an identifier, but is used as a feature; drop it if it is one",
                    stacklevel=3,
                )
        return schema, rows

    @classmethod
    def of(
        cls,
        rows: Rows,
        name: str,
        names: tuple[str, ...] | None,
        spellings: Spellings,
        categorical: Categorical,
        missing: str | None,
    ) -> tuple["Schema", Rows]:
        """The schema of rows whose text is coded already and whose gaps are NaN, and those rows checked."""
        check_shape(rows.shape, name)
        width = rows.shape[1]
        if missing == "auto":
            missing = "median" if _has_gaps(rows) else None
        if missing == "median" and is_sparse(rows):  # they have no gaps, and would be made dense for nothing
            missing = None
        optional = categorical == "auto" and 0 < len(spellings) < width
        schema = cls(width, names, tuple(spellings), missing, optional, spellings=spellings)
        return schema, schema._checked(rows, name)

    @classmethod
    def read_plain(cls, given: Any, name: str) -> tuple["Schema", Rows]:
        """Check rows of any kind, `Data` too, that must be finite numbers. Nothing large is copied."""
        schema, rows = (given.schema, given.rows) if schema_of(given) else cls.read(given, name)
        if schema.is_coded:
            raise ValueError(
                f"{name} is a table whose text or gaps are not encoded yet; "
                "fit a Pipeline to it, and search with the model"
            )
        check_shape(rows.shape, name)
        return schema, rows

    def _checked(self, rows: Rows, name: str) -> Rows:
        """The rows, if they are finite but for gaps that this schema fills. Those become `GAP`."""
        if self.is_coded:
            codes = read(rows).astype(np.float64, casting="same_kind", copy=False)
            rows = np.where(np.isnan(codes), GAP, codes) if self.missing else codes
        return check_numbers(rows, name)

    @property
    def is_coded(self) -> bool:
        """Whether the rows are a table with text or gaps."""
        return bool(self.text or self.missing)

    @property
    def is_table(self) -> bool:
        """Whether each column has a meaning of its own, as far as that shows: they are few, and no encoder's."""
        return self.is_coded or (self.encoder is None and self.width <= (WIDEST_TABLE if self.names else _WIDEST_BARE))

    def label(self, place: int) -> str:
        """What a table or a chart calls a column."""
        return self.names[place] if self.names else f"column {place + 1}"

    def align(self, given: Any, name: str = "queries") -> Rows:
        """Check other rows of any kind, `Data` too, and give them these columns in this order.

        Columns are matched by name where both sides have names, and otherwise by position. Texts and images are
        embedded by the ``encoder``, and rows that another encoder made are refused.
        """
        other = schema_of(given)
        if other is self:
            return given.rows
        self.check_encoder(other and other.encoder, name)
        if self.encoder and (items := self.items_in(given, name)) is not None:
            given = self.encoder.rows(items, name)
        elif self.is_coded and is_texts(given):
            given = as_row(given)
        rows = self._numbers(given, name, gaps=bool(self.missing) or (is_frame(given) and not self.text))
        if other and other.is_coded:
            rows = self._recoded(other, read(rows), name)
        return rows if other and not self.is_coded else self._checked(rows, name)

    def _numbers(self, given: Any, name: str, *, gaps: bool) -> Rows:
        """Rows of any kind as these columns, with NaN for any ``gaps``. Their values are not checked."""
        if not self.names:
            check_positions(column_names(given), name)
        cells = unpacked(given, name, self.names, as_cells=self.is_coded)
        return as_numbers(cells, name, self.width, self.text, gaps=gaps, by_meaning=self.by_meaning)

    def items_in(self, given: Any, name: str) -> np.ndarray | None:
        """The texts or paths that `align` would embed, if that is what is given."""
        found = self.encoder and items_in(given, name, self.item_columns, may_choose=False)
        return found[0] if found else None

    def check_encoder(self, other: Encoder | None, name: str, *, with_prompt: bool = False) -> None:
        """Refuse rows that another encoder made, since their distances to these rows mean nothing.

        The queries of a search may have a prompt of their own. Rows that are to be like these need ``with_prompt``.
        """
        ours = self.encoder
        if ours and other and ours != (other if with_prompt else replace(other, prompt=ours.prompt)):
            raise ValueError(
                f"the encoder of {name} is {other}, but that of the references is {self.encoder}; "
                "give the texts or images themselves, with no `encoder`"
            )

    def _recoded(self, other: "Schema", codes: np.ndarray, name: str) -> np.ndarray:
        """Another schema's codes, already in this order of columns, as this one's; refused if the two contradict."""
        sources = match_columns(other.names, self.names, name) if self.names and other.names else range(self.width)
        for place, source in enumerate(sources):
            if source in other.text and place not in self.text:
                raise ValueError(f"{self.title(place)} holds text in {name}, but numbers in the references; correct it")
        for row, place in np.argwhere(codes == GAP) if not self.missing else ():
            if place not in self.text:
                raise ValueError(
                    f"{self.title(place)} has a gap at row {row} (counted from 0) of {name}; "
                    f"fill it in, or {FILL_REMEDY}"
                )
        if other.by_meaning and not self.by_meaning:
            codes = codes.copy()
            for place, source in enumerate(sources):
                spelled = other.spellings.get(source, {})
                codes[:, place] = [spelled.get(code, code) for code in codes[:, place]]
        return codes

    def finds_gaps_in(self, given: Any, name: str) -> bool:
        """Whether other rows have gaps in these columns of numbers."""
        if other := schema_of(given):
            return other.missing is not None
        return _has_gaps(self._numbers(given, name, gaps=True))

    def title(self, place: int) -> str:
        """What messages call a column."""
        return f"the column {self.names[place]!r}" if self.names else f"column {place + 1} of the features"


def _has_gaps(rows: Rows) -> bool:
    """Rows that are sparse, on disk or on a GPU are not searched for gaps, since filling would copy them whole."""
    return type(rows) is np.ndarray and rows.dtype.kind == "f" and bool(np.isnan(rows.min()))
