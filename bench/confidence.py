"""The figures of docs/confidence.md and docs/models.md.

    python bench/confidence.py DATA.npz [PART ...] [--model MODEL.npz]

DATA.npz holds X_train, y_train, X_test and y_test. The parts are probabilities, strangers, few, balanced, updates,
latency and export; by default, all. They use the default learner; probabilities, latency and export can take a model.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import metricknn as mk

BINS = 15
DRAWS = 5


class Data:
    def __init__(self, path: str, model_path: str | None) -> None:
        with np.load(path) as file:
            self.rows = file["X_train"]
            self.labels = file["y_train"]
            self.queries = file["X_test"]
            self.truth = file["y_test"]
        self.model_path = model_path

    @cached_property
    def model(self) -> mk.Model:
        return mk.load(self.model_path) if self.model_path else learned(self.rows, self.labels)

    @cached_property
    def partial_models(self) -> list[mk.Model]:
        """For each draw, a model that has met all but a fifth of the classes."""
        classes = np.unique(self.labels)
        models = []
        for seed in range(DRAWS):
            left_out = np.random.default_rng(seed).choice(classes, len(classes) // 5, replace=False)
            kept = ~np.isin(self.labels, left_out)
            models.append(learned(self.rows[kept], self.labels[kept]))
        return models


def learned(rows: np.ndarray, labels: np.ndarray) -> mk.Model:
    with warnings.catch_warnings(action="ignore"):  # only the K that held-out rows choose is used, and no score
        return mk.evaluate(rows, labels, projection=mk.learn(rows, labels), cv="loo").model.calibrate()


def table(*headings: str) -> None:
    print()
    line(*headings)
    line(*["---"] * len(headings))


def line(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def quality(probabilities: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> list[float]:
    """Accuracy, log loss with probabilities raised to 1e-15, calibration error, and the share of rows at exactly 1."""
    is_true = truth[:, None] == classes
    confidence = probabilities.max(axis=1)
    hits = classes[probabilities.argmax(axis=1)] == truth
    bins = np.minimum((BINS * confidence).astype(int), BINS - 1)
    error = np.abs(np.bincount(bins, confidence - hits)).sum() / len(truth)
    loss = -np.log((probabilities * is_true).sum(axis=1).clip(1e-15)).mean()
    return [hits.mean(), loss, error, np.mean(confidence >= 1)]


def quality_line(name: str, figures: list[float]) -> None:
    accuracy, loss, error, sure = figures
    line(name, f"{accuracy:.1%}", f"{loss:.3f}", f"{error:.3f}", f"{sure:.0%}")


def probe(data: Data, strength: float) -> list[float]:
    def unit(rows: np.ndarray) -> np.ndarray:
        return rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)

    mean = unit(data.rows).mean(axis=0)
    fitted = LogisticRegression(C=strength, max_iter=1000).fit(unit(data.rows) - mean, data.labels)
    return quality(fitted.predict_proba(unit(data.queries) - mean), fitted.classes_, data.truth)


def probabilities(data: Data) -> None:
    model = data.model
    plain = mk.evaluate(data.rows, data.labels, metric="cosine", cv="loo").model.calibrate()
    print(f"\n{model}, {model.calibration}")
    table("Probabilities", "Accuracy", "Log loss", "Calibration error", "Rows at exactly 1")
    quality_line("predict_proba", quality(model.predict_proba(data.queries), model.classes, data.truth))
    for name, each in (("assess", model), ("assess, plain cosine", plain)):
        quality_line(name, quality(each.assess(data.queries).probabilities, model.classes, data.truth))
    quality_line("linear probe, the better of C=10 and 100", min(probe(data, 10), probe(data, 100), key=lambda q: q[1]))

    fresh, rest = np.array_split(np.random.default_rng(0).permutation(len(data.truth)), 2)
    refreshed = model.calibrate(data.queries[fresh], data.truth[fresh])
    table("Calibrated on", "Coverage asked", "Covered", "Mean size", "Empty")
    for each, scored in ((model, slice(None)), (refreshed, rest)):
        for coverage in (0.9, 0.95, 0.98):
            sets = each.assess(data.queries[scored], coverage=coverage).sets
            covered = (sets & (data.truth[scored, None] == model.classes)).any(axis=1).mean()
            sizes = sets.sum(axis=1)
            figures = (f"{covered:.1%}", f"{sizes.mean():.2f}", f"{np.mean(sizes == 0):.1%}")
            line(each.calibration.source, f"{coverage:.0%}", *figures)


def spread_line(name: str, draws: list[list[float]], form: str) -> None:
    """Each figure's mean over the draws, and its range."""
    columns = np.transpose(draws)
    line(name, *(f"{column.mean():{form}} ({column.min():{form}} to {column.max():{form}})" for column in columns))


def strangers(data: Data) -> None:
    areas = []
    rejections = []
    for model in data.partial_models:
        known = np.isin(data.truth, model.classes)
        familiarity = model.assess(data.queries).familiarity
        nearness = -model.nearest(data.queries, k=1).distances[:, 0]
        shares = model.predict_proba(data.queries).max(axis=1)
        areas.append([roc_auc_score(known, values) for values in (familiarity, nearness, shares)])
        rejections.append([np.mean(familiarity[known] < 0.05), np.mean(familiarity[~known] < 0.05)])
    table("A fifth of the classes left out", "Familiarity", "The nearest distance", "The vote's share")
    spread_line("AUROC", areas, ".3f")
    table("", "Rows of known classes", "Strangers")
    spread_line("Familiarity under 0.05", rejections, ".1%")


def few(data: Data) -> None:
    figures: dict[str, list[list[float]]] = {"predict_proba": [], "assess": []}
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        chosen = np.concatenate([rng.permutation(np.flatnonzero(data.labels == c))[:5] for c in np.unique(data.labels)])
        model = mk.evaluate(data.rows[chosen], data.labels[chosen], metric="cosine", cv="loo").model.calibrate()
        figures["predict_proba"].append(quality(model.predict_proba(data.queries), model.classes, data.truth))
        figures["assess"].append(quality(model.assess(data.queries).probabilities, model.classes, data.truth))
    table("5 rows a class, cosine", "Accuracy", "Log loss", "Calibration error", "Rows at exactly 1")
    for name, draws in figures.items():
        quality_line(name, np.mean(draws, axis=0).tolist())


def balanced(data: Data) -> None:
    """Every other class keeps a tenth of its training rows."""
    rare = np.isin(data.labels, np.unique(data.labels)[::2])
    kept = ~rare | (np.random.default_rng(0).random(len(rare)) < 0.1)
    rows = (data.rows[kept], data.labels[kept], data.queries, data.truth)
    table("Class weight", "K", "Balanced accuracy")
    for weight in (None, "balanced"):
        result = mk.evaluate(*rows, norm="zscore", cv="loo", score="balanced-accuracy", class_weight=weight)
        line(weight, result.k, f"{result.test_score:.1%}")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def updates(data: Data) -> None:
    draws = []
    for before in data.partial_models:
        added = ~np.isin(data.labels, before.classes)
        new = ~np.isin(data.truth, before.classes)
        after = before.add(data.rows[added], data.labels[added])
        was_right = before.predict(data.queries) == data.truth
        right = after.predict(data.queries) == data.truth
        is_true = data.truth[:, None] == after.classes
        with warnings.catch_warnings(action="ignore"):  # the kept calibration is out of date, on purpose
            covered = [(each.assess(data.queries).sets & is_true).any(axis=1) for each in (after, after.calibrate())]
        draws.append([part.mean() for part in (right[new], was_right[~new], right[~new], *covered)])
    table("", "Accuracy on them", "On the others, before", "After", "Sets at 95% cover", "Once calibrated again")
    spread_line("A fifth of the classes added", draws, ".1%")


def latency(data: Data) -> None:
    """The references are ten noisy copies of the training rows."""
    rng = np.random.default_rng(0)
    rows = np.tile(data.rows.astype(np.float32), (10, 1))
    rows += rng.normal(scale=0.1 * rows.std(), size=rows.shape).astype(np.float32)
    large = mk.Pipeline(data.model.projection, k=10).fit(rows, np.tile(data.labels, 10))
    row = data.queries[0]
    data.model.predict(data.queries)  # loads the kernels
    table(f"{len(rows):,} references", "Seconds")
    line("first query", f"{seconds(lambda: large.predict(row)):.3f}")
    for name, work in {
        "a later query": lambda: large.predict(row),
        "add 10 rows, and a query": lambda: large.add(data.queries[:10], data.truth[:10]).predict(row),
        "remove 10 rows, and a query": lambda: large.remove(range(10)).predict(row),
    }.items():
        line(name, f"{min(seconds(work) for _ in range(5)):.3f}")


def export(data: Data) -> None:
    import onnxruntime

    model = data.model
    queries = data.queries.astype(np.float32)
    exact = model.transform(queries)
    table("ONNX", "Largest error, over the largest value")
    with tempfile.TemporaryDirectory() as folder:
        for dtype in ("float32", "float64"):
            path = Path(folder, "model.onnx")
            model.export(path, dtype=dtype)
            (mapped,) = onnxruntime.InferenceSession(path).run(None, {"rows": queries.astype(dtype)})
            line(dtype, f"{np.abs(mapped - exact).max() / np.abs(exact).max():.0e}")
    found = model.nearest(queries, k=10)
    indices = model.to_faiss().search(queries, 10)[1]
    table("Faiss", "Queries", "Another nearest", "Another 10 nearest", "Another order")
    other_set = (np.sort(indices) != np.sort(found.indices)).any(axis=1)
    differs = indices != found.indices
    line("float32", len(queries), differs[:, 0].sum(), other_set.sum(), differs.any(axis=1).sum())


def main() -> None:
    parts = {part.__name__: part for part in (probabilities, strangers, few, balanced, updates, latency, export)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model")
    arguments = parser.parse_args()
    data = Data(arguments.data, arguments.model)
    for name in arguments.parts:
        parts[name](data)


if __name__ == "__main__":
    main()
