"""The unit that a view is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from metricknn.report.charts import Chart
from metricknn.report.table import Table
from metricknn.report.text import element


class RowNames(NamedTuple):
    """What the training rows and the test rows are to be called; None where they go by their own ids or numbers."""

    ids: Any = None
    query_ids: Any = None


@dataclass(frozen=True)
class Section:
    """Sentences, tables and charts on one question. Tables that take a search to make are left to the page."""

    title: str
    tables: Sequence[Table] = ()
    make_charts: Callable[[], Sequence[Chart]] = tuple
    sentences: Sequence[str] = ()
    make_page_tables: Callable[[RowNames], Sequence[Table]] = lambda _: ()

    @cached_property
    def charts(self) -> Sequence[Chart]:
        """Charts can take seconds, so they are made on first use."""
        return self.make_charts()

    def html(self) -> str:
        """The open tables, the sentences and then the folded tables, as HTML."""
        shown = [table.html() for table in self.tables if table.brief]
        folded = [table.html() for table in self.tables if table.rows and not table.brief]
        return "".join([*shown, *(element("p", sentence) for sentence in self.sentences), *folded])
