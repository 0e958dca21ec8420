"""Findings as files: one offline HTML page, a figure, JSON and CSV."""

from metricknn.report.page import write_report
from metricknn.report.plots import check_plot_path, write_plot
from metricknn.report.records import to_json, write_curves, write_json

__all__ = ["check_plot_path", "to_json", "write_curves", "write_json", "write_plot", "write_report"]
