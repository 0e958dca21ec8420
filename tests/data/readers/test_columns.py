"""A column's type and role are decided once, from all its cells, and alike in every format and frame."""

import csv
import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forms import frame, sample
from numpy.testing import assert_array_equal
from scipy import sparse

import metricknn as mk
from metricknn.data.data import Data
from metricknn.data.readers import source

pytestmark = pytest.mark.usefixtures("folder")

X, y = sample(rows=600, width=2)
BASE = frame(X.round(6), y)
TABLE = {"categorical": True, "missing": "median"}
WRITERS = {
    "a.csv": lambda table, name: table.to_csv(name, index=False),
    "a.tsv": lambda table, name: table.to_csv(name, index=False, sep="\t", na_rep="NA"),
    "a.jsonl": lambda table, name: table.to_json(name, orient="records", lines=True),
    "a.parquet": lambda table, name: table.to_parquet(name),
    "a.xlsx": lambda table, name: table.to_excel(name, index=False),
}
# Each column, and how many categories it has; 0 for numbers, and None if it is left out.
COLUMNS = {
    "open_top": (np.resize(["0", "1", "0", "2", "3+"], 600), 4),
    "bands": (np.resize(["< 20 ha", "20 - 80 ha", "< 20 ha", "> 80 ha", "not surveyed"], 600), 4),
    "late_text": ([None] * 550 + ["deep", "shallow"] * 25, 3),
    "late_numbers": ([None] * 550 + [0.5, 2] * 25, 0),
    "late_fractions": ([1, 2] * 299 + [0.5, 2], 0),
    "many": ([f"parish_{row % 250}" for row in range(600)], 250),
    "padded": (np.resize(["0263", "263", "K41"], 600), 3),
    "tickets": ([f"PC {17000 + row}" if row % 4 == 0 else str(110_000 + 13 * row) for row in range(600)], None),
    "days": (pd.date_range("2020-01-01", periods=600).strftime("%d.%m.%Y"), None),
}


def whole(path, **options):
    return mk.load_dataset(path, test_size=0, **options)


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("name", WRITERS)
def test_a_frame_and_the_file_saved_from_it_give_the_same_features(name, monkeypatch):
    monkeypatch.setattr(source, "_LARGEST_BLOCK", 2000)
    table = BASE.assign(**{title: cells for title, (cells, _) in COLUMNS.items()})
    WRITERS[name](table, name)
    from_file = whole(name, **TABLE).training
    from_frame = Data.of(table.drop(columns="label"), **TABLE)
    assert from_file.schema == from_frame.schema
    assert_array_equal(from_file.rows, from_frame.rows)
    names = from_file.schema.names
    found = dict.fromkeys(names, 0) | {names[at]: len(set(from_file.rows[:, at])) for at in from_file.schema.text}
    assert {title: found.get(title) for title in COLUMNS} == {title: count for title, (_, count) in COLUMNS.items()}


@pytest.mark.parametrize("stray", ["oops", "3+", "12 kg"])
def test_one_stray_cell_never_turns_numbers_into_categories(stray):
    BASE.assign(count=[*np.arange(599) % 4, stray]).to_csv("a.csv", index=False)
    with pytest.raises(ValueError, match=r"line 601, column 4 \('count'\)"):
        whole("a.csv", **TABLE)


def test_fractions_that_turn_into_codes_far_down_a_file(monkeypatch):
    monkeypatch.setattr(source, "_LARGEST_BLOCK", 500)
    table = BASE.assign(diagnosis=["250.01", "401.9"] * 200 + ["V45", "E880", "V27", "250.01"] * 50)
    table.to_csv("a.csv", index=False)
    assert whole("a.csv").feature_names == ("f0", "f1")
    assert_array_equal(whole("a.csv", **TABLE).references, Data.of(table.drop(columns="label"), **TABLE))


def test_a_column_without_any_value_is_left_out_unless_gaps_are_filled():
    BASE.assign(remarks=None).to_csv("a.csv", index=False)
    assert "left out 'remarks'" in whole("a.csv", missing="auto").notes[0]
    assert whole("a.csv", missing="median").feature_names == ("f0", "f1", "remarks")


def test_a_json_key_that_comes_late_is_a_column():
    records = BASE.to_dict("records")
    records[-1]["late"] = 5.5
    with open("a.jsonl", "w") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)
    assert whole("a.jsonl", missing="median").references.rows[-1, 2] == 5.5
    with pytest.raises(ValueError, match=r"line 1, column 4 \('late'\) of a.jsonl is empty"):
        whole("a.jsonl")


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.csv", "a.npz"])
def test_identifiers_keep_all_their_64_bits(name):
    ids = np.random.default_rng(0).integers(2**64, size=600, dtype=np.uint64)
    np.savez(name, X=X, y=y, id=ids) if name == "a.npz" else WRITERS[name](BASE.assign(id=ids), name)
    found = whole(name, id_column="id").ids
    assert found.tolist() == (ids.astype(str) if name == "a.csv" else ids).tolist()


def test_one_long_identifier_does_not_pad_the_others():
    ids = ["u" * 200_000, *map(str, range(599))]
    BASE.assign(id=ids).to_csv("a.csv", index=False)
    limit = csv.field_size_limit()
    found = whole("a.csv", id_column="id").ids
    assert found.tolist() == ids and found.nbytes < 10_000
    assert csv.field_size_limit() == limit < 200_000


@pytest.mark.parametrize("categorical", [False, True])
def test_times_beyond_pythons_years_and_images_are_no_reason_to_refuse(categorical):
    until = pa.array(np.resize([1_650_000_000_000_000, 2**63 - 1], 600), pa.timestamp("us"))
    images = [{"bytes": bytes(3000 + row), "path": f"{row}.png"} for row in range(600)]
    pq.write_table(pa.Table.from_pandas(BASE).append_column("until", until).append_column("image", [images]), "a.pq")
    assert (
        whole("a.pq", categorical=categorical, memory="500KB").feature_names == ("f0", "f1", "until")[: 2 + categorical]
    )


def test_quotes_may_span_lines_and_blocks(monkeypatch):
    monkeypatch.setattr(source, "_LARGEST_BLOCK", 100)
    table = BASE.assign(remark=['one,\n\n"two"\n' * 9, '5" nail'] * 300)
    text = table.to_csv(index=False, lineterminator="\n").replace('"5"" nail"', '5" nail')
    with open("a.csv", "w") as file:
        file.write(text)
    assert_array_equal(whole("a.csv").references, BASE[["f0", "f1"]])
    with open("a.csv", "a") as file:
        file.write("1.5,x,1,\n")
    with pytest.raises(ValueError, match=f"line {text.count(chr(10)) + 1}, column 2"):
        whole("a.csv")


def packed(head, line):
    return gzip.compress(head) + gzip.compress(line * (10**7 // len(line))) * 300


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json.gz", lambda: packed(b"[\n", b'{"a":1,"b":2,"label":"a"},\n'), "`memory` allows"),
        ("a.svm.gz", lambda: packed(b"", b"1 1:1 2:1 3:1\n"), "`memory` allows"),
        ("a.csv.gz", lambda: packed(b"a,b,label\n", b"1,2,a\n"), "`memory` allows"),
        ("a.csv.gz", lambda: packed(b"a,b,label\n1,2,a\n", b"\n"), "blanks in a row"),
        ("a.csv.gz", lambda: packed(b"a,b,label\n", b"1,"), "a line of over"),
        ("a.json", lambda: b"[" * 5000 + b"]" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_is_refused_before_it_is_all_read(name, content, cause):
    with open(name, "wb") as file:
        file.write(content())
    with pytest.raises(ValueError, match=cause):
        whole(name, memory="2MB")


def test_a_sparse_matrix_that_claims_too_many_rows():
    sparse.save_npz("a.npz", sparse.coo_array(([1.0], ([0], [0])), shape=(10**8, 5)))
    with pytest.raises(ValueError, match="`memory` allows"):
        whole("a.npz", need_labels=False, memory="100MB")


@pytest.mark.parametrize("cell", ["ACGT" * 20_000, "x " + "7" * 80_000, "[" + "-1, " * 60], ids=len)
def test_long_cells_take_no_search_that_never_ends(cell):
    BASE[:12].assign(remark=[cell] + ["none"] * 11).to_csv("a.csv", index=False)
    assert whole("a.csv").feature_names == ("f0", "f1")
