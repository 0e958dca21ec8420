"""One of each object and output that version 0.1.0 handed to users, made on tiny data through the public names."""

import json
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

LABELS = np.arange(60) % 3
ROWS = np.random.default_rng(0).random((60, 4)) + LABELS[:, None] / 3
DATA = (ROWS[:40], LABELS[:40], ROWS[40:], LABELS[40:])
RUNS = {
    "eval": "eval data.npz --metric euclidean --metric cosine --retrieval -o model.npz",
    "learn": "learn lda data.npz",
    "tune": "tune data.npz --metric euclidean --norm none --method none --cv 2",
    "study": "study distances data.npz",
}


def objects():
    """Each kind of object, by a name of its own."""
    projection = mk.learn(*DATA[:2], "lda", norm="zscore")
    baseline = mk.evaluate(*DATA, cv="loo")
    result = mk.evaluate(*DATA, projection=projection, cv="loo", retrieval=True)
    tuning = mk.tune(*DATA, metrics=["euclidean"], norms=["none"], methods=(), cv=2)
    study = mk.study("distances", *DATA)
    index = mk.Index(DATA[0])
    return {
        "result": result,
        "problem": result.problem,
        "validation": result.validation,
        "outcome": result.outcome,
        "counts": result.outcome.counts,
        "estimate": result.top5,
        "section": result.sections[0],
        "table": result.sections[0].tables[0],
        "curves": result.sections[0].charts[0],
        "summary": mk.Summary([baseline, result]),
        "comparison": mk.compare(baseline, result),
        "tuning": tuning,
        "leaderboard row": tuning.leaderboard[0],
        "candidate": tuning.leaderboard[0].candidate,
        "probe": tuning.probe,
        "study": study,
        "chapter": study.chapters["distances"],
        "claim": study.claims[0],
        "dataset": mk.load_dataset("data.npz"),
        "model": result.model,
        "labels": result.model.labels,
        "vote": result.model.vote,
        "predictions": next(iter(result.model.stream(DATA[2]))),
        "projection": projection,
        "normalization": projection.before,
        "metric": result.metric,
        "fitted metric": result.metric.fit(DATA[0]),
        "engine": mk.Engine(),
        "index": index,
        "neighbors": index.nearest(k=2),
        "tally": index.tally(result.model.labels, k_max=2),
        "classifier": mk.KNNClassifier().fit(*DATA[:2]),
        "learner": mk.MetricLearner("lda").fit(*DATA[:2]),
    }


def outputs():
    """Each command's JSON keys and CSV columns."""
    found = {}
    for name, line in RUNS.items():
        run(f"{line} --json out.json --csv out.csv")
        found[f"{name} json"] = sorted(set(key_paths(json.loads(Path("out.json").read_text()))))
        found[f"{name} csv"] = header(Path("out.csv").read_text())
    run("eval data.npz --k 1 -o model.npz")
    found["predict csv"] = header(run("predict model.npz data.npz"))
    found["predict csv in full"] = header(run("predict model.npz data.npz --all-shares --neighbors"))
    found["transform csv"] = header(run("transform model.npz data.npz"))
    return found


def write_data():
    np.savez("data.npz", **dict(zip(("X_train", "y_train", "X_test", "y_test"), DATA, strict=True)))


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def header(text):
    return text.splitlines()[0].split(",")


def key_paths(value, above=""):
    """As ``.results.scores.accuracy.low``. The names under ``search_seconds`` depend on the machine."""
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, above)
    elif isinstance(value, dict) and not above.endswith("search_seconds"):
        for key, item in value.items():
            yield f"{above}.{key}"
            yield from key_paths(item, f"{above}.{key}")
