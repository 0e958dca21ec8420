"""Four kinds of chart, each a record that can draw itself on Matplotlib's axes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metricknn.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7b3294", "#8c6d31", "#b2182b")
_GREY = "#c8ccd2"
_DASHES = ("-", "--", ":", "-.")


class Line(NamedTuple):
    """One curve. ``mark`` is the x of a point to draw as a dot; ``band`` is (low, high)."""

    name: str
    x: Any
    y: Any
    mark: int | None = None
    band: Any = None


class LineChart(NamedTuple):
    """Lines over one axis, which is logarithmic under ``log_x``."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log_x: bool = False

    def draw(self, axes: "Axes") -> None:
        for line, (dashes, color) in zip(self.lines, cycle(product(_DASHES, COLORS))):
            dots = [x == line.mark or len(line.x) == 1 for x in line.x]
            marker = "o" if any(dots) else ""
            axes.plot(line.x, line.y, marker + dashes, markevery=dots, color=color, linewidth=1.4)
            if line.band is not None:
                axes.fill_between(line.x, *line.band, color=color, alpha=0.2, linewidth=0)
        if self.log_x:  # with plain numbers: 1, 2, 5, 10 and so on, or the powers of ten if the range is wide
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            axes.locator_params(axis="x", subs=(1, 2, 5) if high < 2000 * low else (1,))
            axes.xaxis.set_major_formatter("{x:,g}")
            axes.minorticks_off()
        axes.set(xlabel=self.x_label, ylabel=self.y_label)
        axes.grid(color=_GREY, linewidth=0.4)
        _legend(axes, axes.lines, [line.name for line in self.lines])


class Histograms(NamedTuple):
    """Densities of some samples, over shared bins."""

    title: str
    x_label: str
    samples: dict[str, np.ndarray]

    def draw(self, axes: "Axes") -> None:
        samples = {name: values for name, values in self.samples.items() if len(values)}
        pooled = np.concatenate([[0.0], *samples.values()])
        edges = np.linspace(0, np.quantile(pooled, 0.999) or 1.0, 81)
        for values, color in zip(samples.values(), cycle(COLORS)):
            counts, _ = np.histogram(values, edges)
            axes.stairs(counts / len(values), edges, fill=True, alpha=0.55, color=color)
        axes.set(xlabel=self.x_label, ylabel="share of pairs")
        _legend(axes, axes.patches, list(samples))


class PointMap(NamedTuple):
    """Points shaped (n, 2). Only the ``named`` classes, by code, get a colour: more than ten cannot be told apart."""

    title: str
    points: np.ndarray
    codes: np.ndarray
    named: dict[int, str]

    def draw(self, axes: "Axes") -> None:
        def scatter(chosen: np.ndarray, color: str, layer: int) -> None:
            x, y = self.points[chosen].T
            axes.scatter(x, y, color=color, zorder=layer, s=9, linewidths=0, rasterized=True)

        codes = list(self.named)[: len(COLORS)]
        names = [self.named[code] for code in codes]
        for code, color in zip(codes, COLORS, strict=False):
            scatter(self.codes == code, color, 2)
        others = ~np.isin(self.codes, codes)
        if others.any():
            scatter(others, _GREY, 1)
            names.append("other classes")
        axes.set_axis_off()
        _legend(axes, axes.collections, names, markerscale=2)


class Bars(NamedTuple):
    """Horizontal bars from the top down, each named by a line of text or two. ``texts`` stand for the values."""

    title: str
    x_label: str
    names: Sequence[Sequence[str]]
    values: Sequence[float]
    texts: Sequence[str] | None = None

    def draw(self, axes: "Axes") -> None:
        places = range(len(self.values))
        bars = axes.barh(places, self.values, color=COLORS[0], height=0.6)
        axes.bar_label(bars, self.texts, padding=2, fontsize=8)
        names = ["\n".join(_shorten(line, 42) for line in name) for name in self.names]
        axes.set_yticks(places, names, fontsize=8, parse_math=False)
        axes.set_ylim(max(len(places), 6) - 0.5, -0.5)  # one or two bars should not fill the chart
        axes.margins(x=0.2)
        axes.locator_params(axis="x", integer=True)
        axes.set_xlabel(self.x_label)


Chart = LineChart | Histograms | PointMap | Bars


def commonest(title: str, counts: Mapping[tuple[str, str], int]) -> list[Chart]:
    """Bars for the ten largest of these counts of rows; no chart if all are 0."""
    largest = {name: rows for name, rows in Counter(counts).most_common(10) if rows}
    return [Bars(title, "rows", list(largest), list(largest.values()))] if largest else []


def _legend(axes: "Axes", handles: Sequence[Any], names: Sequence[str], **style: Any) -> None:
    """Under the chart, where it hides nothing. Five names or more are cut short enough for two columns."""
    names = [_shorten(name, 66 if len(names) < 5 else 32) for name in names]
    longest = max(map(len, names), default=0)
    columns = min(78 // (longest + 7), 4)
    blanks = [" "] * len(names)  # the names are set afterwards, as Matplotlib would drop one such as _a
    legend = axes.figure.legend(
        handles, blanks, loc="outside lower center", ncols=columns, frameon=False, fontsize=8, columnspacing=1, **style
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _shorten(text: str, width: int) -> str:
    """Cut from the middle, as labels often differ only at one end."""
    text = printable(text)
    half = width // 2
    return text if len(text) <= width else f"{text[:half]}…{text[1 - half :]}"
