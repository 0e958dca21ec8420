"""The studies of fixed distances."""

from typing import Any

import numpy as np

from metricknn.data.rows import blocks
from metricknn.data.units import Units
from metricknn.evaluation import Result, evaluate
from metricknn.evaluation.sample import DistanceSample
from metricknn.scoring.intervals import mean_interval
from metricknn.studies.claims import Chapter, Claim, beats, judged, positive
from metricknn.studies.runner import NotApplicable, StudyRunner

_LP: dict[int, dict[str, Any]] = {1: {"metric": "manhattan"}, 2: {}, 3: {"metric": "minkowski", "p": 3}}
_SMOOTHINGS = (0.001, 0.01, 0.1, 1.0, 10.0)
SYNTHETIC_ROWS = 10_000
SYNTHETIC_WIDTHS = [2**power for power in range(1, 11)]


def distances(run: StudyRunner) -> Chapter:
    """Manhattan, Euclidean, Chebyshev and cosine by K, raw and z-scored; K by 5 folds."""
    cv = min(5, Units(len(run.data), run.data.group_codes).number)
    raw = {metric: run.fixed(metric, cv=cv) for metric in ("manhattan", "euclidean", "chebyshev", "cosine")}
    scaled = {f"{metric}, z-scored": run.fixed(metric, "zscore", cv=cv) for metric in raw}
    claims = [
        beats("Cosine beats Euclidean", raw["cosine"], raw["euclidean"]),
        beats("Euclidean beats Manhattan", raw["euclidean"], raw["manhattan"]),
        beats("Manhattan beats Chebyshev", raw["manhattan"], raw["chebyshev"]),
        *(beats(f"Z-scoring hurts {metric}", raw[metric], scaled[f"{metric}, z-scored"]) for metric in raw),
        _best_k(list(raw.values())),
    ]
    return Chapter("distances", "Distances", raw | scaled, claims, {"Raw": raw, "Z-scored": scaled})


def normalization(run: StudyRunner) -> Chapter:
    """Each Lp distance under each Lp normalisation, cosine against unit rows, and the skew of the distances."""
    grid = {p: {norm: run.fixed(norm=norm, **_LP[p]) for norm in ("none", "l1", "l2", "l3")} for p in _LP}
    unit = grid[2]["l2"]
    cosine = run.fixed("cosine")
    differing = np.count_nonzero(unit.answers.predictions != cosine.answers.predictions)
    skew, samples = _skew(unit, run.options["seed"])
    claims = [
        beats("L2 normalisation helps Euclidean", unit, grid[2]["none"]),
        *(claim for p in _LP for claim in _lp_claims(grid, p)),
        judged("Cosine equals Euclidean on unit rows", f"{differing} predictions differ", not differing),
        skew,
    ]
    results = {result.name: result for by_norm in grid.values() for result in by_norm.values()}
    return Chapter("normalization", "Normalisation", results | {"cosine": cosine}, claims, grid, distances=samples)


def dimension(run: StudyRunner) -> Chapter:
    """On four synthetic clusters, with ever more features of noise, when L2 normalisation helps."""
    grid = {width: _on_synthetic_rows(run, width) for width in SYNTHETIC_WIDTHS}
    narrow = min(grid)
    wide = max(grid)
    claims = [
        beats(f"L2 normalisation hurts at {narrow} features", grid[narrow]["none"], grid[narrow]["l2"]),
        beats(f"L2 normalisation helps at {wide:,} features", grid[wide]["l2"], grid[wide]["none"]),
    ]
    results = {f"{width} features, {result.name}": result for width in grid for result in grid[width].values()}
    note = f"This study ignores your rows: it draws {SYNTHETIC_ROWS:,} for each width, and tests on 30% of them."
    return Chapter("dimension", "Dimension", results, claims, grid, notes=[note])


def divergences(run: StudyRunner) -> Chapter:
    """KL and Itakura-Saito by smoothing constant, against Euclidean distance."""
    if any(block.min() < 0 for data in (run.data, run.test) for _, block in blocks(data.rows)):
        raise NotApplicable("kl and itakura-saito take no negative features, and these rows have some")
    plain = run.fixed()
    grid = {
        name: {value: run.fixed(name, smoothing=value) for value in _SMOOTHINGS} for name in ("kl", "itakura-saito")
    }
    results = {f"{name}, smoothing {value:g}": grid[name][value] for name in grid for value in _SMOOTHINGS}
    claims = [beats(f"Euclidean beats {name}", plain, grid[name][0.1]) for name in grid]
    grid["euclidean"] = dict.fromkeys(_SMOOTHINGS, plain)
    note = "The claims are tested at the default smoothing, 0.1."
    return Chapter("divergences", "Divergences", {"euclidean": plain} | results, claims, grid, notes=[note])


def _best_k(results: list[Result]) -> Claim:
    """It holds if most results' K is in the range and clearly beats some other, and fails if it beats the range."""
    lows = [(result, result.scores["accuracy"].low) for result in results if len(result.curve) > 15]
    holds = sum(5 <= (result.k or 0) <= 15 and low > result.curve.min() for result, low in lows)
    fails = sum(low > result.curve[4:15].max() for result, low in lows)
    evidence = f"K = {', '.join(str(result.k) for result in results)}"
    return judged("The best K is 5 to 15", evidence, 2 * holds > len(results), 2 * fails > len(results))


def _lp_claims(grid: dict[int, dict[str, Result]], p: int) -> list[Claim]:
    """Both readings of "Lp normalisation helps the Lp distance most", each against its strongest rival."""
    norm = f"l{p}"
    rival = max((grid[p][name] for name in grid[p] if name != norm), key=lambda other: other.answers.hits.mean())
    helped = {q: grid[q][norm].answers.hits.astype(int) - grid[q]["none"].answers.hits for q in grid}
    own = helped.pop(p)
    lead = own - max(helped.values(), key=np.sum)
    return [
        beats(f"L{p} is the best normalisation for L{p} distance", grid[p][norm], rival),
        positive(f"L{p} normalisation helps L{p} distance most", mean_interval(lead, rival.answers.units)),
    ]


def _skew(unit: Result, seed: int) -> tuple[Claim, dict[str, np.ndarray]]:
    """The skew of distances between unit rows against that for random directions, over ten disjoint sets of rows."""
    from scipy.spatial.distance import pdist, squareform
    from scipy.stats import skew

    sample = DistanceSample(unit)
    random = np.random.default_rng(seed).normal(size=(len(sample.codes), unit.projection.dim))
    chance = pdist(random / np.linalg.norm(random, axis=1, keepdims=True))
    sets = np.clip(len(random) // 4, 2, 10)

    def skews(square: np.ndarray) -> np.ndarray:
        pairs = [squareform(square[start::sets, start::sets], checks=False) for start in range(sets)]
        return np.nan_to_num(list(map(skew, pairs)))

    ours = skews(sample.distances)
    theirs = skews(squareform(chance))
    gap = mean_interval(theirs - ours)
    evidence = f"skew {ours.mean():+.2f} against {theirs.mean():+.2f}; gap {gap.low:+.2f} to {gap.high:+.2f}"
    claim = positive("Distances skew left of random rows'", gap, evidence)
    return claim, {"these rows": sample.pairs, "random rows": chance}


def _on_synthetic_rows(run: StudyRunner, width: int) -> dict[str, Result]:
    """Raw and unit rows of four Gaussian clusters that differ in two features."""
    from sklearn.datasets import make_classification

    seed = run.options["seed"]
    plane, labels = make_classification(
        SYNTHETIC_ROWS, 2, n_redundant=0, n_classes=4, n_clusters_per_class=1, flip_y=0, random_state=seed % 2**32
    )
    noise = np.random.default_rng(seed).normal(size=(SYNTHETIC_ROWS, width - 2))
    rows = np.c_[plane, noise].astype(np.float32)
    cut = SYNTHETIC_ROWS * 7 // 10
    split = (rows[:cut], labels[:cut], rows[cut:], labels[cut:])
    return {
        norm: evaluate(*split, k=5, k_max=run.k_max or 5, norm=norm, ties=run.ties, copies=False, **run.options)
        for norm in ("none", "l2")
    }
