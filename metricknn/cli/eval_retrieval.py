"""``metricknn eval-retrieval``."""

from typing import Any

import metricknn as mk
from metricknn.cli import flags, outputs, reading
from metricknn.cli.flags import argument, flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import tell


@subcommand(
    "eval-retrieval",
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
    *flags.MEASURING,
    *flags.ENGINE,
)
def command(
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
    from metricknn.data.data import Data
    from metricknn.data.labels import Labels

    relevant = settings["relevant"]
    if relevant:
        run.refuse(["labels", "query_labels"], "--relevant says what is relevant")
    like = None
    if model_path:
        settings["projection"], known = reading.read_mapping(run, model_path)
        # Its ids and groups may mean something else here, and only classes say what is relevant.
        unused = ["ids", "groups"] if isinstance(known.labels, Labels) else ["ids", "groups", "labels"]
        columns = {role: names for role, names in known.columns.items() if role not in unused}
        like = Data(known.rows, known.schema, columns=columns)
    dataset = reading.read(run, path, like, labels=labels, groups=groups, need_labels=not relevant, both_parts=True)
    references, queries = dataset.training, dataset.test
    if queries_path:
        labelling = {"labels": query_labels, "groups": query_groups, "need_labels": not relevant}
        texts = query_text_column or run.params["text_column"]
        queries = reading.read(run, queries_path, references, text_column=texts, **labelling).training
    else:
        run.refuse(["query_labels", "query_groups", "query_text_column"], "there is no file of QUERIES")
        if queries:
            tell(f"{path} is split, so its {len(queries):,} test rows are the queries.")
    if relevant:
        reading.tell_naming(relevant, references, queries or references)
    with run.searching() as engine:
        found = mk.evaluate_retrieval(references, queries, **settings, **engine)
    outputs.deliver(run, found, dataset)
