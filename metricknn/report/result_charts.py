"""Results as charts."""

import numpy as np

from metricknn.evaluation import Result
from metricknn.evaluation.sample import DistanceSample
from metricknn.report.charts import COLORS, Bars, Chart, Histograms, Line, LineChart, PointMap
from metricknn.report.comparisons import Scale
from metricknn.report.result_tables import Named, first, score_name
from metricknn.report.text import heading
from metricknn.scoring.outcome import as_columns
from metricknn.transforms import Projection

_MOST_CONFUSIONS = 10
_MOST_OUTPUTS = 4
_HISTORY = {"loss": ("Training loss", "loss"), "validation": ("Training rows held out of learning", "score")}


def curves(results: Named, best: Result) -> list[Chart]:
    """The score against K on the test rows and in validation, and the training curves of ``best``."""
    charts: list[Chart] = [score_by_k(results)] if len(first(results).curve) else []
    if best.validation:
        lines = [_line(name, result.validation.curve, result) for name, result in results.items() if result.validation]
        charts.append(_against_k(f"Validation {best.goal.by_k.title} on the training rows", "validation", best, lines))
    return charts + training(best.projection)


def training(projection: Projection) -> list[Chart]:
    """A learner's loss and held-out score at each check."""
    charts: list[Chart] = []
    history = projection.history
    for name, (title, label) in _HISTORY.items():
        if name in history:
            line = Line(projection.method or "", history["epoch"], history[name])
            charts.append(LineChart(title, "epoch", label, [line]))
    return charts


def score_by_k(results: Named, title: str = "", *more: Line) -> LineChart:
    """Each result's score against K, with a dot at its own K."""
    lines = [_line(name, result.curve, result) for name, result in results.items() if len(result.curve)]
    some = first(results)
    return _against_k(title or f"{heading(score_name(some))} against K", some.rows_name, some, [*lines, *more])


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
    mistakes = result.answers.confusions()[:_MOST_CONFUSIONS]
    if not mistakes:
        return []
    names = result.scored.task.class_names
    pairs = [(names[true], f"taken for {names[given]}") for true, given, _ in mistakes]
    return [Bars(f"Most confused classes: {result.name}", "rows", pairs, [rows for *_, rows in mistakes])]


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
    mistakes = np.r_[counts.support - counts.right, counts.predicted - counts.right]
    names = [(name, kind) for kind in ("missed", "wrongly given") for name in result.scored.task.class_names]
    worst = [place for place in np.argsort(-mistakes, kind="stable")[:_MOST_CONFUSIONS] if mistakes[place]]
    title = f"Commonest mistakes: {result.name}"
    return [Bars(title, "rows", [names[place] for place in worst], mistakes[worst].tolist())] if worst else []


def _against_k(title: str, rows: str, result: Result, lines: list[Line]) -> LineChart:
    y_label = Scale.of(result.score).titled(f"{rows} {result.goal.by_k.title}")
    return LineChart(title, "K, with a dot at the one in use", y_label, lines, log_x=True)


def _line(name: str, curve: np.ndarray, result: Result) -> Line:
    shown = Scale.of(result.score).factor * curve
    return Line(name, np.arange(len(curve)) + 1, shown, result.k - 1 if result.k and result.k <= len(curve) else None)
