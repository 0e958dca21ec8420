"""What is shown of a `Retrieval`."""

from typing import Any

from metricknn.evaluation.retrieval import Retrieval
from metricknn.report import Section, Table, comparisons
from metricknn.report.charts import Line, LineChart
from metricknn.report.comparisons import PERCENT
from metricknn.report.text import counted

_DEEPEST_SHOWN = 100


def verdict(found: Retrieval) -> str:
    sentences = [f"{found.name}: {found.goal.title} is {PERCENT.in_words(found.scores[found.goal.key])}."]
    if found.before and found.reranker:
        sentences += [comparisons.sentence(found.against(found.before), "It", "the plain ranking")]
        sentences += filter(None, [found.reranker.caveat])
    return " ".join(sentences)


def sections(found: Retrieval) -> list[Section]:
    rows = []
    for key, score in found.reported.items():
        row = {"Score": score.title, "Value (95% interval)": PERCENT.interval(found.scores[key])}
        if found.before:
            gain = PERCENT.interval(found.against(found.before, key).gain, "+")
            row |= {"Not re-ranked": PERCENT.figure(found.before.scores[key].value), "Gain (95% interval)": gain}
        rows.append(row)
    note = (
        f"Of {len(found.scored):,} queries among {counted(len(found.cmc), 'reference')}. "
        "hit@K is the share of queries with a relevant reference among the first K, which is also called CMC and "
        "Recall@K. recall@K is the share of the relevant references that is there."
    )
    curves = {one.name: 100 * one.cmc[:_DEEPEST_SHOWN] for one in (found, found.before) if one}
    lines = [Line(name, range(1, len(curve) + 1), curve) for name, curve in curves.items()]
    chart = LineChart("CMC curve", "K", "queries with a hit among the first K, %", lines, log_x=True)
    return [Section("Retrieval", [Table("Retrieval, %", rows, note)], lambda: [chart])]


def record(found: Retrieval) -> dict[str, Any]:
    before = found.before
    return {
        "results": [
            {"name": one.name, "queries": len(one.scored), "scores": one.scores, "cmc": one.cmc[:_DEEPEST_SHOWN]}
            for one in (found, before)
            if one
        ],
        "comparisons": [comparisons.entry(found.against(before), found.name, before.name)] if before else [],
    }
