"""The studies of learned metrics."""

from metricknn.learning import METHODS
from metricknn.studies.claims import Chapter, beats, matches
from metricknn.studies.runner import StudyRunner

_PCA = {"mmc": 64, "mmc-diagonal": 64, "itml": 128}
_FIRST_PAPER = ("lmnn", "contrastive", "nca", "semihard", "binomial", "mcml")
_TARGETS = (1, 2, 4, 8, 16)


def learners(run: StudyRunner) -> Chapter:
    """Every learner of classes against Euclidean distance under the same normalisation."""
    methods = [name for name, method in METHODS.items() if "classes" in method.takes]
    found = {method: run.learned(method, pca=_PCA.get(method)) for method in methods}
    baselines = {method: run.fixed(norm=found[method].fitted.norm) for method in methods}
    rival = max(
        (found[name] for name in _FIRST_PAPER if name != "semihard"), key=lambda other: other.answers.hits.mean()
    )
    claims = [
        *(beats(f"{name} beats Euclidean", found[name], baselines[name]) for name in (*_FIRST_PAPER, "itml")),
        beats("semihard beats the first paper's other five", found["semihard"], rival),
        beats("Full MMC loses to Euclidean", baselines["mmc"], found["mmc"]),
        beats("Diagonal MMC beats full MMC", found["mmc-diagonal"], found["mmc"]),
        matches("Diagonal MMC matches Euclidean", found["mmc-diagonal"], baselines["mmc-diagonal"]),
    ]
    plain = {baselines["nca"].name: baselines["nca"]}
    series = {"Trained losses": dict(plain), "Solved learners": dict(plain)}
    for method, result in found.items():
        series["Trained losses" if METHODS[method].trained else "Solved learners"][method] = result
    return Chapter("learners", "Learners", plain | found, claims, series, baselines)


def lmnn(run: StudyRunner) -> Chapter:
    """LMNN's number of targets k, k = K among them, and its weight mu after PCA to 32, each against K."""
    by_targets = {k: run.learned("lmnn", target_neighbors=k) for k in sorted({*_TARGETS, run.k})}
    by_mu = {f"mu={tenths / 10}": run.learned("lmnn", pca=32, mu=tenths / 10) for tenths in range(1, 10)}
    claims = [
        *(beats(f"k=4 beats k={k}", by_targets[4], by_targets[k]) for k in (1, 16)),
        beats(f"k=4 beats k=K={run.k}", by_targets[4], by_targets[run.k]),
        *(matches(f"{mu} matches mu=0.5", by_mu[mu], by_mu["mu=0.5"]) for mu in ("mu=0.1", "mu=0.9")),
    ]
    results = {f"k={k}": result for k, result in by_targets.items()}
    return Chapter("lmnn", "LMNN", results | by_mu, claims, {"k": by_targets, "mu": by_mu})


def semihard(run: StudyRunner) -> Chapter:
    """Full against lite, raw against L2-normalised rows, and margin 0."""
    found = {
        "euclidean": run.fixed(),
        "full": run.learned("semihard", norm="none"),
        "lite": run.learned("semihard-lite", norm="none"),
        "full, unit rows": run.learned("semihard", norm="l2"),
        "full, margin 0": run.learned("semihard", norm="none", margin=0),
    }
    claims = [
        beats("Full beats lite", found["full"], found["lite"]),
        beats("Unit rows help semihard", found["full, unit rows"], found["full"]),
        beats("Margin 0 still beats Euclidean", found["full, margin 0"], found["euclidean"]),
    ]
    return Chapter("semihard", "Semi-hard mining", found, claims)
