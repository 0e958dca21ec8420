"""``metricknn neighbors``."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import click

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.applying import deliver_csv, progress_beside, read_model, read_rows, row_names
from metricknn.cli.options import flag
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.terminal import tell
from metricknn.progress import Progress

if TYPE_CHECKING:
    from metricknn.data.data import Data

_DEFAULT_K = 10


@dataclass(frozen=True)
class Search:
    """The references with their searcher, and any queries with their projected rows."""

    references: "Data"
    searcher: "mk.Index"
    queries: "Data | None"
    projected: Any

    @classmethod
    def of(
        cls, references: "Data", searcher: "mk.Index", projection: "mk.Projection", queries: "Data | None"
    ) -> "Search":
        return cls(references, searcher, queries, queries and projection.view(queries.rows))


@click.command("neighbors", cls=CheckedCommand)
@click.argument("path", metavar="DATA")
@click.argument("queries_path", metavar="[QUERIES]", required=False)
@flag("--k", type=int, help=f"List this many neighbours of each row.  [default: {_DEFAULT_K}, or all on a small set]")
@flag("--radius", type=float, help="List every neighbour up to this distance instead.")
@flag("--mutual", is_flag=True, help="Match one to one: list only rows that are each other's nearest.")
@click.option("-o", "--output", type=OUTPUT, metavar="FILE.csv", default="-", help="[default: standard output]")
@options.space_options
@options.table_options
@options.layout_options
@options.engine_options
def command(
    path: str,
    queries_path: str | None,
    k: int | None,
    radius: float | None,
    mutual: bool,
    output: str,
    space: dict[str, Any],
    layout: dict[str, Any],
    engine: dict[str, Any],
    **for_tables: Any,
) -> None:
    """List each row's nearest rows of DATA. No labels are needed, and DATA may be a saved model.

    The rows are those of QUERIES; or else the test rows, if DATA is split; or else DATA's own, each without itself.
    Writes CSV with a line for each pair: the row, the rank from 1, the neighbour, the distance, any label and text.
    In a table, --id-column and --label-column name those columns. Rows without identifiers go by their numbers from 0.
    """
    from metricknn.model.storage import is_model
    from metricknn.report.text import counted

    if k is not None and radius is not None:
        raise click.UsageError("give --k or --radius, not both")
    if mutual:
        options.refuse_given(["k"], "--mutual lists at most one neighbour")
    if is_model(path):
        options.refuse_given(space | for_tables, f"{path} is a model, which has its own distance and transforms")
        if queries_path is None:
            options.refuse_given(layout, "there is no file of QUERIES to read")
        search = _search_of_model(path, queries_path, layout, engine)
    else:
        search = _search_of_data(path, queries_path, space, layout | for_tables, engine)
    references = search.references
    if mutual and search.queries is None:
        raise ValueError("--mutual matches the rows of two files; give QUERIES too")
    task = references.labels
    labels = None if task is None or task.values.ndim > 1 else task.values
    heading, names = row_names(search.queries or references)
    known = {name: cells for name, cells in {"label": labels, "text": references.texts}.items() if cells is not None}
    header = [heading, "rank", "neighbor", "distance", *known]
    if k is None:
        k = max(min(_DEFAULT_K, len(references) - (search.queries is None)), 1)
    ids = references.row_names
    pairs = 0

    def lines(progress: Progress) -> Iterator[list[Any]]:
        nonlocal pairs
        lists = _matches(search, radius) if mutual else _lists(search, k, radius, progress)
        for name, found in zip(names, lists, strict=True):
            pairs += len(found.indices)
            columns = [ids[found.indices], found.distances, *(cells[found.indices] for cells in known.values())]
            for rank, cells in enumerate(zip(*(column.tolist() for column in columns), strict=True), 1):
                yield [name, rank, *cells]

    with progress_beside(output) as progress:
        deliver_csv(output, header, lines(progress))
    if output != "-":
        tell(f"Wrote {output}: {counted(pairs, 'pair')}")
    if not pairs:
        tell(f"No row has a neighbour within {radius:g}; raise --radius, or see the nearest distances with --k 1")


def _lists(search: Search, k: int, radius: float | None, progress: Progress) -> Iterator["mk.Neighbors"]:
    """Each query's neighbours in turn."""
    if radius is None:
        for _, slab in search.searcher.stream(search.projected, k=k, progress=progress):
            yield from map(mk.Neighbors, *slab)
        return
    graph = search.searcher.within(search.projected, radius=radius, progress=progress)
    for start, stop in pairwise(graph.indptr):
        yield mk.Neighbors(graph.data[start:stop], graph.indices[start:stop])


def _matches(search: Search, radius: float | None) -> Iterator["mk.Neighbors"]:
    """Each query's match in turn, which may be none."""
    index = search.searcher
    found = mk.match(index.references, search.projected, radius=radius, metric=index.fitted, engine=index.engine)
    for start, stop in pairwise(found.queries.searchsorted(range(search.projected.shape[0] + 1))):
        yield mk.Neighbors(found.distances[start:stop], found.references[start:stop])


def _search_of_model(path: str, queries_path: str | None, layout: dict[str, Any], engine: dict[str, Any]) -> Search:
    model = read_model(path, engine["memory"])
    queries = None if queries_path is None else read_rows(queries_path, model.data, layout, engine["memory"]).training
    return Search.of(model.data, model.segments.whole(mk.Engine(**engine)), model.projection, queries)


def _search_of_data(
    path: str, queries_path: str | None, space: dict[str, Any], layout: dict[str, Any], engine: dict[str, Any]
) -> Search:
    from metricknn.transforms import Fitter

    pipeline = mk.Pipeline.of(**options.with_matrix(space))
    dataset = read_rows(path, None, layout, engine["memory"])
    references = dataset.training
    queries = dataset.test
    if queries_path is not None:
        if references.schema.names:  # the queries' features are then found by name, and they need have no labels
            layout = layout | {"label_column": None}
        queries = read_rows(queries_path, references, layout, engine["memory"]).training
    elif queries is not None:
        tell(f"{path} is split, so its {len(queries):,} test rows are the queries.")
    projection, rows = Fitter(references).fit(pipeline.transforms)
    return Search.of(references, mk.Index(rows, pipeline.metric, **engine), projection, queries)
