"""The report: one HTML file that needs no network and runs no script."""

import base64
import platform
from collections.abc import Mapping, Sequence
from html import escape
from importlib.metadata import version
from importlib.resources import files
from string import Template
from typing import Any

from metricknn import __version__
from metricknn.data.files import FilePath, atomic_output
from metricknn.exhibits.charts import Chart
from metricknn.exhibits.findings import Findings, Section
from metricknn.exhibits.table import Table
from metricknn.exhibits.text import printable
from metricknn.report.plots import render

_LIBRARIES = ("numpy", "scipy", "numba", "jax", "optax", "scikit-learn")


def write_report(
    findings: Findings,
    path: FilePath,
    *,
    title: str = "metricknn",
    data: Sequence[str] = (),
    warnings: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Write the verdict, then its tables and charts, then how it was made.

    Args:
        data: Sentences that describe the data.
        warnings: Sentences to show under the verdict.
        settings: Each option's value, the seed among them.
    """
    facts = [_facts("Settings", settings or {}), _facts("Versions", versions())]
    sections = [*findings.sections, Section("How this was made", data, facts)]
    resources = files(__package__)
    page = Template((resources / "page.html").read_text(encoding="utf-8")).substitute(
        style=(resources / "page.css").read_text(encoding="utf-8"),
        title=_text(title),
        verdict=_text(findings.verdict),
        warnings="".join(f'<p class="warning">Warning: {_text(warning)}</p>' for warning in warnings),
        sections="\n".join(map(_section, sections)),
    )
    with atomic_output(path) as draft:
        draft.write_text(page, encoding="utf-8")


def versions() -> dict[str, str]:
    """The versions of the software that decides a result."""
    return {"metricknn": __version__, "Python": platform.python_version()} | {
        name: version(name) for name in _LIBRARIES
    }


def _section(section: Section) -> str:
    body, images = section.html(), "".join(map(_image, section.charts))
    if images:
        body += f'<div class="charts">{images}</div>'
    return body and f"<section><h2>{_text(section.title)}</h2>{body}</section>"


def _image(chart: Chart) -> str:
    """An image each, so that charts flow into one column on a narrow screen."""
    source = base64.b64encode(render([chart], "svg")).decode()
    return f'<img alt="{_text(chart.title)}" src="data:image/svg+xml;base64,{source}">'


def _facts(title: str, facts: Mapping[str, Any]) -> Table:
    texts = {
        name: ", ".join(map(str, fact)) if isinstance(fact, list | tuple) else fact for name, fact in facts.items()
    }
    return Table(title, [{"Name": name, "Value": str(text)} for name, text in texts.items() if text not in (None, "")])


def _text(text: str) -> str:
    return escape(printable(text))
