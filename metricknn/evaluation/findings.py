"""What the records of `evaluate`, `tune` and `study` have in common. Each method is a call into `report`."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from metricknn import report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Findings:
    """A record that can be shown. In a notebook it appears as tables."""

    view_name: ClassVar[str]
    """The module of ``report/views`` that shows it."""

    @property
    def verdict(self) -> str:
        """The answer, in plain sentences."""
        return report.view(self.view_name).verdict(self)

    @cached_property
    def sections(self) -> list[report.Section]:
        """The evidence for the verdict."""
        return report.view(self.view_name).sections(self._shown)

    def record(self) -> dict[str, Any]:
        """The figures as plain values, ready for JSON."""
        return {"verdict": self.verdict} | report.plain(report.view(self.view_name).record(self._shown))

    @property
    def charts(self) -> list[report.Chart]:
        """The charts of every section."""
        return [chart for section in self.sections for chart in section.charts]

    def plot(self) -> "Figure":
        """Every chart on one Matplotlib figure."""
        return report.figure(self.charts)

    @property
    def _shown(self) -> "Findings":
        """The record whose tables and figures stand for this one."""
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.verdict}>"

    def _repr_html_(self) -> str:
        return report.notebook_html(self)
