"""All rendering: records become sentences, tables and charts, and those become HTML, images, JSON and CSV.

`views` says what is shown of each kind of record. The other modules that are imported here know nothing of k-NN.
"""

from importlib import import_module
from types import ModuleType

from metricknn.report.charts import Chart
from metricknn.report.page import notebook_html, write_report
from metricknn.report.plots import check_plot_path, figure, write_plot
from metricknn.report.records import plain, to_json, write_curves, write_json
from metricknn.report.section import Section
from metricknn.report.table import Table

__all__ = [
    "Chart",
    "Section",
    "Table",
    "check_plot_path",
    "figure",
    "notebook_html",
    "plain",
    "to_json",
    "view",
    "write_curves",
    "write_json",
    "write_plot",
    "write_report",
]


def view(name: str) -> ModuleType:
    """A module of `views`. It loads on first use, so that showing a result does not load the learners."""
    return import_module(f"metricknn.report.views.{name}")
