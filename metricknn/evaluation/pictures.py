"""Results as charts. Distances and maps come from a seeded sample of the rows that were scored."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from metricknn.data.rows import read
from metricknn.evaluation.scores import SCORES
from metricknn.exhibits.charts import Bars, Chart, Curves, Histograms, Line, Map
from metricknn.search import Engine, Index, Metric

if TYPE_CHECKING:
    from metricknn.evaluation.result import Result

_SAMPLE_ROWS = 1000
_NAMED_CLASSES = 10
_CONFUSIONS = 10
_HISTORY = {"loss": ("Training loss", "loss"), "validation": ("Training rows held out of learning", "soft accuracy")}


def curves(results: Mapping[str, "Result"], best: "Result") -> list[Chart]:
    """The score against K on the test rows and in validation, and the training curves of ``best``."""
    charts: list[Chart] = [score_by_k(results)]
    if best.validation:
        charts.append(validation_by_k(results))
    return charts + training(best)


def validation_by_k(results: Mapping[str, "Result"]) -> Curves:
    """The curves on which K was chosen."""
    lines = [_by_k(name, result.validation.curve, result.k) for name, result in results.items() if result.validation]
    score = SCORES[next(iter(results.values())).score]
    return Curves(f"Validation {score} on the training rows", "K", f"{score}, %", lines, log_x=True)


def score_by_k(results: Mapping[str, "Result"], title: str = "") -> Curves:
    """Each result's score against K, with a dot at its own K."""
    first = next(iter(results.values()))
    lines = [_by_k(name, result.curve, result.k) for name, result in results.items()]
    label = f"{first.rows_name} {SCORES[first.score]}"
    return Curves(title or f"{label[0].upper()}{label[1:]} against K", "K", f"{label}, %", lines, log_x=True)


def training(result: "Result") -> list[Chart]:
    """A chart for each curve in a learned metric's history."""
    history, method = result.projection.history, result.projection.method or ""
    return [
        Curves(title, "epoch", label, [Line(method, history["epoch"], history[name])])
        for name, (title, label) in _HISTORY.items()
        if name in history
    ]


def geometry(baseline: "Result", best: "Result") -> list[Chart]:
    """Distance distributions and t-SNE maps of the same rows, under the baseline and then under ``best``."""
    shown = [best] if best is baseline else [baseline, best]
    prefixes = ["Before: ", "After: "] if len(shown) == 2 and best.projection.method else ["", ""]
    samples = [Sample(result) for result in shown] if len(best.problem.truth) > 3 else []
    titles = [prefix + result.name for prefix, result in zip(prefixes, shown, strict=False)]
    pairs = list(zip(samples, titles, strict=False))
    return [sample.histograms(title) for sample, title in pairs] + [
        sample.map(title, baseline) for sample, title in pairs
    ]


def confusions(result: "Result") -> list[Chart]:
    """The commonest mistakes, if there are any."""
    names = result.problem.class_names
    found = result.outcome.confusions()[:_CONFUSIONS] if result.outcome else []
    pairs = [(names[true], f"taken for {names[given]}") for true, given, _ in found]
    return [Bars(f"Most confused classes: {result.name}", "rows", pairs, [rows for *_, rows in found])] if found else []


class Sample:
    """Up to a thousand scored rows, with the distance between each two of them under a result's pipeline."""

    def __init__(self, result: "Result") -> None:
        problem, projection = result.problem, result.projection
        numbers = _sample_by_class(problem.truth)
        self.codes, self.names = problem.truth[numbers], problem.class_names
        rows = read(projection.view(problem.scored_rows), numbers)
        metric = result.metric
        if metric.name == "mahalanobis":  # its covariance is the references', not the sample's
            fitted = metric.fit(projection.view(problem.references))
            assert fitted.factor is not None
            rows, metric = (rows - fitted.mean) @ fitted.factor.T, Metric.of("euclidean")
        found = Index(rows, metric, engine=Engine(exact_ranks=1)).nearest(rows, k=len(rows))
        self.distances = np.empty((len(rows), len(rows)))
        np.put_along_axis(self.distances, found.indices, found.distances, axis=1)

    @property
    def pairs(self) -> np.ndarray:
        """The distance of each pair of rows."""
        return self.distances[np.triu_indices(len(self.codes), 1)]

    @property
    def same_class(self) -> np.ndarray:
        """Whether each of `pairs` lies within one class."""
        return (self.codes[:, None] == self.codes)[np.triu_indices(len(self.codes), 1)]

    def histograms(self, title: str) -> Histograms:
        """The distances within classes and between them."""
        pairs, same = self.pairs, self.same_class
        return Histograms(title, "distance", {"same class": pairs[same], "other class": pairs[~same]})

    def map(self, title: str, baseline: "Result") -> Map:
        """A t-SNE map. Among many classes it colours those that the baseline confuses most."""
        from sklearn.manifold import TSNE

        distances = np.maximum(self.distances + self.distances.T, 0)
        distances /= distances.max() or 1.0
        perplexity = min(30.0, (len(distances) - 1) / 3)
        tsne = TSNE(metric="precomputed", init="random", perplexity=perplexity, max_iter=500, random_state=0)
        confused = [code for *pair, _ in baseline.outcome.confusions() for code in pair] if baseline.outcome else []
        present = dict.fromkeys(self.codes.tolist())
        chosen = [code for code in dict.fromkeys([*confused, *present]) if code in present][:_NAMED_CLASSES]
        named = {code: self.names[code] for code in sorted(chosen, key=self.names.__getitem__)}
        return Map(f"{title} (t-SNE)", tsne.fit_transform(distances), self.codes, named)


def _sample_by_class(codes: np.ndarray) -> np.ndarray:
    """Random row numbers; from a hundred classes if there are more, so that rows still meet their own class."""
    random = np.random.default_rng(0)
    order = random.permutation(len(codes))
    classes = list(dict.fromkeys(codes[order].tolist()))[: _SAMPLE_ROWS // 10]
    return np.sort(order[np.argsort(~np.isin(codes[order], classes), kind="stable")][:_SAMPLE_ROWS])


def _by_k(name: str, curve: np.ndarray, k: int | None) -> Line:
    return Line(name, np.arange(1, len(curve) + 1), 100 * curve, None if k is None else k - 1)
