"""HTML: the report, which is one file that needs no network and runs no script, and a notebook's display."""

import base64
import platform
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any

from metricknn import __version__
from metricknn.data.files import FilePath, atomic_output
from metricknn.report.plots import render
from metricknn.report.section import RowNames, Section
from metricknn.report.table import Table
from metricknn.report.text import element, escape

if TYPE_CHECKING:
    from metricknn.evaluation.findings import Findings

_LIBRARIES = ("numpy", "scipy", "numba", "jax", "optax", "scikit-learn")


def write_report(
    findings: "Findings",
    path: FilePath,
    *,
    title: str = "metricknn",
    data: Sequence[str] = (),
    warnings: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    ids: Any = None,
    query_ids: Any = None,
) -> None:
    """Write the verdict, then its tables and charts, then how it was made.

    Args:
        data: Sentences that describe the data.
        warnings: Sentences to show under the verdict.
        settings: Each option's value, the seed among them.
        ids: What to call each training row, and ``query_ids`` each test row; by default their numbers from 0.
    """
    origin = Section(
        "How this was made", [_facts("Settings", settings or {}), _facts("Versions", versions())], sentences=data
    )
    page = Template(_resource("page.html")).substitute(
        style=_resource("page.css"),
        title=escape(title),
        verdict=escape(findings.verdict),
        warnings="".join(element("p", f"Warning: {warning}", "warning") for warning in warnings),
        sections="\n".join(_section(section, RowNames(ids, query_ids)) for section in [*findings.sections, origin]),
    )
    with atomic_output(path) as draft:
        draft.write_text(page, encoding="utf-8")


def notebook_html(findings: "Findings") -> str:
    """The verdict and the tables. Charts are left to ``plot``, as they take seconds."""
    return f"<p>{element('b', findings.verdict)}</p>" + "".join(map(Section.html, findings.sections))


def _resource(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def versions(*other_libraries: str) -> dict[str, str]:
    """The versions of the software that decides a result, and of any other libraries."""
    from importlib.metadata import PackageNotFoundError, version

    found = {"metricknn": __version__, "Python": platform.python_version()}
    for library in (*_LIBRARIES, *other_libraries):
        try:
            found[library] = version(library)
        except PackageNotFoundError:
            found[library] = f"not installed (pip install {library})"
    return found


def _section(section: Section, names: RowNames) -> str:
    body = section.html() + "".join(table.html() for table in section.make_page_tables(names) if table.rows)
    images = ""
    for chart in section.charts:  # an image each, so that charts flow into one column on a narrow screen
        source = base64.b64encode(render([chart], "svg")).decode()
        images += f'<img alt="{escape(chart.title)}" src="data:image/svg+xml;base64,{source}">'
    if images:
        body += f'<div class="charts">{images}</div>'
    return f"<section>{element('h2', section.title)}{body}</section>" if body else ""


def _facts(title: str, facts: Mapping[str, Any]) -> Table:
    rows = []
    for name, fact in facts.items():
        if isinstance(fact, list | tuple):
            fact = ", ".join(map(str, fact))
        if fact not in (None, ""):
            rows.append({"Name": name, "Value": str(fact)})
    return Table(title, rows, detail=True)
