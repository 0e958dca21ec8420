"""What is shown of a `Retrieval`."""

from typing import Any

import numpy as np

from metricknn.evaluation.retrieval import Retrieval
from metricknn.report import Chart, Section, Table, comparisons
from metricknn.report.charts import Line, LineChart
from metricknn.report.comparisons import Scale
from metricknn.report.text import counted

_DEEPEST_SHOWN = 100


def verdict(found: Retrieval) -> str:
    value, low, high = map(Scale().figure, found.scores[found.goal.key])
    sentences = [f"{found.name}: {found.goal.title} is {value}% (95% interval {low} to {high})."]
    if found.before and found.reranker:
        sentences += [comparisons.sentence(found.against(found.before), "It", "the plain ranking")]
        sentences += filter(None, [found.reranker.caveat])
    return " ".join(sentences)


def sections(found: Retrieval) -> list[Section]:
    rows = []
    for key, score in found.reported.items():
        row = {"Score": score.title, "Value (95% interval)": Scale().interval(found.scores[key])}
        if found.before:
            gain = Scale().interval(found.against(found.before, key).gain, "+")
            row |= {"Not re-ranked": Scale().figure(found.before.scores[key].value), "Gain (95% interval)": gain}
        rows.append(row)
    note = (
        f"Of {len(found.scored):,} queries among {counted(len(found.cmc), 'reference')}. "
        "hit@K is the share of queries with a relevant reference among the first K, which is also called CMC and "
        "Recall@K. recall@K is the share of the relevant references that is there."
    )
    return [Section("Retrieval", (), [Table("Retrieval, %", rows, note)], lambda: _charts(found))]


def record(found: Retrieval) -> dict[str, Any]:
    results = [found, *filter(None, [found.before])]
    tests = [comparisons.entry(found.against(one), found.name, one.name) for one in results[1:]]
    return {"verdict": found.verdict, "results": list(map(_entry, results)), "comparisons": tests}


def _entry(found: Retrieval) -> dict[str, Any]:
    scores = {key: estimate._asdict() for key, estimate in found.scores.items()}
    cmc = found.cmc[:_DEEPEST_SHOWN].tolist()
    return {"name": found.name, "queries": len(found.scored), "scores": scores, "cmc": cmc}


def _charts(found: Retrieval) -> list[Chart]:
    curves = {one.name: one.cmc[:_DEEPEST_SHOWN] for one in (found, found.before) if one}
    lines = [Line(name, np.arange(1, len(curve) + 1), 100 * curve) for name, curve in curves.items()]
    return [LineChart("CMC curve", "K", "queries with a hit among the first K, %", lines, log_x=True)]
