"""``metricknn eval-retrieval``."""

from typing import Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.applying import read_mapping, read_rows
from metricknn.cli.constraints import tell_naming
from metricknn.cli.options import flag
from metricknn.cli.outputs import Outputs, page_options
from metricknn.cli.paths import CheckedCommand
from metricknn.cli.progress import show_progress
from metricknn.cli.terminal import tell


@click.command("eval-retrieval", cls=CheckedCommand)
@click.argument("path", metavar="REFERENCES")
@click.argument("queries_path", metavar="[QUERIES]", required=False)
@options.relevant_option
@flag("--labels", metavar="FILE", help="The references' labels, where their file does not hold them.")
@flag("--query-labels", metavar="FILE", help="The queries' labels, likewise.")
@flag("--groups", metavar="NAME|FILE", help="A column, array or file of cameras, for Market-1501's rule.")
@flag("--query-groups", metavar="NAME|FILE", help="Those of the queries.  [default: the same column]")
@flag("--query-text-column", metavar="NAME", help="The queries' texts.  [default: the columns of --text-column]")
@flag("--at", metavar="K", type=int, multiple=True, default=[1, 5, 10, 100], help="For hits, recall, nDCG. Repeatable.")
@flag("--rerank", metavar="NAME", help="query-expansion, or k-reciprocal, which uses the other queries.")
@flag("--model", "model_path", metavar="FILE", help="A saved model or projection, under which to measure.")
@options.space_options
@page_options
@options.table_options
@options.layout_options
@options.engine_options
def command(
    path: str,
    queries_path: str | None,
    labels: str | None,
    query_labels: str | None,
    groups: str | None,
    query_groups: str | None,
    query_text_column: str | None,
    model_path: str | None,
    space: dict[str, Any],
    outputs: Outputs,
    layout: dict[str, Any],
    engine: dict[str, Any],
    categorical: bool,
    missing: str | None,
    **settings: Any,
) -> None:
    """Score retrieval: full mAP, MRR, hits (CMC), recall, nDCG, R-precision and MAP@R.

    The references of a query's class are relevant, unless --relevant gives judgements. The queries are those of
    QUERIES; or else the test rows, if REFERENCES is split; or else its own rows, each among the others.
    """
    memory = engine["memory"]
    by_class = settings["relevant"] is None
    if not by_class:
        options.refuse_given(("labels", "query_labels"), "--relevant says what is relevant")
    if model_path:
        settings["projection"], _ = read_mapping(model_path, memory)
    for_tables = {"categorical": categorical, "missing": missing}
    dataset = read_rows(path, None, layout | for_tables, memory, labels=labels, groups=groups, need_labels=by_class)
    references, queries = dataset.training, dataset.test
    if queries_path:
        if query_text_column:
            layout |= {"text_column": (query_text_column,)}
        labelling = {"labels": query_labels, "groups": query_groups, "need_labels": by_class}
        queries = read_rows(queries_path, references, layout, memory, **labelling).training
    else:
        options.refuse_given(("query_labels", "query_groups", "query_text_column"), "there is no file of QUERIES")
        if queries:
            tell(f"{path} is split, so its {len(queries):,} test rows are the queries.")
    if not by_class:
        tell_naming(settings["relevant"], references, queries or references)
    with show_progress() as progress:
        settings |= options.with_matrix(space) | engine
        found = mk.evaluate_retrieval(references, queries, **settings, progress=progress)
    outputs.deliver(found, dataset)
