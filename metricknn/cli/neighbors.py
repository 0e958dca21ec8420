"""``metricknn neighbors``."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import metricknn as mk
from metricknn.cli import options
from metricknn.cli.applying import deliver_csv, progress_beside, read_model, read_rows, row_names, told
from metricknn.cli.options import flag
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.terminal import tell
from metricknn.progress import Progress

if TYPE_CHECKING:
    import numpy as np

    from metricknn.data.readers import FileRows

_DEFAULT_K = 10


@dataclass(frozen=True)
class Search:
    """An index with what its references are called, and the projected queries with their table, if there are any."""

    index: "mk.Index"
    ids: "np.ndarray | None"
    labels: "np.ndarray | None"
    queries: Any = None
    table: "FileRows | None" = None

    def query_names(self, layout: dict[str, Any]) -> tuple[str, Iterable[Any]]:
        """As `row_names`. Without queries, those of the references."""
        if self.table is not None:
            return row_names(self.table, layout)
        if self.ids is not None:
            return "id", self.ids
        return "row", range(self.index.references.shape[0])


@click.command("neighbors", cls=CheckedCommand)
@click.argument("path", metavar="DATA")
@click.argument("queries_path", metavar="[QUERIES]", required=False)
@flag("--k", type=int, help=f"List this many neighbours of each row.  [default: {_DEFAULT_K}, or all on a small set]")
@flag("--radius", type=float, help="List every neighbour up to this distance instead.")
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
    output: str,
    space: dict[str, Any],
    layout: dict[str, Any],
    engine: dict[str, Any],
    **for_tables: Any,
) -> None:
    """List each row's nearest rows of DATA. No labels are needed, and DATA may be a saved model.

    The rows are those of QUERIES; or else the test rows, if DATA is split; or else DATA's own, each without itself.
    Writes CSV with a line for each pair: the row, the rank from 1, the neighbour, the distance and any label.
    In a table, --id-column and --label-column name those columns. Rows without identifiers go by their numbers from 0.
    """
    from metricknn.model.file import is_model
    from metricknn.report.text import counted

    if k is not None and radius is not None:
        raise click.UsageError("give --k or --radius, not both")
    if is_model(path):
        _refuse_flags([*space, *for_tables], path)
        search = _search_of_model(path, queries_path, layout, engine)
    else:
        search = _search_of_data(path, queries_path, space, layout | for_tables, engine)
    references = search.index.references.shape[0]
    heading, names = search.query_names(layout)
    header = [heading, "rank", "neighbor", "distance"]
    if search.labels is not None:
        header.append("label")
    if k is None:
        k = max(min(_DEFAULT_K, references - (search.queries is None)), 1)
    pairs = 0

    def lines(progress: Progress) -> Iterator[list[Any]]:
        nonlocal pairs
        for name, found in zip(names, _lists(search, k, radius, progress), strict=True):
            pairs += len(found.indices)
            columns = [found.indices if search.ids is None else search.ids[found.indices], found.distances]
            if search.labels is not None:
                columns.append(search.labels[found.indices])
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
        for _, slab in search.index.stream(search.queries, k=k, progress=progress):
            yield from map(mk.Neighbors, *slab)
        return
    graph = search.index.within(search.queries, radius=radius, progress=progress)
    for start, stop in pairwise(graph.indptr):
        yield mk.Neighbors(graph.data[start:stop], graph.indices[start:stop])


def _refuse_flags(names: list[str], path: str) -> None:
    context = click.get_current_context()
    if given := [name for name in names if context.get_parameter_source(name) is not ParameterSource.DEFAULT]:
        raise ValueError(f"{path} is a model, which has its own distance and transforms; leave out --{given[0]}")


def _search_of_model(path: str, queries_path: str | None, layout: dict[str, Any], engine: dict[str, Any]) -> Search:
    model = read_model(path, engine["memory"])
    index = model.segments.whole(mk.Engine(**engine))
    labels = model.labels.classes[model.labels.codes]
    labels = labels if labels.ndim == 1 else None
    if queries_path is None:
        return Search(index, model.ids, labels)
    table = read_rows(model, queries_path, layout, engine["memory"])
    return Search(index, model.ids, labels, model.projection.view(table.features), table)


def _search_of_data(
    path: str, queries_path: str | None, space: dict[str, Any], layout: dict[str, Any], engine: dict[str, Any]
) -> Search:
    from metricknn.data.readers import ReadOptions, read_table
    from metricknn.transforms.projection import fit_transforms

    pipeline = mk.Pipeline.of(**options.with_matrix(space))
    reading = ReadOptions(**layout, memory=engine["memory"])
    data = told(path, read_table(path, reading))
    table = data.test
    if queries_path is not None:
        if data.feature_names:  # the queries' features are then found by name, and they need have no labels
            reading = replace(reading, label_column=None)
        table = told(queries_path, read_table(queries_path, data.options_for_queries(reading)))
    elif table is not None:
        tell(f"{path} is split, so its {table.count:,} test rows are the queries.")
    projection = fit_transforms(pipeline.transforms, mk.TrainingRows(data.features))
    index = mk.Index(projection.view(data.features), pipeline.metric, **engine)
    labels = data.labels if data.labels is not None and data.labels.shape == (data.count,) else None
    return Search(index, data.ids, labels, table and projection.view(table.features), table)
