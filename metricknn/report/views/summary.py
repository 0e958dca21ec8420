"""What is shown of a `Summary`."""

from collections import Counter
from typing import Any

from metricknn.evaluation import Summary, compare
from metricknn.report import Section, comparisons
from metricknn.report.views.result import entry, evidence


def verdict(summary: Summary) -> str:
    baseline = summary.results[0]
    best = summary.best
    learned = bool(best.projection.learned)
    if len(summary.results) == 1:
        return best.verdict
    if not learned and best.validation is None:
        return "Nothing was validated, so no pipeline is preferred; let `cv` choose, without `k`, to get one."
    text = best.verdict if learned else f"Best on the training rows is {best.verdict}"
    if best is not baseline and best.outcome and baseline.outcome:
        comparison = compare(baseline, best)
        text += " " + comparisons.sentence(comparison, "It", f"the baseline ({baseline.name})")
        if learned and comparison.finding != "better":
            text += " Learning did not help on the test rows."
    return text


def sections(summary: Summary) -> list[Section]:
    uses = Counter(result.name for result in summary.results)
    named = {
        result.name if uses[result.name] == 1 else f"{result.name} ({place})": result
        for place, result in enumerate(summary.results, 1)
    }
    return evidence(named, summary.results[0], summary.best)


def record(summary: Summary) -> dict[str, Any]:
    baseline, *others = summary.results
    tests = [
        comparisons.entry(compare(baseline, other), other.name, baseline.name)
        for other in others
        if baseline.outcome and other.outcome
    ]
    return {"results": list(map(entry, summary.results)), "comparisons": tests}
