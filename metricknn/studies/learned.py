"""The studies of learned metrics."""

from dataclasses import replace

from metricknn.evaluation.pictures import Sample, score_by_k
from metricknn.evaluation.result import Result
from metricknn.evaluation.summary import compare
from metricknn.evaluation.tables import by_k, gains, percent
from metricknn.exhibits.charts import Chart, Line
from metricknn.exhibits.table import Table
from metricknn.learning import METHODS
from metricknn.studies.claims import Chapter, beats, matches
from metricknn.studies.lab import Lab

_PCA = {"mmc": 64, "mmc-diagonal": 64, "itml": 128}
_FIRST_PAPER = ("lmnn", "contrastive", "nca", "semihard", "binomial", "mcml")
_MAPPED = ("lmnn", "nca", "itml", "mmc", "mmc-diagonal")
_TARGETS = (1, 2, 4, 8, 16)


def learners(lab: Lab) -> Chapter:
    """Every learner with its accuracy, features and time; maps; and MCML's distances."""
    found = {method: lab.learned(method, pca=_PCA.get(method)) for method in METHODS}
    plain = lab.before(found["nca"])
    rival = max((found[name] for name in _FIRST_PAPER if name != "semihard"), key=lambda other: other.answers.score())
    claims = [
        *(beats(f"{name} beats Euclidean", found[name], lab.before(found[name])) for name in (*_FIRST_PAPER, "itml")),
        beats("semihard beats the first paper's other five", found["semihard"], rival),
        beats("Full MMC loses to Euclidean", lab.before(found["mmc"]), found["mmc"]),
        beats("Diagonal MMC beats full MMC", found["mmc-diagonal"], found["mmc"]),
        matches("Diagonal MMC matches Euclidean", found["mmc-diagonal"], lab.before(found["mmc-diagonal"])),
    ]
    rows = [_learner_row(plain, plain), *(_learner_row(result, lab.before(result)) for result in found.values())]
    note = "The gain is over Euclidean distance under the same normalisation. Seconds include compiling."
    table = Table(f"Test accuracy at K={lab.k}, %", rows, note)
    return Chapter("Learners", {plain.name: plain} | found, claims, [table], lambda: _learner_charts(plain, found))


def lmnn(lab: Lab) -> Chapter:
    """LMNN's number of targets k, k = K among them, and its weight mu after PCA to 32, each against K."""
    by_targets = {k: lab.learned("lmnn", target_neighbors=k) for k in sorted({*_TARGETS, lab.k})}
    by_mu = {f"mu={tenths / 10}": lab.learned("lmnn", pca=32, mu=tenths / 10) for tenths in range(1, 10)}
    claims = [
        *(beats(f"k=4 beats k={k}", by_targets[4], by_targets[k]) for k in (1, 16)),
        beats(f"k=4 beats k=K={lab.k}", by_targets[4], by_targets[lab.k]),
        *(matches(f"{mu} matches mu=0.5", by_mu[mu], by_mu["mu=0.5"]) for mu in ("mu=0.1", "mu=0.9")),
    ]
    targets = {f"k={k}": result for k, result in by_targets.items()}
    matched = {k: 100 * result.accuracy[k - 1] for k, result in by_targets.items() if k <= len(result.accuracy)}
    curves = score_by_k(targets, "LMNN by its number of targets")
    curves = replace(curves, lines=[*curves.lines, Line("k = K", list(matched), list(matched.values()))])
    charts = [curves, score_by_k(by_mu, "LMNN by mu, after PCA to at most 32")]
    return Chapter("LMNN", targets | by_mu, claims, [by_k(targets, list(matched)), by_k(by_mu)], lambda: charts)


def semihard(lab: Lab) -> Chapter:
    """Full against lite, raw against L2-normalised rows, and margin 0."""
    found = {
        "euclidean": lab.fixed(),
        "full": lab.learned("semihard", norm="none"),
        "lite": lab.learned("semihard-lite", norm="none"),
        "full, unit rows": lab.learned("semihard", norm="l2"),
        "full, margin 0": lab.learned("semihard", norm="none", margin=0),
    }
    claims = [
        beats("Full beats lite", found["full"], found["lite"]),
        beats("Unit rows help semihard", found["full, unit rows"], found["full"]),
        beats("Margin 0 still beats Euclidean", found["full, margin 0"], found["euclidean"]),
    ]
    tables = [by_k(found), gains(found, found["euclidean"])]
    return Chapter("Semi-hard mining", found, claims, tables, lambda: [score_by_k(found, "Semi-hard mining")])


def _learner_row(result: Result, plain: Result) -> dict[str, str]:
    row = {
        "Pipeline": result.name,
        "Accuracy": percent(result.answers.score()),
        "Features": f"{result.projection.dim:,}",
    }
    if result is plain:
        return row
    gain = compare(plain, result)
    return row | {
        "Seconds": f"{result.seconds['learning']:.1f}",
        "Gain (95%)": gain.gain.points(),
        "Finding": gain.finding,
    }


def _learner_charts(plain: Result, found: dict[str, Result]) -> list[Chart]:
    families = {
        title: {plain.name: plain}
        | {name: result for name, result in found.items() if METHODS[name].trained == trained}
        for title, trained in (("Trained losses", True), ("Solved learners", False))
    }
    before = Sample(plain)
    return [
        *(score_by_k(results, title) for title, results in families.items()),
        before.histograms("Before MCML"),
        Sample(found["mcml"]).histograms("After MCML"),
        before.map(plain.name, plain),
        *(Sample(found[name]).map(name, plain) for name in _MAPPED),
    ]
