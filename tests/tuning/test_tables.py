"""What `tune` does for a table: its baseline, its gaps and its columns' importance."""

import numpy as np
import pandas as pd
import pytest

import metricknn as mk

QUICK = {"metrics": ["euclidean"], "methods": (), "probe": False, "cv": 2}


def houses(count, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"noise": 1000 * random.normal(size=count), "size": random.normal(size=count)})
    table["town"] = random.choice(["north", "south"], count)
    table["age"] = random.normal(size=count)
    return table, 3 * table["size"] + 2 * (table["town"] == "north") + 0.3 * table["age"] + 0.1 * random.normal(
        size=count
    )


@pytest.fixture(scope="module")
def tuning():
    return mk.tune(*houses(400, 0), *houses(200, 1), task="regression", **QUICK)


def test_the_baseline_is_scaled_and_encoded(tuning):
    assert tuning.baseline.name == "euclidean, norm categorical-zscore"
    assert tuning.baseline.test_score > 0.85


def test_no_two_names_differ_only_by_a_sign(tuning):
    names = [row.candidate.name.replace("+", "-") for row in tuning.leaderboard]
    assert len(set(names)) == len(names)


def test_plain_rows_are_the_baseline_where_scaling_harms():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=400)
    table = (
        pd.DataFrame(0.01 * random.normal(size=(400, 40)))
        .add_prefix("x")
        .assign(x0=labels + 0.3 * random.normal(size=400))
    )
    assert mk.tune(table, labels, norms=["none"], **QUICK).baseline.name == "euclidean"


def test_columns_are_ranked_by_what_the_score_loses(tuning):
    assert list(tuning.importance) == ["size", "town", "age", "noise"]
    queries, truth = houses(200, 1)
    shuffled = queries.assign(size=queries["size"].to_numpy()[::-1])
    lost = (
        np.mean((tuning.model.predict(shuffled) - truth) ** 2 - (tuning.model.predict(queries) - truth) ** 2)
        / truth.var()
    )
    assert tuning.importance["size"] == pytest.approx(lost, rel=0.2)
    assert tuning.model.main_columns == ("size", "town", "age")
    (chart,) = (chart for chart in tuning.charts if chart.title == "The columns that matter")
    labels = [text.get_text() for text in mk.report.figure([chart]).axes[0].texts]
    assert labels == [f"{100 * loss:z.2f}" for loss in tuning.importance.values()]


def test_without_test_rows_no_column_of_noise_seems_to_matter():
    random = np.random.default_rng(0)
    learner = mk.Pipeline(mk.Learner("lda", holdout=0), k=1)
    tuning = mk.tune(random.normal(size=(200, 12)), np.arange(200) % 2, pipelines=[learner], probe=False, cv=2)
    assert max(tuning.importance.values()) < 0.12


def test_embeddings_have_no_importance():
    assert mk.tune(np.random.default_rng(0).normal(size=(40, 96)), np.arange(40) % 2, **QUICK).importance is None


@pytest.mark.parametrize("side", [0, 1])
def test_gaps_are_filled_unasked(side):
    sides = [houses(100, 0), houses(40, 1)]
    sides[side][0].loc[::7, "age"] = np.nan
    tuning = mk.tune(*sides[0], *sides[1], task="regression", norms=["zscore"], **QUICK)
    assert np.isfinite(tuning.model.predict(sides[side][0])).all()
