"""``metricknn neighbors``."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell
from metricknn.progress import Progress

_DEFAULT_K = 10


@subcommand(
    "neighbors",
    flags.DATA,
    flags.QUERIES,
    flag("--k", int, f"List this many neighbours of each row.  [default: {_DEFAULT_K}, or all on a small set]"),
    flag("--radius", float, "List every neighbour up to this distance instead."),
    flag("--mutual", bool, "Match one to one: list only rows that are each other's nearest."),
    flags.CSV,
    *flags.SPACE,
    *flags.TABLE,
    *flags.LAYOUT,
    *flags.ENGINE,
)
def command(
    run: Run,
    path: str,
    queries_path: str | None,
    k: int | None,
    radius: float | None,
    mutual: bool,
    output: str,
    **space: Any,
) -> None:
    """List each row's nearest rows of DATA. No labels are needed, and DATA may be a saved model.

    The rows are those of QUERIES; or else the test rows, if DATA is split; or else DATA's own, each without itself.
    Writes CSV with a line for each pair: the row, the rank from 1, the neighbour, the distance, any label and text.
    In a table, --id-column and --label-column name those columns. Rows without identifiers go by their numbers from 0.
    """
    from metricknn.model.storage import is_model
    from metricknn.report.text import counted
    from metricknn.transforms import Fitter

    if k is not None and radius is not None:
        run.fail("give --k or --radius, not both")
    if mutual:
        run.refuse(["k"], "--mutual lists at most one neighbour")
    engine = mk.Engine(**run.values(*flags.ENGINE))
    if is_model(path):
        run.refuse(space, f"{path} is a model, which has its own distance and transforms")
        if queries_path is None:
            run.refuse(run.layout, "there is no file of QUERIES to read")
        model = reading.read_model(run, path)
        references, projection = model.data, model.projection
        queries = reading.read(run, queries_path, references).training if queries_path else None
        index = model.segments.whole(engine)
    else:
        pipeline = mk.Pipeline.of(**space)
        dataset = reading.read(run, path)
        references, queries = dataset.training, dataset.test
        if queries_path:
            # Where the queries' features are found by name, they need have no labels.
            label_column = None if references.schema.names else run.params["label_column"]
            queries = reading.read(run, queries_path, references, label_column=label_column).training
        elif queries:
            tell(f"{path} is split, so its {len(queries):,} test rows are the queries.")
        projection, rows = Fitter(references).fit(pipeline.transforms)
        index = mk.Index(rows, pipeline.metric, engine)
    if mutual and queries is None:
        raise ValueError("--mutual matches the rows of two files; give QUERIES too")
    if k is None:
        k = max(min(_DEFAULT_K, len(references) - (queries is None)), 1)
    known = {}
    if references.labels and references.task.values.ndim == 1:
        known["label"] = references.task.values
    if references.texts is not None:
        known["text"] = references.texts
    ids = references.row_names
    listed = queries or references
    pairs = 0

    def lines(progress: Progress) -> Iterator[list[Any]]:
        nonlocal pairs
        lists = _lists(index, queries and projection.view(queries.rows), k, radius, mutual, progress)
        for name, (distances, indices) in zip(listed.row_names, lists, strict=True):
            pairs += len(indices)
            columns = [ids[indices], distances, *(cells[indices] for cells in known.values())]
            for rank, cells in enumerate(zip(*(column.tolist() for column in columns), strict=True), 1):
                yield [name, rank, *cells]

    header = [outputs.name_heading(listed), "rank", "neighbor", "distance", *known]
    with run.searching(output) as settings:
        outputs.deliver_csv(output, header, lines(settings["progress"]))
    if output != "-":
        tell(f"Wrote {output}: {counted(pairs, 'pair')}")
    if not pairs:
        tell(f"No row has a neighbour within {radius:g}; raise --radius, or see the nearest distances with --k 1")


def _lists(
    index: "mk.Index", queries: Any, k: int, radius: float | None, mutual: bool, progress: Progress
) -> Iterator["mk.Neighbors"]:
    """Each query's neighbours in turn: its match if it has one, those within the radius, or else the k nearest."""
    if mutual:
        found = mk.match(index.references, queries, radius=radius, metric=index.fitted, engine=index.engine)
        for start, stop in pairwise(found.queries.searchsorted(range(queries.shape[0] + 1))):
            yield mk.Neighbors(found.distances[start:stop], found.references[start:stop])
    elif radius is not None:
        graph = index.within(queries, radius=radius, progress=progress)
        for start, stop in pairwise(graph.indptr):
            yield mk.Neighbors(graph.data[start:stop], graph.indices[start:stop])
    else:
        for _, slab in index.stream(queries, k=k, progress=progress):
            yield from map(mk.Neighbors, *slab)
