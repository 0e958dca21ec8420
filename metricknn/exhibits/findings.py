"""What every result record offers to a notebook, a terminal and a report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

from metricknn.exhibits.charts import Chart, figure
from metricknn.exhibits.table import Table
from metricknn.exhibits.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    """Sentences, tables and charts on one question. Charts can take seconds, so they are made on first use."""

    title: str
    sentences: Sequence[str] = ()
    tables: Sequence[Table] = ()
    make_charts: Callable[[], Sequence[Chart]] = tuple

    @cached_property
    def charts(self) -> Sequence[Chart]:
        """The section's charts."""
        return self.make_charts()

    def html(self) -> str:
        """The sentences and tables as HTML."""
        sentences = "".join(f"<p>{escape(printable(sentence))}</p>" for sentence in self.sentences)
        return sentences + "".join(table.html() for table in self.tables if table.rows)


class Findings(ABC):
    """A verdict with its evidence. In a notebook it shows as tables."""

    @property
    @abstractmethod
    def verdict(self) -> str:
        """The answer, in plain sentences."""

    @abstractmethod
    def _describe(self) -> list[Section]:
        """Make the `sections`."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """The figures as plain values, ready for JSON."""

    @cached_property
    def sections(self) -> list[Section]:
        """The evidence for the verdict."""
        return self._describe()

    @property
    def charts(self) -> list[Chart]:
        """The charts of every section."""
        return [chart for section in self.sections for chart in section.charts]

    def plot(self) -> "Figure":
        """Every chart on one Matplotlib figure."""
        return figure(self.charts)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.verdict}>"

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(self.verdict)}</b></p>" + "".join(section.html() for section in self.sections)
