"""Results as charts."""

from dataclasses import replace

import numpy as np

from metricknn.evaluation import Result
from metricknn.evaluation.sample import DistanceSample
from metricknn.report.charts import COLORS, Chart, Histograms, Line, LineChart, PointMap, commonest
from metricknn.report.comparisons import Scale
from metricknn.report.result_tables import Named, first, score_name
from metricknn.report.text import heading
from metricknn.scoring.outcome import as_columns
from metricknn.transforms import Projection

_MOST_OUTPUTS = 4
_HISTORY = {"loss": ("Training loss", "loss"), "validation": ("Training rows held out of learning", "score")}


def curves(results: Named, best: Result) -> list[Chart]:
    """The score against K on the test rows and in validation, and the training curves of ``best``."""
    charts = []
    if len(first(results).curve):
        charts.append(score_by_k(results, heading(f"{score_name(first(results))} against K")))
    if best.validation:
        validated = {
            name: replace(result, curve=result.validation.curve, rows_name="validation")
            for name, result in results.items()
            if result.validation
        }
        charts.append(score_by_k(validated, f"Validation {best.goal.by_k.title} on the training rows"))
    return charts + training(best.projection)


def training(projection: Projection) -> list[Chart]:
    """A learner's loss and held-out score at each check."""
    history = projection.history
    return [
        LineChart(title, "epoch", label, [Line(projection.method or "", history["epoch"], history[name])])
        for name, (title, label) in _HISTORY.items()
        if name in history
    ]


def score_by_k(results: Named, title: str, *more: Line) -> Chart:
    """Each result's score against K, with a dot at its own K."""
    some = first(results)
    scale = Scale(some.goal.by_k.unit)
    lines = [
        Line(name, range(1, len(result.curve) + 1), scale.factor * result.curve, result.k)
        for name, result in results.items()
        if len(result.curve)
    ]
    y_label = scale.titled(score_name(some))
    return LineChart(title, "K, with a dot at the one in use", y_label, [*lines, *more], log_x=True)


def geometry(baseline: Result, best: Result) -> list[Chart]:
    """Distance distributions and t-SNE maps of the same rows, under the baseline and then under ``best``."""
    if len(best.scored) <= 3:
        return []
    shown = [(baseline.name, baseline), (best.name, best)]
    if best is baseline:
        shown.pop()
    elif best.projection.learned:
        shown = [(f"Before: {baseline.name}", baseline), (f"After: {best.name}", best)]
    samples = [(title, DistanceSample(result)) for title, result in shown]
    return [*(distances(*sample) for sample in samples), *(tsne_map(*sample, baseline) for sample in samples)]


def distances(title: str, sample: DistanceSample) -> Histograms:
    """The distances within classes and between them."""
    same = sample.same_class
    return Histograms(
        title, "distance between two rows", {"same class": sample.pairs[same], "other class": sample.pairs[~same]}
    )


def tsne_map(title: str, sample: DistanceSample, baseline: Result) -> PointMap:
    """Among many classes, it colours those that the baseline confuses most."""
    from sklearn.manifold import TSNE

    symmetric = np.maximum(sample.distances + sample.distances.T, 0)
    symmetric /= symmetric.max() or 1.0
    perplexity = min(30.0, (len(symmetric) - 1) / 3)
    tsne = TSNE(metric="precomputed", init="random", perplexity=perplexity, max_iter=500, random_state=0)
    present = sample.codes.tolist()
    mistakes = baseline.outcome.confusions() if baseline.outcome else []
    confused = [code for *pair, _ in mistakes for code in pair if code in present]
    chosen = list(dict.fromkeys(confused + present))[: len(COLORS)]
    names = baseline.scored.task.class_names
    named = {code: names[code] for code in sorted(chosen, key=names.__getitem__)}
    return PointMap(f"{title} (t-SNE)", tsne.fit_transform(symmetric), sample.codes, named)


def confusions(result: Result) -> list[Chart]:
    """The commonest mistakes, if there are any."""
    names = result.scored.task.class_names
    mistakes = {(names[true], f"taken for {names[given]}"): rows for true, given, rows in result.answers.confusions()}
    return commonest(f"Most confused classes: {result.name}", mistakes)


def predicted_numbers(result: Result) -> list[Chart]:
    """The truth against the prediction, in up to twenty bands of the prediction; for the first few outputs."""
    charts: list[Chart] = []
    truth = as_columns(result.answers.truth)
    predictions = as_columns(result.answers.predictions)
    for output in range(min(truth.shape[1], _MOST_OUTPUTS)):
        bands = np.array_split(predictions[:, output].argsort(), np.clip(len(truth) // 10, 1, 20))
        predicted = [predictions[band, output].mean() for band in bands]
        low, middle, high = np.transpose([np.quantile(truth[band, output], (0.1, 0.5, 0.9)) for band in bands])
        lines = [
            Line("median, and 80% of rows", predicted, middle, band=(low, high)),
            Line("perfect", predicted, predicted),
        ]
        which = f", output {output}" if truth.shape[1] > 1 else ""
        charts.append(LineChart(f"Truth against prediction{which}", "predicted", "true", lines))
    return charts


def label_mistakes(result: Result) -> list[Chart]:
    """The labels that are most often missed or wrongly given, where a row has several."""
    counts = result.answers.counts
    names = result.scored.task.class_names
    mistakes = {
        (name, kind): rows
        for kind, totals in {"missed": counts.support, "wrongly given": counts.predicted}.items()
        for name, rows in zip(names, totals - counts.right, strict=True)
    }
    return commonest(f"Commonest mistakes: {result.name}", mistakes)
