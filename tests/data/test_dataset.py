from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from forms import frame, sample
from numpy.testing import assert_array_equal

from metricknn.data.cell_values import category_code
from metricknn.data.data import Data
from metricknn.data.dataset import load_dataset, read_data
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.vectors import open_groups, read_ids

X, y = sample()
NAMES = ["Smith, J.", "red fox", "007"] * 20
PATIENTS = np.array([f"p{row // 5}" for row in range(60)])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)
    np.savez("a.npz", X=X, y=y, patient=PATIENTS)
    np.savez("split.npz", X_train=X[:40], y_train=y[:40], X_test=X[40:], y_test=y[40:])


def test_digits_say_what_they_are():
    dataset = load_dataset()
    assert dataset.summary == "digits: 1,078 training rows, 719 test rows, 64 features, 10 classes"
    assert "scikit-learn's digits" in dataset.notes[0]
    with pytest.raises(ValueError, match="give a file of data"):
        load_dataset(labels="y.npy")


def test_the_split_keeps_rows_with_their_labels_and_numbers():
    dataset = load_dataset("a.npz", test_size=0.25, seed=3)
    assert_array_equal(dataset.references, X[dataset.ids])
    assert_array_equal(dataset.labels, y[dataset.ids])
    assert_array_equal(dataset.queries, np.delete(X, dataset.ids, axis=0))
    assert np.bincount(dataset.query_labels).tolist() == [0, 5, 5, 5]
    assert not np.array_equal(dataset.ids, load_dataset("a.npz", test_size=0.25, seed=4).ids)


@pytest.mark.parametrize(
    "write",
    [
        lambda: pd.Series(NAMES).to_csv("y.csv", index=False, header=False),
        lambda: pd.Series(NAMES).to_csv("y.csv", index=False),
        lambda: pd.Series(NAMES).to_csv("y.csv"),
        lambda: pd.Series(NAMES, name="Label").to_csv("y.csv", index=False, encoding="utf-8-sig"),
        lambda: pd.Series(NAMES, name="species").to_csv("y.csv", index=False),
        lambda: pd.DataFrame({"id": range(60), "species": NAMES}).to_csv("y.csv", index=False, sep=";"),
        lambda: np.savetxt("y.csv", NAMES, fmt="%s"),
    ],
)
def test_a_text_file_of_labels(write):
    write()
    assert load_dataset("X.npy", labels="y.csv", test_size=0).labels.tolist() == NAMES


def test_binary_files_of_labels():
    np.save("y.npy", NAMES)
    pd.DataFrame({"text": "words", "label": NAMES}).to_parquet("y.parquet")
    for path in ("y.npy", "y.parquet"):
        assert load_dataset("X.npy", labels=path, test_size=0).labels.tolist() == NAMES


def test_a_file_of_labels_is_joined_by_identifier():
    table = frame(X, y).assign(image=[f"i{row}" for row in range(60)])
    table.drop(columns="label").to_csv("X.csv", index=False)
    table[["image", "label"]].sample(frac=1, random_state=0).to_csv("y.csv", index=False)
    dataset = load_dataset("X.csv", labels="y.csv", id_column="image", test_size=0)
    assert dataset.labels.astype(int).tolist() == y.tolist()
    table[["image", "label"]][1:].to_csv("y.csv", index=False)
    with pytest.raises(ValueError, match="no row for the identifiers 'i0'"):
        load_dataset("X.csv", labels="y.csv", id_column="image")


def test_a_label_column_is_no_feature_when_labels_come_from_elsewhere():
    frame(X, y).to_csv("a.csv", index=False)
    np.save("y.npy", y % 2)
    assert_array_equal(load_dataset("a.csv", labels="y.npy", test_size=0).references, X)


def test_test_rows_from_another_file_and_format():
    frame(X[:40], y[:40]).to_parquet("train.parquet")
    frame(X[40:], y[40:]).iloc[:, ::-1].to_csv("test.csv")
    np.save("Q.npy", X[40:])
    np.save("q.npy", y[40:])
    for options in ({"test": "test.csv"}, {"test": "split.npz"}, {"test": "Q.npy", "test_labels": "q.npy"}):
        dataset = load_dataset("train.parquet", **options)
        assert_array_equal(dataset.queries, X[40:])
        assert_array_equal(dataset.query_labels.astype(int), y[40:])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("path", "groups"), [("a.npz", "patient"), ("a.csv", "Patient"), ("a.npz", "groups.txt")])
def test_groups_stay_on_one_side(path, groups):
    frame(X, y).assign(patient=np.arange(60) // 5).to_csv("a.csv")
    np.savetxt("groups.txt", PATIENTS, fmt="%s")
    dataset = load_dataset(path, groups=groups)
    assert dataset.references.shape[1] == 4
    assert set(PATIENTS[dataset.ids]).isdisjoint(np.delete(PATIENTS, dataset.ids))
    assert set(dataset.groups).isdisjoint(dataset.query_groups)
    assert np.unique(dataset.groups, return_counts=True)[1].tolist() == [5] * (len(dataset.ids) // 5)


def test_groups_on_both_sides_of_a_given_split_are_warned_of():
    np.save("groups.npy", np.arange(60) // 7)
    with pytest.warns(UserWarning, match="2 test rows are in groups that also have training rows"):
        load_dataset("split.npz", groups="groups.npy")


def test_warnings_about_labels_and_unused_flags():
    np.savez("b.npz", X=X, y=["Elk"] + ["elk", "fox"] * 29 + ["fox"])
    with pytest.warns(UserWarning) as caught:
        load_dataset("b.npz")
    assert "'Elk' and 'elk'" in str(caught[0].message)
    assert "too small to split, and are not tested: 'Elk'" in str(caught[1].message)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"X": X, "y": y[1:]}, {}, "59 values, but the features have 60 rows"),
        ({"X": X, "y": np.eye(4)[y]}, {}, "one-hot"),
        ({"X": X, "y": np.arange(60)}, {}, "a label of its own"),
        ({"X": X[:0], "y": y[:0]}, {}, "is empty"),
        ({"X": X.reshape(60, 2, 2), "y": y}, {}, "reshape"),
        ({"X": X}, {}, "holds the labels.*`labels`"),
        (
            {"X_train": X, "y_train": y, "X_test": X[:9, :3], "y_test": y[:9]},
            {},
            "3 features, but the references have 4",
        ),
        ({"X_train": X, "y_train": y, "X_test": X[:9], "y_test": y[:8]}, {}, "test labels has 8 values"),
        ({"X": X, "y": y}, {"test_size": 1.0}, "below 1"),
        ({"X": X, "y": y}, {"test_labels": "X.npy"}, "needs test rows"),
        ({"X": X, "y": y}, {"groups": "ward"}, "'ward'; give `groups` one of"),
        ({"X": X, "y": y}, {"id_column": "X"}, "240 identifiers for 60 rows"),
        ({"X": X, "y": y}, {"encoding": "hex"}, "unknown encoding 'hex'"),
        ({"X": X, "y": 3}, {}, "1 values, but the features have 60 rows"),
        ({"X": X, "y": y, "g": y * 0}, {"groups": "g"}, "only 1 group"),
    ],
)
def test_bad_input(arrays, options, message):
    np.savez("b.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_dataset("b.npz", **options)


DAYS = np.random.default_rng(0).permutation(60)
TIMES = {
    "numbers": DAYS / 2,
    "nanoseconds": DAYS + 1_700_000_000_000_000_000,
    "timestamps": pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D"),
    "months": [f"{2000 + day // 12}-{day % 12 + 1:02}" for day in DAYS],
    "zones": [f"2024-01-01T{12 + day % 2}:{day:02}+0{day % 2}:00" for day in DAYS],
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("kind", TIMES)
def test_the_latest_rows_are_tested_and_the_rest_come_in_time_order(kind, suffix):
    getattr(frame(X, y).assign(when=TIMES[kind]), f"to_{suffix}")(f"a.{suffix}")
    dataset = load_dataset(f"a.{suffix}", time_column="when", test_size=0.25)
    order = DAYS.argsort()
    assert_array_equal(dataset.references, X[order[:45]])
    assert_array_equal(dataset.queries, X[order[45:]])
    assert len(dataset.times) == 45 and (dataset.times[1:] > dataset.times[:-1]).all()


def test_ambiguous_dates_are_refused():
    frame(X, y).assign(when=[f"{day % 12 + 1:02}/01/2024" for day in DAYS]).to_csv("a.csv")
    with pytest.raises(ValueError, match=r"'01/01/2024' in a\.csv.*year first"):
        load_dataset("a.csv", time_column="when")


def test_no_group_lies_on_both_sides_of_a_split_in_time():
    np.savez("b.npz", X=X, y=y, day=np.arange(60), patient=PATIENTS, shop=y)
    dataset = load_dataset("b.npz", time_column="day", groups="patient", test_size=0.2)
    assert (dataset.ids.tolist(), dataset.query_ids.tolist()) == (list(range(45)), list(range(48, 60)))
    assert "Left out 3 earlier rows" in dataset.notes[-1]
    with pytest.raises(ValueError, match="leave out `groups` or `time_column`"):
        load_dataset("b.npz", time_column="day", groups="shop")


def test_a_gap_in_the_test_rows_alone_is_filled_automatically():
    frame(X, y).to_csv("a.csv", index=False)
    frame(np.where(X[3, 1] == X, np.nan, X), y).to_csv("holed.csv", index=False)
    assert type(load_dataset("a.csv", test="a.csv", missing="auto").references) is np.ndarray
    dataset = load_dataset("a.csv", test="holed.csv", missing="auto")
    assert dataset.training.schema.missing == dataset.test.schema.missing == "median"
    with pytest.raises(ValueError, match=r"line 5, column 2 .* of holed\.csv is empty"):
        load_dataset("a.csv", test="holed.csv")


@pytest.mark.parametrize("features", [pd.DataFrame(X), frame(X, y).drop(columns="label")])
def test_later_rows_are_read_by_the_columns_that_the_references_remember(features):
    table = features.assign(price=X[:, 0] * 9, target=y, ward=y * 7, sku=[f"s{row}" for row in range(60)])
    table.to_csv("a.csv", index=False)
    options = {"label_column": "price", "drop": ["target"], "groups": "ward", "id_column": "sku"}
    known = load_dataset("a.csv", task="regression", test_size=0, **options).training
    assert known.columns == {"labels": ("price",), "groups": ("ward",), "ids": ("sku",)}
    later = read_data("a.csv", like=known, need_labels=True).training
    assert_array_equal(later.rows, X)
    assert_array_equal(later.labels.values, X[:, 0] * 9)
    assert (later.ids[1], later.groups.codes.tolist()) == ("s1", known.groups.codes.tolist())
    table.assign(price=None, ward=None).to_csv("unlabelled.csv", index=False)
    queries = read_data("unlabelled.csv", like=known).training
    assert_array_equal(queries.rows, X)
    assert queries.labels is None
    table.drop(columns="price").to_csv("other.csv", index=False)
    with pytest.raises(ValueError, match=r"lacks 'price'.*`label_column`"):
        read_data("other.csv", like=known, need_labels=True)


def test_side_files_of_ids_and_groups():
    known = np.array(["a b", "c,d", "id", "@e"])
    pd.DataFrame({"sku": known[:2], "score": 1}).to_parquet("gone.parquet")
    np.savetxt("gone.txt", ["c,d", "a b", "'@e"], "%s")
    np.savetxt("first.txt", ["id", "a b"], "%s")
    assert read_ids("gone.parquet", known, id_column="sku") == ["a b", "c,d"]
    assert read_ids("gone.txt", known) == ["c,d", "a b", "@e"]
    assert read_ids("first.txt", known) == ["id", "a b"]
    pd.DataFrame({"sku": known[::-1], "ward": list("wxyz")}).to_csv("wards.csv", index=False, sep="\t")
    wards, _ = open_groups("wards.csv", ReadOptions(id_column="sku")).for_rows(replace(Data.of(X[:4]), ids=known))
    assert wards.tolist() == list("zyxw")


IDS = np.array([f"s{row}" for row in range(60)])
SHUFFLED = np.random.default_rng(0).permutation(60)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("id", {}), ("id", {"id_column": -1}), ("sample", {"id_column": "id"}), ("", {"id_column": "id"})],
)
def test_side_files_that_list_the_rows_in_another_order_are_joined(name, flags):
    rows = pd.DataFrame(X).add_prefix("x").assign(id=IDS)
    rows.to_csv("rows.csv", index=False)
    pd.DataFrame({name: IDS, "label": y}).iloc[SHUFFLED].to_csv("labels.csv", index=False)
    dataset = load_dataset("rows.csv", labels="labels.csv", split=False, **flags)
    assert dataset.labels.tolist() == list(map(str, y))
    assert (dataset.ids is None) == (not flags)
    rows.assign(label=y)[:40].to_csv("train.csv", index=False)
    rows.assign(label=y)[40:].to_csv("test.csv", index=False)
    pd.DataFrame({name: IDS, "label": y, "group": PATIENTS}).iloc[SHUFFLED].to_csv("groups.csv", index=False)
    dataset = load_dataset("train.csv", test="test.csv", groups="groups.csv", id_column="id" if flags else None)
    assert [*dataset.groups, *dataset.query_groups] == PATIENTS.tolist()


def test_arrays_of_labels_are_joined_by_their_ids():
    np.savez("rows.npz", X=X, ids=np.arange(60) * 3)
    np.savez("labels.npz", ids=SHUFFLED * 3.0, y=y[SHUFFLED])
    for id_column in (None, "IDS"):
        assert_array_equal(load_dataset("rows.npz", labels="labels.npz", id_column=id_column, split=False).labels, y)


@pytest.mark.parametrize("name", ["", "row", "index"])
def test_line_numbers_join_nothing(name):
    pd.DataFrame(X).add_prefix("x").assign(id=SHUFFLED).to_csv("rows.csv", index=False)
    pd.DataFrame({name: range(60), "label": y}).to_csv("labels.csv", index=False)
    dataset = load_dataset("rows.csv", labels="labels.csv", id_column="id", split=False)
    assert dataset.labels.tolist() == list(map(str, y))


def test_the_labels_in_a_file_of_groups_are_not_the_groups():
    pd.DataFrame({"id": IDS, "label": y, "patient_id": PATIENTS}).to_csv("about.csv", index=False)
    np.savez("about.npz", y=y, groups=PATIENTS)
    for path in ("about.csv", "about.npz"):
        assert_array_equal(load_dataset("X.npy", labels=path, groups=path, split=False).groups, PATIENTS)


def test_a_coordinate_y_is_a_feature_beside_another_target():
    pd.DataFrame(X[:, :3], columns=["x", "y", "price"]).to_csv("gems.csv", index=False)
    assert load_dataset("gems.csv", task="regression", label_column="price").feature_names == ("x", "y")


def test_times_without_leading_zeros():
    frame(X, y).assign(when=[f"2024/{12 - row // 5}/3 {20 - 4 * (row % 5)}:30" for row in range(60)]).to_csv("a.csv")
    assert load_dataset("a.csv", time_column="when", test_size=0).ids.tolist() == list(range(59, -1, -1))


def test_only_a_column_of_text_is_advised_to_be_encoded():
    frame(X, y).assign(girth=["#DIV/0!", *X[1:, 0]]).to_csv("a.csv", index=False)
    with pytest.raises(ValueError, match=r"holds '#DIV/0!'.* or delete the row$"):
        load_dataset("a.csv")


def test_categories_that_another_file_writes_differently_get_a_warning():
    table = frame(X, y).assign(sown=pd.to_datetime(["2024-03-01", "2024-04-01"] * 30))
    table.to_csv("a.csv", index=False, date_format="%d %b %Y")
    table.to_parquet("a.parquet")
    with pytest.warns(UserWarning, match=r"'sown' of a\.parquet has none of the references' categories"):
        load_dataset("a.csv", test="a.parquet", categorical=True)


def test_a_date_or_an_interval_is_one_category_in_every_format():
    table = frame(X, y).assign(
        sown=pd.to_datetime(["2024-03-01", "2024-04-01"] * 30),
        seen=pd.to_datetime(["2024-03-01 12:30", "2024-04-01 00:00"] * 30),
        depth=pd.cut([0.5, 1.5, 1.5] * 19 + [0.5, 0.5, np.nan], [0, 1, 2]),
    )
    table.to_csv("a.csv", index=False)
    table.to_csv("slashes.csv", index=False, date_format="%Y/%m/%d %H:%M")
    table.astype({"depth": str}).to_json("a.json", orient="records", date_format="iso")
    clean = load_dataset("a.csv", test_size=0, categorical=True).training
    codes = clean.rows[:, clean.schema.text]
    assert [len(np.unique(column)) for column in codes.T] == [2, 2, 3]
    files = [load_dataset(name, test_size=0, categorical=True).training for name in ("a.json", "slashes.csv")]
    elsewhere = table.assign(seen=table.seen.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for rows in (table[:50], elsewhere, *files):
        assert_array_equal(clean.schema.align(rows)[:50, clean.schema.text], codes[:50])


def test_test_rows_keep_their_own_spelling_for_older_models():
    table = frame(X, y).assign(sown=pd.to_datetime(["2024-03-01", "2024-04-01"] * 30))
    table.to_csv("a.csv", index=False)
    table.to_parquet("a.parquet")
    found = load_dataset("a.csv", test="a.parquet", categorical=True)
    assert_array_equal(found.test.rows[:, -1], found.training.rows[:, -1])
    older = replace(found.training.schema, by_meaning=False)
    assert older.align(found.references)[0, -1] == category_code("2024-03-01", by_meaning=False)
    assert older.align(found.queries)[0, -1] == category_code("2024-03-01 00:00:00", by_meaning=False)


def test_a_file_read_by_itself_has_the_codes_of_older_models():
    table = frame(X, y).assign(
        sown=pd.to_datetime(["2024-03-01", "2024-04-01"] * 30), depth=["(0.0, 1.0]", "(1.0, 2.0]"] * 30
    )
    table.to_parquet("a.parquet")
    data = load_dataset("a.parquet", test_size=0, categorical=True).training
    older = replace(data.schema, by_meaning=False)
    assert len(older.text) == 2
    assert_array_equal(older.align(data)[:, older.text], older.align(table)[:, older.text])


def test_a_gap_changes_no_interval_except_for_older_models():
    depths = [0.5, 1.5] * 30
    whole, holed = (pd.DataFrame({"depth": pd.cut([*depths, last], [0, 1, 2])}) for last in (0.5, np.nan))
    data = Data.of(holed, categorical=True)
    assert_array_equal(data.schema.align(whole)[:60], data.rows[:60])
    assert replace(data.schema, by_meaning=False).align(holed)[0, 0] == category_code("(0.0, 1.0]", by_meaning=False)
