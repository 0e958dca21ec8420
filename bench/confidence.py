"""The figures of docs/confidence.md and docs/models.md.

    python bench/confidence.py DATA.npz [PART ...] [--model MODEL.npz]

DATA.npz holds X_train, y_train, X_test and y_test. The parts are probabilities, strangers, few, balanced, updates
and export; by default, all. They use the default learner, or for probabilities and export the model given.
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
DRAWS = 3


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

    def some_classes(self, seed: int) -> np.ndarray:
        """A fifth of them."""
        classes = np.unique(self.labels)
        return np.random.default_rng(seed).choice(classes, len(classes) // 5, replace=False)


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


def strangers(data: Data) -> None:
    table(
        "A fifth of the classes left out", "AUROC", "AUROC of shares", "Known rows under 0.05", "Strangers under 0.05"
    )
    for seed in range(DRAWS):
        left_out = data.some_classes(seed)
        kept = ~np.isin(data.labels, left_out)
        known = ~np.isin(data.truth, left_out)
        plain = mk.evaluate(data.rows[kept], data.labels[kept], metric="cosine", cv="loo").model.calibrate()
        for name, model in (("learned", learned(data.rows[kept], data.labels[kept])), ("cosine", plain)):
            familiarity = model.assess(data.queries).familiarity
            shares = model.predict_proba(data.queries).max(axis=1)
            areas = [f"{roc_auc_score(known, values):.3f}" for values in (familiarity, shares)]
            rejected = familiarity < 0.05
            line(f"draw {seed}, {name}", *areas, f"{rejected[known].mean():.1%}", f"{rejected[~known].mean():.1%}")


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
    table("A fifth of the classes added", "Their accuracy", "The others', before", "After", "Covered at 95%", "Renewed")
    for seed in range(DRAWS):
        late = data.some_classes(seed)
        added = np.isin(data.labels, late)
        new = np.isin(data.truth, late)
        before = learned(data.rows[~added], data.labels[~added])
        after = before.add(data.rows[added], data.labels[added])
        was_right = before.predict(data.queries) == data.truth
        right = after.predict(data.queries) == data.truth
        is_true = data.truth[:, None] == after.classes
        covered = [(each.assess(data.queries).sets & is_true).any(axis=1) for each in (after, after.calibrate())]
        line(f"draw {seed}", *(f"{part.mean():.1%}" for part in (right[new], was_right[~new], right[~new], *covered)))

    rng = np.random.default_rng(0)
    rows = np.tile(data.rows.astype(np.float32), (10, 1))
    rows += rng.normal(scale=0.1 * rows.std(), size=rows.shape).astype(np.float32)
    large = mk.Pipeline(after.projection, k=10).fit(rows, np.tile(data.labels, 10))
    row = data.queries[0]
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
    parts = {part.__name__: part for part in (probabilities, strangers, few, balanced, updates, export)}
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
