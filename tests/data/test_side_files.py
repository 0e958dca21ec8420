"""Files of labels and groups reach the right rows, whatever their order."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from forms import frame, sample
from numpy.testing import assert_array_equal

from metricknn.data.dataset import load_dataset

pytestmark = pytest.mark.usefixtures("folder")

X, y = sample()
ROWS = frame(X, y).drop(columns="label")
NAMES = np.array([f"s{row}" for row in range(60)])
LINES = np.arange(60)
SYNSETS = [f"n{1440 + row} {kind}" for row, kind in enumerate("abcdefghijkl")]
SHUFFLED = np.random.default_rng(0).permutation(60)


def labels_of(rows, side):
    """The dataset of two frames, which are saved with their indexes."""
    rows.to_csv("rows.csv")
    side.to_csv("labels.csv")
    return load_dataset("rows.csv", labels="labels.csv", split=False)


def side_file(ids, name):
    return pd.DataFrame({"label": y}, pd.Index(ids, name=name))


@pytest.mark.filterwarnings("ignore:the column 'sku'")
@pytest.mark.parametrize(
    ("ids", "ours", "theirs"),
    [
        (NAMES, None, None),
        (NAMES, "id", "sample"),
        (LINES + 1, "sample", "sample"),
        (LINES, "sample_id", "sample"),
        (SHUFFLED, None, None),
        (SHUFFLED * 7, "sku", None),
    ],
)
def test_any_column_that_lists_the_rows_joins_them(ids, ours, theirs):
    found = labels_of(ROWS.set_index(pd.Index(ids, name=ours)), side_file(ids, theirs).iloc[SHUFFLED])
    assert_array_equal(found.labels.astype(int), y)
    assert "labels.csv is joined to the rows by" in found.notes[-1]


def test_the_names_of_files_meet_their_stems():
    rows = ROWS.assign(id=[f"train/{row}.png" for row in SHUFFLED])
    found = labels_of(rows, side_file(SHUFFLED, "id").sort_index().reset_index())
    assert_array_equal(found.labels.astype(int), y)


def test_arrays_and_an_index_that_parquet_only_describes_are_joined():
    side_file(LINES, "id").iloc[SHUFFLED].to_csv("labels.csv")
    np.savez("rows.npz", X=X, ids=LINES, notes=np.array([None] * 60))
    ROWS.rename_axis("id").to_parquet("rows.parquet")
    for path in ("rows.npz", "rows.parquet"):
        assert_array_equal(load_dataset(path, labels="labels.csv", split=False).labels.astype(int), y)
    assert_array_equal(load_dataset("rows.parquet", labels="labels.csv", id_column="id", split=False).ids, LINES)


def test_the_test_part_of_a_split_file_is_joined():
    np.savez("rows.npz", X_train=X, X_test=X, ids_test=NAMES)
    np.save("y.npy", y)
    side_file(NAMES, "id").iloc[SHUFFLED].to_csv("labels.csv")
    assert_array_equal(load_dataset("rows.npz", labels="y.npy", test_labels="labels.csv").query_labels.astype(int), y)


@pytest.mark.parametrize("slip", ["s999", "s6"])
def test_one_wrong_identifier_is_refused_unless_the_order_is_the_same(slip):
    rows = ROWS.assign(id=NAMES)
    side = side_file(np.where(NAMES == "s5", slip, NAMES), "id").reset_index()
    assert_array_equal(labels_of(rows, side).labels.astype(int), y)
    with pytest.raises(ValueError, match="no row for the identifiers 's5'"):
        labels_of(rows, side.iloc[SHUFFLED].reset_index(drop=True))


@pytest.mark.parametrize(
    ("rows", "ids", "name"),
    [
        (ROWS, np.random.default_rng(0).permutation(70)[:60], None),  # scaled after train_test_split
        (ROWS.assign(rank=SHUFFLED[::-1]), SHUFFLED, "id"),
        (ROWS.assign(id=LINES), LINES + 1, "id"),
        (ROWS.assign(customer_id=SHUFFLED % 45), LINES, "id"),
        (ROWS.assign(user_id=SHUFFLED + 15), LINES, "row_id"),
        (ROWS.assign(mother=NAMES[SHUFFLED % 45]), NAMES, "name"),
    ],
)
def test_numbers_that_meet_by_chance_join_nothing(rows, ids, name):
    found = labels_of(rows, side_file(ids, name))
    assert_array_equal(found.labels.astype(int), y)
    assert "line by line" in found.notes[-1]


@pytest.mark.parametrize(
    ("name", "ours", "theirs"), [("barcode", NAMES, np.char.upper(NAMES)), ("id", 7 * LINES, 7 * LINES + 1000)]
)
def test_two_columns_of_ids_that_share_only_their_name_are_refused(name, ours, theirs):
    with pytest.raises(ValueError, match=f"both have identifiers named '{name}', but they differ"):
        labels_of(ROWS.set_index(pd.Index(ours, name=name)), side_file(theirs, name).iloc[SHUFFLED])


def test_equal_ids_that_are_mostly_blank_do_not_differ():
    ids = np.where(LINES % 3, "", NAMES)
    assert_array_equal(labels_of(ROWS.assign(lesion_id=ids), side_file(ids, "lesion_id")).labels.astype(int), y)


@pytest.mark.parametrize(
    ("rows", "ids", "name"),
    [(ROWS.assign(sample_id=LINES), SHUFFLED, "run_order"), (ROWS.assign(id=SHUFFLED), LINES, "row_id")],
)
def test_two_orders_under_unrelated_names_are_refused(rows, ids, name):
    with pytest.raises(ValueError, match="the same numbers in two orders"):
        labels_of(rows, side_file(ids, name))


def test_dates_join_files_that_spell_them_differently():
    dates = pd.date_range("2024-01-01", periods=60)
    ROWS.assign(date=dates).to_parquet("rows.parquet")
    side_file(dates, "date").iloc[SHUFFLED].to_csv("labels.csv")
    found = load_dataset("rows.parquet", labels="labels.csv", drop=["date"], split=False)
    assert_array_equal(found.labels.astype(int), y)


def test_an_index_that_may_have_been_reset_is_refused():
    with pytest.raises(ValueError, match="give both columns one name, or else save the files without them"):
        labels_of(ROWS, side_file(SHUFFLED, None))


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        ("", "s{row} spk{group}"),
        ("", "s{row},{group}"),
        ("id patient\n", "s{row} spk{group}"),
        ("sample\tpatient\n", "s{row}\tspk{group}"),
        ('"x"\n', '"s{row}" "spk{group}"'),
        ('"x"\n', '"s{row}"\t{group}'),
        ('"id" "group"\n', '"{row}" "s{row}" {group}'),
        ('"id"\t"group"\n', '"{row}"\t"s{row}"\t"spk{group}"'),
    ],
)
def test_a_file_of_groups_with_an_identifier_on_each_line(heading, line):
    frame(X, y).assign(id=NAMES).to_csv("rows.csv", index=False)
    Path("groups").write_text(heading + "\n".join(line.format(row=row, group=row // 5) for row in SHUFFLED))
    groups = load_dataset("rows.csv", groups="groups", split=False).groups
    assert [str(name).removeprefix("spk") for name in groups] == [str(row // 5) for row in LINES]


def test_labels_of_two_words_stay_whole():
    np.save("X.npy", X[:12])
    for labels in ([f"{kind} fox" for kind in "abcdefghijkl"], ["1st class", "2nd class"] * 6, SYNSETS):
        Path("labels").write_text("\n".join(labels))
        assert load_dataset("X.npy", labels="labels", split=False).labels.tolist() == labels


def test_groups_of_one_row_each_get_a_warning():
    frame(X, y).assign(visit=NAMES).to_csv("rows.csv")
    with pytest.warns(UserWarning, match="every row is in a group of its own"):
        load_dataset("rows.csv", groups="visit")


@pytest.mark.parametrize("ids", [LINES, NAMES])
def test_a_column_that_refers_to_other_rows_does_not_outdo_the_ids(ids):
    found = labels_of(ROWS.assign(id=ids, parent_id=ids[SHUFFLED]), side_file(ids, "id"))
    assert_array_equal(found.labels.astype(int), y)


def test_a_shuffled_index_beside_ids_that_count_the_lines_is_refused():
    with pytest.raises(ValueError, match="give both columns one name"):
        labels_of(ROWS.rename_axis("id"), side_file(SHUFFLED, None))


def test_paths_from_another_folder_are_joined():
    paths = np.array([f"kind{row // 20}/{row % 20}.png" for row in LINES])
    side = side_file([f"C:/data/{path}".replace("/", "\\") for path in paths], "path").iloc[SHUFFLED]
    assert_array_equal(labels_of(ROWS.assign(file=paths), side).labels.astype(int), y)


def test_numbers_after_their_ids_and_lines_of_blanks():
    ROWS.assign(id=NAMES).to_csv("rows.csv", index=False)
    for lines in ([f"s{row} {row / 8}" for row in SHUFFLED], ["0", "\t", *map(str, LINES[1:] / 8)]):
        Path("targets").write_text("\n".join(lines))
        assert_array_equal(load_dataset("rows.csv", labels="targets", task="regression", split=False).labels, LINES / 8)
