"""The rows that select and audit copy out of a file, and what tune makes of them."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import metricknn as mk
from metricknn.cli import main

pytestmark = pytest.mark.usefixtures("folder")

ROWS = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=list("abc"))


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def fill_in(path, **settings):
    sheet = pd.read_csv(path)
    sheet.assign(label=np.resize(["elk", "fox"], len(sheet))).to_csv(path, index=False, **settings)


def write_cells(codes):
    h5py = pytest.importorskip("h5py")
    matrix = sparse.csr_array(ROWS.to_numpy())
    with h5py.File("cells.h5ad", "w") as file:
        file.create_group("X").attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
        file["X"].update({part: getattr(matrix, part) for part in ("data", "indices", "indptr")})
        file["var/genes"] = list(ROWS)
        file["var"].attrs["_index"] = "genes"
        file.create_group("obs/kind").attrs["encoding-type"] = "categorical"
        file["obs/kind"].update({"codes": codes, "categories": ["B", "T"]})


def test_a_sheet_of_sparse_rows_takes_the_names_of_the_unlabelled_ones():
    write_cells([-1] * 40)
    run("select cells.h5ad --budget 8 -o sheet.csv")
    fill_in("sheet.csv")
    assert mk.load_dataset("sheet.csv", unlabelled="cells.h5ad").feature_names == ("a", "b", "c")


def test_cells_without_an_annotation_have_no_label():
    write_cells([0, 1] * 5 + [-1] * 30)
    found = mk.load_dataset("cells.h5ad", partly_labelled=True)
    assert (found.labels.tolist(), len(found.unlabelled)) == (["B", "T"] * 5, 30)
    with pytest.raises(ValueError, match="no value at row 10"):
        mk.load_dataset("cells.h5ad")


def test_a_second_round_has_one_decimal_mark():
    np.save("rows.npy", ROWS)
    run("select rows.npy --budget 4 -o first.csv")
    fill_in("first.csv", sep=";", decimal=",")
    run("select rows.npy --labelled first.csv --budget 2 -o second.csv")
    second = pd.read_csv("second.csv")
    np.testing.assert_allclose(second[["0", "1", "2"]], ROWS.iloc[second["row"]])


def test_a_sheet_whose_categories_happen_to_be_numbers():
    pool = ROWS.assign(code=["1", "2"] * 18 + ["rare"] * 4)
    pool.to_csv("pool.csv", index=False)
    pool[:12].assign(label=["elk", "fox", "fox"] * 4).to_csv("sheet.csv", index=False)
    found = mk.load_dataset("sheet.csv", unlabelled="pool.csv", categorical=True)
    assert found.training.schema.text == (3,)
    np.testing.assert_array_equal(found.unlabelled.rows[:12], found.training.rows)


def test_a_dropped_column_of_parquet_is_copied_and_may_have_a_role():
    ROWS.assign(shop=np.arange(40) // 4, text="long " * 300).to_parquet("rows.parquet")
    run("select rows.parquet --drop-column shop --drop-column text --budget 2 -o sheet.csv")
    assert pd.read_csv("sheet.csv")[["shop", "text"]].notna().all(axis=None)
    found = mk.load_dataset("rows.parquet", groups="shop", drop=["shop"], need_labels=False)
    assert found.groups.tolist() == [row // 4 for row in range(40)]


def test_test_rows_that_are_passed_over_are_told_of():
    np.savez("split.npz", X_train=ROWS[:30], X_test=ROWS[30:])
    assert "left out its 10 test rows" in run("select split.npz --budget 2 -o sheet.csv").stderr


@pytest.mark.parametrize("line", ["neighbors rows.npy -o n.tsv", "audit rows.npy -o a.json", "eval --csv c.csv.gz"])
def test_csv_is_not_written_under_the_name_of_another_format(line):
    np.save("rows.npy", ROWS)
    assert "ends in .csv" in run(line, 1).stderr


def test_a_sheet_has_the_encoding_of_its_data():
    ROWS.assign(city="München").to_csv("rows.csv", index=False, encoding="cp1252")
    run("select rows.csv --encoding cp1252 --budget 2 -o sheet.csv")
    assert pd.read_csv("sheet.csv", encoding="cp1252")["city"][0] == "München"


def test_select_passes_over_several_labels():
    names = "".join(f"@attribute {name}\n" for name in ("u {0,1}", "v {0,1}", "x numeric"))
    with open("meka.arff", "w") as file:
        file.write(f"@relation 'tags: -C 2'\n{names}@data\n0,1,0.5\n1,1,1.5\n1,0,4.5\n")
    run("select meka.arff --budget 2 -o sheet.csv")
    assert list(pd.read_csv("sheet.csv")) == ["row", "label", "u", "v", "x"]


@pytest.mark.slow
def test_sparse_rows_to_keep_do_not_lose_their_names_in_silence():
    write_cells([0] * 40)
    with pytest.importorskip("h5py").File("cells.h5ad", "a") as file:
        del file["obs/kind"]
    assert "no room for the names" in run("audit cells.h5ad -o keep.csv").stderr
