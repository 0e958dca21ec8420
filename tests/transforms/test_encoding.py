"""Tables with text and gaps, against an encoding written out by hand."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk
from metricknn.cli import main
from metricknn.data.cell_values import category_code

TABLE = {"categorical": True, "missing": "median"}


def table(rows=120, seed=0):
    """The class follows the colour, mostly. The numbers are noise, and a tenth of the sizes are gaps."""
    random = np.random.default_rng(seed)
    colour = random.choice(["red", "dark green", "blé"], rows)
    frame = pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, np.nan, random.normal(3, 0.3, rows).round(3)),
            "colour": colour,
            "mass": random.normal(0, 0.3, rows).round(3),
            "shape": random.choice(np.array(["round", "flat", None]), rows),
        }
    )
    return frame, np.where((colour == "red") ^ (random.random(rows) < 0.05), "yes", "no")


TRAIN, LABELS = table()
TEST, TRUTH = table(60, seed=1)
TEST.loc[0, "colour"] = "never seen"


def by_hand(frame):
    columns = [frame["size"].fillna(TRAIN["size"].median()), frame["mass"]]
    for name in ("colour", "shape"):
        columns += [frame[name].fillna("gap") == value for value in TRAIN[name].fillna("gap").unique()]
    return np.column_stack(columns).astype(float)


DISTANCES = np.sqrt(np.square(by_hand(TEST)[:, None] - by_hand(TRAIN)).sum(axis=2))
EXPECTED = LABELS[DISTANCES.argmin(axis=1)]

pytestmark = pytest.mark.usefixtures("folder")


def run(command):
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0, result.output
    return result


def predicted(command):
    return [row["label"] for row in csv.DictReader(io.StringIO(run(command).stdout))]


def test_frames_through_a_saved_and_updated_model():
    result = mk.evaluate(TRAIN, LABELS, TEST, TRUTH, k=1, **TABLE)
    assert result.test_accuracy == np.mean(EXPECTED == TRUTH)
    result.model.save("model.npz")
    model = mk.load("model.npz")
    assert_allclose(model.nearest(TEST.iloc[:, ::-1]).distances[:, 0], DISTANCES.min(axis=1))
    assert_array_equal(model.predict(TEST.astype({"colour": "category"})), EXPECTED)
    assert_array_equal(model.predict(TEST.to_numpy()), EXPECTED)
    assert model.predict(TEST.iloc[3]).tolist() == [EXPECTED[3]]
    model.add(TEST, TRUTH).remove([0]).save("more.npz")
    assert_array_equal(mk.load("more.npz").predict(TEST), TRUTH)


def test_the_encoding_is_a_step_of_a_pipeline():
    model = mk.Pipeline([mk.TableEncoding(missing="median")], k=1).fit(TRAIN, LABELS)
    assert_array_equal(model.predict(TEST), EXPECTED)
    scaled = mk.Pipeline("categorical-zscore", k=1).fit(TRAIN, LABELS, missing="median").transform(TRAIN)
    assert_allclose(scaled[:, :2].std(axis=0), 1)
    assert set(scaled[:, 2:].flat) == {0, 1}


def test_codes_never_change_and_meet_across_types():
    assert category_code("red") == 163557255188154
    assert category_code(" ble\u0301") == category_code("blé") != category_code("Blé")
    assert category_code("3") == category_code("3.0")
    assert category_code("?") == category_code("") != category_code("none")


def test_gaps_in_an_array_take_the_training_median():
    rows = np.array([[1.0, np.nan], [2, 10], [np.nan, 30], [9, 80]], np.float32)
    model = mk.evaluate(rows, list("aabb"), k=1, missing="median").model
    assert model.transform([[np.nan, np.nan]]).tolist() == [[2, 30]]
    with pytest.raises(ValueError, match="infinity"):
        model.predict([[np.inf, 1]])


@pytest.mark.parametrize("gap", ["", "?", "NA"])
@pytest.mark.parametrize("header", [True, False])
def test_the_command_line_agrees_with_python(gap, header):
    TRAIN.assign(label=LABELS).to_csv("train.csv", index=False, header=header, na_rep=gap)
    TEST.to_csv("queries.csv", index=False, header=header, na_rep=gap)
    TEST[:1].to_csv("one.csv", index=False, header=header, na_rep=gap)
    run("eval train.csv --label-column=-1 --test-size 0 --k 1 --categorical --missing median -o model.npz")
    assert predicted("predict model.npz queries.csv") == EXPECTED.tolist()
    assert predicted("predict model.npz train.csv") == LABELS.tolist()
    assert predicted("predict model.npz one.csv") == EXPECTED[:1].tolist()
    assert_array_equal(mk.load("model.npz").predict(TEST), EXPECTED)


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.csv"])
def test_each_format_gives_the_same_model(name):
    frame = TRAIN.assign(image=[f"{row}.jpg" for row in range(120)], label=LABELS)
    frame.to_parquet("a.parquet")
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_csv("a.csv", sep=";", decimal=",")
    data = mk.load_dataset(name, test_size=0, **TABLE)
    assert "left out 'image' (not numbers)" in " ".join(data.notes)
    assert_array_equal(mk.Pipeline(k=1).fit(data.references, data.labels).predict(TEST), EXPECTED)
    with pytest.raises(ValueError, match="not encoded yet"):
        mk.nearest(data.references, k=1)


@pytest.mark.parametrize("header", [True, False])
def test_a_table_of_text_alone(header):
    TRAIN[["colour", "shape"]].assign(kind=LABELS).to_csv("a.csv", index=False, header=header, na_rep="?")
    with pytest.raises(ValueError, match="encode its text with `categorical=True`"):
        mk.load_dataset("a.csv", label_column="3")
    assert mk.load_dataset("a.csv", label_column="3", categorical=True, test_size=0).references.shape == (120, 2)


def test_notes_and_refusals_name_the_options():
    TRAIN.assign(label=LABELS).to_csv("a.csv", index=False)
    assert "--missing median" in CliRunner().invoke(main, ["eval", "a.csv"]).output
    assert "left out 'colour', 'shape' (text); --categorical" in run("eval a.csv --missing median --k 1").output
    with pytest.raises(TypeError, match="`categorical=True`"):
        mk.evaluate(TRAIN, LABELS, missing="median")
    with pytest.raises(TypeError, match=r"column 'size'.*`missing=\"median\"`"):
        mk.evaluate(TRAIN, LABELS, categorical=True)
    with pytest.raises(TypeError, match=r"'heavy' at row 0 .* column 'mass'"):
        mk.evaluate(TRAIN, LABELS, TEST.assign(mass="heavy"), TRUTH, **TABLE)
    with pytest.raises(ValueError, match="unknown way to fill gaps 'mean'"):
        mk.evaluate(TRAIN, LABELS, categorical=True, missing="mean")


def test_columns_that_would_mislead():
    with pytest.warns(UserWarning, match="left out 'name', whose text seldom repeats"):
        mk.evaluate(TRAIN.assign(name=[f"n{row}" for row in range(120)]), LABELS, **TABLE)
    with pytest.warns(UserWarning, match="'answer' gives the label of every training row"):
        mk.evaluate(TRAIN.assign(answer=np.char.upper(LABELS)), LABELS, **TABLE)


def test_tune_tries_the_text_by_itself():
    tuning = mk.tune(TRAIN, LABELS, TEST, TRUTH, missing="median", methods=["lda"], probe=False)
    assert "categorical" in tuning.winner.name
    train, test = (rows.select_dtypes("number") for rows in (TRAIN, TEST))
    numbers_alone = mk.evaluate(train, LABELS, test, TRUTH, missing="median", cv="loo")
    assert tuning.winner.test_accuracy > 0.85 > numbers_alone.test_accuracy


def test_a_winner_without_text_needs_none_at_prediction():
    frame = TRAIN.dropna().assign(
        label=lambda rows: rows["mass"] > 0, label_text=lambda rows: rows["label"].map("is {}".format)
    )
    frame.to_csv("a.csv", index=False)
    output = run("tune a.csv --method none --no-probe --metric euclidean --norm none -o model.npz").output
    assert "with and without the categories of 'colour', 'shape'." in output
    assert mk.load("model.npz").feature_names == ("size", "mass")
    np.save("queries.npy", [[3, 1], [3, -1]])
    assert predicted("predict model.npz queries.npy") == ["True", "False"]
    frame[["size", "mass", "label"]].to_csv("test.csv", index=False)
    assert "--categorical encodes" in run("tune a.csv --test test.csv --method none --no-probe --norm none").output
