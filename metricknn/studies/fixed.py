"""The studies of fixed distances."""

from typing import Any

import numpy as np

from metricknn.data.rows import Rows, blocks
from metricknn.evaluation.evaluator import evaluate
from metricknn.evaluation.intervals import signed_mean
from metricknn.evaluation.pictures import Sample, score_by_k
from metricknn.evaluation.result import Result
from metricknn.evaluation.summary import compare
from metricknn.evaluation.tables import by_k, gains, headlines, percent
from metricknn.exhibits.charts import Curves, Histograms, Line
from metricknn.exhibits.table import Table
from metricknn.studies.claims import FAILS, HOLDS, Chapter, Claim, beats, positive
from metricknn.studies.lab import Lab, NotApplicable

_LP: dict[int, dict[str, Any]] = {1: {"metric": "manhattan"}, 2: {}, 3: {"metric": "minkowski", "p": 3}}
_SMOOTHINGS = (0.001, 0.01, 0.1, 1.0, 10.0)
SYNTHETIC_ROWS = 10_000
SYNTHETIC_WIDTHS = tuple(2**power for power in range(1, 11))


def distances(lab: Lab) -> Chapter:
    """Manhattan, Euclidean, Chebyshev and cosine by K, raw and z-scored; K by 5 folds."""
    cv = lab.problem.folds(5)
    raw = {metric: lab.fixed(metric, cv=cv) for metric in ("manhattan", "euclidean", "chebyshev", "cosine")}
    scaled = {f"{metric}, z-scored": lab.fixed(metric, "zscore", cv=cv) for metric in raw}
    ks = [result.k or 0 for result in raw.values()]
    claims = [
        beats("Cosine beats Euclidean", raw["cosine"], raw["euclidean"]),
        beats("Euclidean beats Manhattan", raw["euclidean"], raw["manhattan"]),
        beats("Manhattan beats Chebyshev", raw["manhattan"], raw["chebyshev"]),
        *(beats(f"Z-scoring hurts {metric}", raw[metric], scaled[f"{metric}, z-scored"]) for metric in raw),
        Claim("The best K is 5 to 15", f"K = {', '.join(map(str, ks))}", HOLDS if 5 <= np.median(ks) <= 15 else FAILS),
    ]
    charts = [score_by_k(raw, "Raw rows"), score_by_k(scaled, "Z-scored rows")]
    return Chapter("Distances", raw | scaled, claims, [by_k(raw | scaled), headlines(raw | scaled)], lambda: charts)


def normalization(lab: Lab) -> Chapter:
    """Each Lp distance under each Lp normalisation, cosine against unit rows, and the skew of the distances."""
    grid = {p: {norm: lab.fixed(norm=norm, **_LP[p]) for norm in ("none", "l1", "l2", "l3")} for p in _LP}
    unit, cosine = grid[2]["l2"], lab.fixed("cosine")
    differing = int((unit.answers.predictions != cosine.answers.predictions).sum())
    skew, histograms = _skew(unit, lab.seed)
    claims = [
        beats("L2 normalisation helps Euclidean", unit, grid[2]["none"]),
        *(claim for p in _LP for claim in _lp_claims(grid, p)),
        Claim("Cosine equals Euclidean on unit rows", f"{differing} predictions differ", FAILS if differing else HOLDS),
        skew,
    ]
    rows = [
        {"Norm": norm} | {f"L{p} distance": _with_gain(grid[p][norm], grid[p]["none"]) for p in _LP} for norm in grid[1]
    ]
    table = Table(f"Test accuracy at K={lab.k}, % (gain over no normalisation)", rows)
    results = {result.name: result for by_norm in grid.values() for result in by_norm.values()}
    charts = [score_by_k(grid[p], f"L{p} distance under each normalisation") for p in _LP]
    return Chapter("Normalisation", results | {"cosine": cosine}, claims, [table], lambda: [*charts, histograms])


def dimension(lab: Lab) -> Chapter:
    """On four synthetic clusters, with ever more features of noise, when L2 normalisation helps."""
    pairs = {width: _synthetic_pair(lab, width) for width in SYNTHETIC_WIDTHS}
    found = {width: compare(*pair) for width, pair in pairs.items()}
    rows = [
        {"Features": f"{width:,}", "Raw": percent(raw.answers.score()), "Unit rows": percent(unit.answers.score())}
        | found[width].cells()
        for width, (raw, unit) in pairs.items()
    ]
    narrow, wide = min(pairs), max(pairs)
    claims = [
        beats(f"L2 normalisation hurts at {narrow} features", *pairs[narrow]),
        beats(f"L2 normalisation helps at {wide:,} features", *pairs[wide][::-1]),
    ]
    bounds = 100 * np.array([comparison.gain for comparison in found.values()]).T
    line = Line("gain from unit rows, with its 95% interval", list(pairs), bounds[0], band=(bounds[1], bounds[2]))
    chart = Curves("L2 normalisation on four synthetic clusters", "features", "points of accuracy", [line], log_x=True)
    results = {f"{width} features, {result.name}": result for width, pair in pairs.items() for result in pair}
    note = f"This study ignores your rows: it draws {SYNTHETIC_ROWS:,} for each width, and tests on 30% of them."
    return Chapter("Dimension", results, claims, [Table("Test accuracy at K=5, %", rows)], lambda: [chart], [note])


def divergences(lab: Lab) -> Chapter:
    """KL and Itakura-Saito by smoothing constant, against Euclidean distance."""
    if _has_negatives(lab.problem.references) or _has_negatives(lab.problem.scored_rows):
        raise NotApplicable("kl and itakura-saito take no negative features, and these rows have some")
    plain = lab.fixed()
    grid = {name: [lab.fixed(name, smoothing=value) for value in _SMOOTHINGS] for name in ("kl", "itakura-saito")}
    results = {"euclidean": plain} | {
        f"{name}, smoothing {result.metric.smoothing:g}": result for name, row in grid.items() for result in row
    }
    claims = [beats(f"Euclidean beats {name}", plain, row[_SMOOTHINGS.index(0.1)]) for name, row in grid.items()]
    rows = grid | {"euclidean": [plain] * len(_SMOOTHINGS)}
    lines = [Line(name, _SMOOTHINGS, [100 * result.answers.score() for result in row]) for name, row in rows.items()]
    chart = Curves(f"Divergences at K={lab.k}", "smoothing, in mean feature values", "test accuracy, %", lines, True)
    note = "The claims are tested at the default smoothing, 0.1."
    return Chapter("Divergences", results, claims, [headlines(results), gains(results, plain)], lambda: [chart], [note])


def _lp_claims(grid: dict[int, dict[str, Result]], p: int) -> list[Claim]:
    """Both readings of "Lp normalisation helps the Lp distance most", each against its strongest rival."""
    norm = f"l{p}"
    rival = max((result for name, result in grid[p].items() if name != norm), key=lambda other: other.answers.score())
    helped = {q: grid[q][norm].answers.hits.astype(int) - grid[q]["none"].answers.hits for q in grid}
    lead = helped.pop(p) - max(helped.values(), key=np.sum)
    return [
        beats(f"L{p} is the best normalisation for L{p} distance", grid[p][norm], rival),
        positive(f"L{p} normalisation helps L{p} distance most", signed_mean(lead, rival.answers.groups)),
    ]


def _skew(unit: Result, seed: int) -> tuple[Claim, Histograms]:
    """The skew of distances between unit rows, less that for random directions, over ten disjoint sets of rows."""
    from scipy.spatial.distance import pdist, squareform
    from scipy.stats import skew

    sample = Sample(unit)
    random = np.random.default_rng(seed).normal(size=(len(sample.codes), unit.projection.dim))
    chance = pdist(random / np.linalg.norm(random, axis=1, keepdims=True))
    count = int(np.clip(len(sample.codes) // 4, 2, 10))
    ours, theirs = (
        np.nan_to_num([skew(squareform(square[at::count, at::count], checks=False)) for at in range(count)])
        for square in (sample.distances, squareform(chance))
    )
    gap = signed_mean(theirs - ours, np.arange(count))
    evidence = f"skew {ours.mean():+.2f} against {theirs.mean():+.2f}; gap {gap.low:+.2f} to {gap.high:+.2f}"
    chart = Histograms("Distances between unit rows", "distance", {"these rows": sample.pairs, "random rows": chance})
    return positive("Distances skew left of random rows'", gap, evidence), chart


def _synthetic_pair(lab: Lab, width: int) -> tuple[Result, Result]:
    """Raw and unit rows of four Gaussian clusters that differ in two features."""
    from sklearn.datasets import make_classification

    shape = {"n_informative": 2, "n_redundant": 0, "n_classes": 4, "n_clusters_per_class": 1, "flip_y": 0}
    plane, labels = make_classification(SYNTHETIC_ROWS, 2, random_state=lab.seed % 2**32, **shape)
    rows = np.c_[plane, np.random.default_rng(lab.seed).normal(size=(SYNTHETIC_ROWS, width - 2))].astype(np.float32)
    cut = SYNTHETIC_ROWS * 7 // 10
    split = (rows[:cut], labels[:cut], rows[cut:], labels[cut:])
    raw, unit = (
        evaluate(*split, k=5, k_max=5, norm=norm, ties=lab.ties, copies=False, **lab.options) for norm in ("none", "l2")
    )
    return raw, unit


def _with_gain(result: Result, plain: Result) -> str:
    gain = 100 * (result.answers.score() - plain.answers.score())
    return percent(result.answers.score()) + ("" if result is plain else f" ({gain:+.2f})")


def _has_negatives(rows: Rows) -> bool:
    return any((block < 0).any() for _, block in blocks(rows))
