"""Charts as a figure and as image files. Matplotlib loads when the first one is drawn."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from metricknn.data.files import FilePath, atomic_output
from metricknn.report.charts import Chart
from metricknn.report.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each format's metadata leaves out the date, so that one result gives one file.
_FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def check_plot_path(path: FilePath) -> str:
    """The format that the file's name asks for."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise ValueError(f"cannot tell which kind of picture {path} should be; end its name in .png, .svg or .pdf")
    return kind


def write_plot(charts: Sequence[Chart], path: FilePath) -> None:
    """Write the charts as one PNG, SVG or PDF figure, atomically."""
    image = render(charts, check_plot_path(path))
    with atomic_output(path) as draft:
        draft.write_bytes(image)


def render(charts: Sequence[Chart], kind: str) -> bytes:
    """The charts as one image. In an SVG, text stays text, so the viewer's fonts can show any script."""
    from matplotlib import rc_context

    image = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "metricknn"}), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure(charts).savefig(image, format=kind, dpi=150, metadata=_FORMATS[kind])
    return image.getvalue()


def figure(charts: Sequence[Chart]) -> "Figure":
    """The charts on one figure, in two columns, or in three if there are many. It opens no window."""
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        """IPython shows a plain Figure only once pyplot has been imported."""

        def _repr_png_(self) -> bytes:
            image = io.BytesIO()
            self.savefig(image, format="png")
            return image.getvalue()

    count = len(charts) or 1
    columns = 3 if count > 12 else min(count, 2)
    rows = math.ceil(count / columns)
    whole = NotebookFigure(figsize=(5.2 * columns, 4.0 * rows), layout="constrained")
    # A subfigure each, so that one chart's long labels do not squeeze its whole column.
    panels = whole.subfigures(rows, columns, squeeze=False)
    for chart, panel in zip(charts, panels.flat, strict=False):
        panel.suptitle(textwrap.fill(printable(chart.title), 60), fontsize=10.5, parse_math=False)
        axes = panel.add_subplot()
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        axes.locator_params(axis="x", nbins=5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,.10g}")
        chart.draw(axes)
    return whole
