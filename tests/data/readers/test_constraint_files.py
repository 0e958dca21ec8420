import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from metricknn import load_dataset
from metricknn.data.data import Data
from metricknn.data.readers.constraints import constraint_members, read_constraints
from metricknn.data.readers.judgements import read_judgements

NAMES = np.array(["elk", "fox, red", "owl", "7"])


@pytest.fixture
def read(tmp_path):
    def read(text, arity=2, ids=None):
        (tmp_path / "file.csv").write_text(text, encoding="utf-8")
        return read_constraints(tmp_path / "file.csv", arity, 4, ids, "utf-8")

    return read


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("2,1,1\n0,3,0\n", None),
        ("\ufeffa;b;same\r\n2;1;True\r\n\r\n0;3;False\r\n", None),
        ("2.000e+00 1.000e+00 1.000e+00\n0.000e+00 3.000e+00 -1.000e+00\n", None),
        (",0,1,2\n0,2,1,1\n1,0,3,0\n", None),
        ("0,1,2\n2,1,1\n0,3,0\n", None),
        ("label\tleft\tright\nyes\t2\t1\nno\t0\t3\n", None),
        ('owl,"fox, red",1\nelk,7,0\n', NAMES),
        ("2,1,1\n0,3,0\n", NAMES),
        ("a,b,y\n1,2,1\n3,0,0\n", np.array([3, 2, 1, 0])),
    ],
)
def test_pairs_as_people_save_them(read, text, ids):
    found = read(text, ids=ids)
    assert found.members.tolist() == [[2, 1], [0, 3]] and found.similar.tolist() == [True, False]


def test_pairs_need_no_third_column_and_triplets_follow_their_header(read):
    assert read("a,b\n2,1\n").similar is None
    assert read("0,1,2\n", 3).members.tolist() == [[0, 1, 2]]
    assert read("negative,anchor,positive\n0,1,2\n", 3).members.tolist() == [[1, 2, 0]]


@pytest.mark.parametrize(
    ("text", "ids", "message"),
    [
        ("a,b\n", None, "holds no pairs"),
        ("0\n1\n", None, "has 1 columns"),
        ("0,1\n2,3,1\n", None, "line 2 of file.csv has 3 cells, but the table has 2"),
        ("1,2\n3,4\n", None, "line 2 of file.csv names '4', but the rows are numbered 0 to 3"),
        ("a,b\nelk,owl\n", None, "names 'elk', .* `id_column`"),
        ("elk,emu\nelk,owl\n", NAMES, "line 1 of file.csv names 'emu', but no row has that identifier"),
        ("elk,owl\n", np.array(["elk", "elk", "owl", "fox"]), "share an identifier"),
        ("0,1,0.5\n", None, "has '0.5' for whether the pair is alike"),
    ],
)
def test_faults_are_named_with_their_line(read, text, ids, message):
    with pytest.raises(ValueError, match=message):
        read(text, ids=ids)


@pytest.mark.parametrize("name", ["rows.csv", "rows.npz"])
def test_the_datas_identifiers_and_labels_are_found_by_their_names(tmp_path, name):
    """Numbers that identify rows would otherwise be taken for row numbers, in silence."""
    (tmp_path / "rows.csv").write_text("id,a,label\n2,0.5,7\n0,1.5,7\n1,2.5,8\n")
    np.savez(tmp_path / "rows.npz", X=[[0.5], [1.5], [2.5]], y=[7, 7, 8], ids=[2, 0, 1])
    found = load_dataset(tmp_path / name, split=False, need_labels=False)
    assert found.references.shape == (3, 1)
    assert (list(map(int, found.ids)), list(map(int, found.labels))) == ([2, 0, 1], [7, 7, 8])


def test_rows_without_labels_are_named_by_number_and_take_no_test_rows(tmp_path):
    np.save(tmp_path / "rows.npy", np.eye(3) / 2)
    found = load_dataset(tmp_path / "rows.npy", need_labels=False)
    assert found.labels is None and found.training.row_names.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="`test` rows are scored by labels"):
        load_dataset(tmp_path / "rows.npy", test=tmp_path / "rows.npy", need_labels=False)


@pytest.mark.parametrize(
    "names", ["anchor_id,negative_id,positive_id", "Anchor,Neg,Pos", "query,hardNegative,positive", "a,negative,b"]
)
def test_a_triplets_names_are_honoured_in_a_file_and_in_a_frame(read, names, tmp_path):
    assert read(f"{names}\n0,1,2\n", 3).members.tolist() == [[0, 2, 1]]
    table = pd.read_csv(tmp_path / "file.csv")
    table.to_parquet(tmp_path / "file.parquet")
    assert read_constraints(tmp_path / "file.parquet", 3, 4, None).members.tolist() == [[0, 2, 1]]
    for given in (table, pa.Table.from_pandas(table)):
        assert constraint_members(given, 3).tolist() == [[0, 2, 1]]


def test_triplets_with_two_columns_of_one_role_are_refused(read):
    with pytest.raises(ValueError, match="name them anchor, positive, negative"):
        read("anchor,negative_1,negative_2\n0,1,2\n", 3)


def test_pairs_with_the_verdict_first(read):
    found = read("1 owl elk\n0 elk 7\n", ids=NAMES)
    assert found.members.tolist() == [[2, 0], [0, 3]] and found.similar.tolist() == [True, False]


def test_pairs_and_triplets_in_arrays(tmp_path):
    pairs = np.array([[2, 0], [0, 3]])
    np.save(tmp_path / "numbers.npy", np.c_[pairs, [1.0, 0.0]])
    np.save(tmp_path / "names.npy", np.c_[NAMES[pairs], ["yes", "no"]])
    np.savez(tmp_path / "both.npz", flags=[True, False], pairs=pairs)
    for name, ids in (("numbers.npy", None), ("names.npy", NAMES), ("both.npz", None)):
        found = read_constraints(tmp_path / name, 2, 4, ids)
        assert found.members.tolist() == pairs.tolist() and found.similar.tolist() == [True, False]
    np.savez(tmp_path / "triplets.npz", negative=[1], anchor=[0], positive=[2])
    assert read_constraints(tmp_path / "triplets.npz", 3, 4, None).members.tolist() == [[0, 2, 1]]
    np.savez(tmp_path / "more.npz", pairs=pairs, X=np.eye(4))
    with pytest.raises(ValueError, match="save only the pairs"):
        read_constraints(tmp_path / "more.npz", 2, 4, None)


def test_a_frame_of_judgements_is_read_by_its_names():
    rows = Data.of(np.eye(4))
    pairs, grades = read_judgements(pd.DataFrame({"grade": [2], "doc_id": [3], "query_id": [1]}), rows, rows)
    assert (pairs.tolist(), grades.tolist()) == ([[1, 3]], [2])
