"""Four kinds of chart, each a record that can draw itself. Matplotlib loads when the first one is drawn."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metricknn.exhibits.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7b3294", "#8c6d31", "#b2182b")
_GREY = "#c8ccd2"
_DASHES = ("-", "--", ":", "-.")
_PANEL_INCHES = (5.2, 4.0)


class Line(NamedTuple):
    """One curve. ``mark`` is the position, counted from 0, of a point to draw as a dot; ``band`` is (low, high)."""

    name: str
    x: Any
    y: Any
    mark: int | None = None
    band: tuple[Any, Any] | None = None


@dataclass(frozen=True)
class Curves:
    """Lines over one axis, which is logarithmic under ``log_x``."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log_x: bool = False

    def draw(self, axes: "Axes") -> None:
        handles = []
        for number, line in enumerate(self.lines):
            cycle, color = divmod(number, len(_COLORS))
            marks = [0] if len(line.x) == 1 else [] if line.mark is None else [line.mark]
            style: dict[str, Any] = {
                "color": _COLORS[color],
                "linestyle": _DASHES[cycle % len(_DASHES)],
                "linewidth": 1.4,
            }
            handles += axes.plot(line.x, line.y, marker="o" if marks else "", markevery=marks, **style)
            if line.band is not None:
                axes.fill_between(line.x, *line.band, color=_COLORS[color], alpha=0.2, linewidth=0)
        if self.log_x:
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            ticks = [step * 10.0**power for power in range(-4, 9) for step in ((1, 2, 5) if high < 2e3 * low else (1,))]
            ticks = [tick for tick in ticks if low <= tick <= high]
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.minorticks_off()
        axes.set(xlabel=self.x_label, ylabel=self.y_label)
        axes.grid(color=_GREY, linewidth=0.4)
        _legend(axes, handles, [line.name for line in self.lines])


@dataclass(frozen=True)
class Histograms:
    """Densities of some samples, over shared bins."""

    title: str
    x_label: str
    samples: dict[str, np.ndarray]

    def draw(self, axes: "Axes") -> None:
        samples = {name: values for name, values in self.samples.items() if len(values)}
        pooled = np.concatenate([[0.0], *samples.values()])
        edges = np.linspace(0, np.quantile(pooled, 0.999) or 1.0, 81)
        handles = [
            axes.stairs(np.histogram(values, edges)[0] / len(values), edges, fill=True, alpha=0.55, color=color)
            for values, color in zip(samples.values(), _COLORS, strict=False)
        ]
        axes.set(xlabel=self.x_label, ylabel="share of pairs")
        _legend(axes, handles, list(samples))


@dataclass(frozen=True)
class Map:
    """Points shaped (n, 2). Only the ``named`` classes, by code, get a colour: more than ten cannot be told apart."""

    title: str
    points: np.ndarray
    codes: np.ndarray
    named: dict[int, str]

    def draw(self, axes: "Axes") -> None:
        style: dict[str, Any] = {"s": 9, "linewidths": 0, "rasterized": True}
        named = dict(list(self.named.items())[: len(_COLORS)])
        others = ~np.isin(self.codes, list(named))
        handles = [
            axes.scatter(*self.points[self.codes == code].T, color=color, zorder=2, **style)
            for code, color in zip(named, _COLORS, strict=False)
        ]
        names = list(named.values())
        if others.any():
            handles.append(axes.scatter(*self.points[others].T, color=_GREY, **style))
            names.append("other classes")
        axes.set_axis_off()
        _legend(axes, handles, names, markerscale=2)


@dataclass(frozen=True)
class Bars:
    """Horizontal bars from the top down, each named by a line of text or two."""

    title: str
    x_label: str
    names: Sequence[Sequence[str]]
    values: Sequence[float]

    def draw(self, axes: "Axes") -> None:
        places = range(len(self.values))
        axes.bar_label(axes.barh(places, self.values, color=_COLORS[0], height=0.6), padding=2, fontsize=8)
        names = ["\n".join(_shorten(line, 42) for line in name) for name in self.names]
        axes.set_yticks(places, names, fontsize=8, parse_math=False)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.locator_params(axis="x", integer=True, nbins=5)
        axes.set_xlabel(self.x_label)


Chart = Curves | Histograms | Map | Bars


def figure(charts: Sequence[Chart]) -> "Figure":
    """The charts on one figure, in two columns, or in three if there are many. It opens no window."""
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        """IPython shows a plain Figure only once pyplot has been imported."""

        def _repr_png_(self) -> bytes:
            image = io.BytesIO()
            self.savefig(image, format="png")
            return image.getvalue()

    columns = 3 if len(charts) > 12 else 2 if len(charts) > 1 else 1
    rows = max(1, -(-len(charts) // columns))
    whole = NotebookFigure(figsize=(columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1]), layout="constrained")
    # A subfigure each, so that one chart's long labels do not squeeze its whole column.
    for chart, panel in zip(charts, whole.subfigures(rows, columns, squeeze=False).flat, strict=False):
        panel.suptitle(textwrap.fill(printable(chart.title), 60), fontsize=10.5, parse_math=False)
        axes = panel.add_subplot()
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        chart.draw(axes)
    return whole


def _legend(axes: "Axes", handles: Sequence[Any], names: Sequence[str], **style: Any) -> None:
    """A legend under the chart, where it hides nothing. The names are set afterwards, as Matplotlib drops ``_a``."""
    names = [_shorten(name, 66 if len(names) < 5 else 32) for name in names]
    columns = int(np.clip(78 // (max(map(len, names), default=0) + 7), 1 if len(names) < 5 else 2, 4))
    blanks = [" "] * len(names)
    legend = axes.figure.legend(
        handles, blanks, loc="outside lower center", ncols=columns, frameon=False, fontsize=8, columnspacing=1, **style
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _shorten(text: str, width: int) -> str:
    """Cut from the middle, as labels often differ only at one end."""
    text = printable(text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"
