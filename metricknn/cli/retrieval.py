"""The commands that score distances without a vote, ``eval-retrieval`` and ``eval-pairs``, and their side files."""

from typing import TYPE_CHECKING, Any

import metricknn as mk
from metricknn.cli import flags
from metricknn.cli.flags import argument, flag
from metricknn.cli.run import Run, command
from metricknn.cli.terminal import tell

if TYPE_CHECKING:
    from metricknn.data.data import Data

_MEASURING = (
    flag("--model model_path", "FILE", "A saved model or projection, under which to measure."),
    *flags.SPACE,
    *flags.PAGE,
    *flags.TABLE,
    *flags.LAYOUT,
)


@command(
    argument("path", "REFERENCES"),
    flags.QUERIES,
    flags.RELEVANT,
    flag("--labels", "FILE", "The references' labels, where their file does not hold them."),
    flag("--query-labels", "FILE", "The queries' labels, likewise."),
    flag("--groups", "NAME|FILE", "A column, array or file of cameras, for Market-1501's rule."),
    flag("--query-groups", "NAME|FILE", "Those of the queries.  [default: the same column]"),
    flag("--query-text-column", "NAME", "The queries' texts.  [default: the columns of --text-column]"),
    flag("--at", int, "For hits, recall, nDCG. Repeatable.", metavar="K", multiple=True, default=[1, 5, 10, 100]),
    flag("--rerank", "NAME", "query-expansion, or k-reciprocal, which uses the other queries."),
    *_MEASURING,
    *flags.ENGINE,
)
def eval_retrieval(
    run: Run,
    path: str,
    queries_path: str | None,
    labels: str | None,
    query_labels: str | None,
    groups: str | None,
    query_groups: str | None,
    query_text_column: str | None,
    model_path: str | None,
    **settings: Any,
) -> None:
    """Score retrieval: full mAP, MRR, hits (CMC), recall, nDCG, R-precision and MAP@R.

    The references of a query's class are relevant, unless --relevant gives judgements. The queries are those of
    QUERIES; or else the test rows, if REFERENCES is split; or else its own rows, each among the others.
    """
    relevant = settings["relevant"]
    if relevant:
        run.refuse(["labels", "query_labels"], "--relevant says what is relevant")
    if model_path:
        settings["projection"], _ = run.read_mapping(model_path)
    dataset = run.read(path, labels=labels, groups=groups, need_labels=not relevant)
    references, queries = dataset.training, dataset.test
    if queries_path:
        reading = {"labels": query_labels, "groups": query_groups, "need_labels": not relevant}
        texts = query_text_column or run.params["text_column"]
        queries = run.read(queries_path, references, text_column=texts, **reading).training
    else:
        run.refuse(["query_labels", "query_groups", "query_text_column"], "there is no file of QUERIES")
        if queries:
            tell(f"{path} is split, so its {len(queries):,} test rows are the queries.")
    if relevant:
        tell_naming(relevant, references, queries or references)
    with run.searching() as engine:
        found = mk.evaluate_retrieval(references, queries, **settings, **engine)
    run.deliver(found, dataset)


@command(
    flags.DATA,
    flag("--far", float, "A false-accept rate. Repeatable.  [default: powers of ten]", multiple=True),
    flag("--pairs-file", "FILE", "Score these pairs: two rows a line, and perhaps 1 (alike) or 0."),
    flags.LABELS,
    flag("--groups", "NAME|FILE", "A column, array or file of groups. A pair within one is left out."),
    *_MEASURING,
    flags.THREADS,
    flags.MEMORY,
)
def eval_pairs(
    run: Run, path: str, pairs_file: str | None, groups: str | None, model_path: str | None, **settings: Any
) -> None:
    """Score verification: the ROC curve, the equal error rate, and TAR at FAR with its threshold.

    Every pair of rows is scored, and is alike if it has one label, unless --pairs-file states the pairs. Of a file
    that is split, it takes the test rows. Intervals count identities.
    """
    like = None
    if model_path:
        run.refuse(["categorical", "missing"], "a model has its own way to read a table")
        settings["projection"], like = run.read_mapping(model_path)
    need_labels = not pairs_file or bool(run.params["label_column"])
    by_name = bool(pairs_file)  # as `learn` reads it
    dataset = run.read(path, like, labels=run.params["labels"], groups=groups, need_labels=need_labels, by_name=by_name)
    data = dataset.test or dataset.training
    if dataset.test:
        tell(f"{path} is split, so its {len(data):,} test rows are scored.")
    if pairs_file:
        settings |= read_tuples(run, pairs_file, 2, data)
    with run.searching() as engine:
        found = mk.evaluate_pairs(data, **settings, **engine)
    run.deliver(found, dataset)


def read_tuples(run: Run, path: str, arity: int, data: "Data") -> dict[str, Any]:
    """A file of pairs or triplets of the rows of ``data``, as keywords of `learn` or `evaluate_pairs`."""
    from metricknn.data.readers.constraints import read_constraints

    found = read_constraints(path, arity, len(data), data.ids, run.params["encoding"])
    tell(f"Read {found.summary}")
    return {"pairs": found.members, "similar": found.similar} if arity == 2 else {"triplets": found.members}


def tell_naming(path: str, references: "Data", queries: "Data") -> None:
    """Say how a file of judgements is matched to the rows, since identifiers from 1 could pass for row numbers."""
    ways = ("row number from 0" if side.ids is None else "identifier" for side in (queries, references))
    tell("{} is taken to name queries by {}, and references by {}.".format(path, *ways))
