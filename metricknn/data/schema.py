"""What the columns of some rows are, and the one function that brings other rows into line with them."""

from dataclasses import dataclass
from typing import Any, Literal

from metricknn.data.arrays import column_names, is_frame
from metricknn.data.rows import Rows
from metricknn.data.tables import ColumnTypes, TableRows, are_categories, text_places
from metricknn.data.validation import check_rows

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
        zeros_count: Whether ``0263`` and ``263`` are two categories. It is False for models of formats 1 and 2.
    """

    width: int
    names: tuple[str, ...] | None = None
    text: tuple[int, ...] = ()
    missing: str | None = None
    optional: bool = False
    zeros_count: bool = True

    def __post_init__(self) -> None:
        if self.missing not in (None, "median"):
            raise ValueError(f'unknown way to fill gaps {self.missing!r}; give `missing="median"`')
        if self.names is not None and len(self.names) != self.width:
            raise ValueError(f"there are {len(self.names)} feature names for {self.width} features")

    @classmethod
    def read(
        cls, given: Any, name: str, categorical: Categorical = False, missing: str | None = None
    ) -> tuple["Schema", Rows]:
        """Check training rows of any kind. Returns their schema, and the rows as arrays, views or codes."""
        import numpy as np

        text: list[int] = []
        is_cells = isinstance(given, list) or (isinstance(given, np.ndarray) and given.dtype.kind in "OSU")
        if categorical is True and is_cells:
            import pandas as pd

            given = pd.DataFrame(given)
        if categorical and is_frame(given):
            names = [given.columns[place] for place in text_places(given)] if column_names(given) else []
            free = [one for one in names if not are_categories(given[one].dropna().astype(str).tolist())]
            if free:
                import warnings

                warnings.warn(f"left out {free}, whose text seldom repeats and so holds no categories", stacklevel=4)
            given = given.drop(columns=free)
            text = text_places(given)
        rows = check_rows(given, name, types=ColumnTypes(tuple(text), missing) if text or missing else None)
        optional = categorical == "auto" and 0 < len(text) < rows.shape[1]
        schema = cls(rows.shape[1], column_names(given), tuple(text), missing, optional)
        return schema, rows.source if isinstance(rows, TableRows) else rows

    @property
    def is_coded(self) -> bool:
        """Whether the rows are a table with text or gaps."""
        return bool(self.text or self.missing)

    def align(self, given: Any, name: str = "queries") -> Rows:
        """Check other rows of any kind, `Data` too, and give them these columns in this order.

        Columns are matched by name where both sides have names, and otherwise by position.
        """
        from metricknn.data.data import Data

        if isinstance(given, Data):
            from metricknn.data.names import match_columns
            from metricknn.data.rows import read

            if self.names and given.schema.names and self.names != given.schema.names:
                return read(given.rows)[:, match_columns(given.schema.names, self.names, name)]
            return check_rows(given.rows, name, width=self.width)
        types = ColumnTypes(self.text, self.missing) if self.is_coded else None
        rows = check_rows(given, name, width=self.width, names=self.names, types=types)
        return rows.source if isinstance(rows, TableRows) else rows

    def title(self, place: int) -> str:
        """What messages call a column."""
        return f"the column {self.names[place]!r}" if self.names else f"column {place + 1} of the features"
