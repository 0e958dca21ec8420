"""The one door: rows of any kind are checked once, and brought into line with a schema by their columns' names."""

import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from uuid import UUID

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import metricknn as mk
from metricknn.data.arrays import vector_as_row
from metricknn.data.cell_values import GAP, category_code
from metricknn.data.data import Data
from metricknn.data.rows import read
from metricknn.data.schema import Schema
from metricknn.data.sparse import is_sparse

X = np.random.default_rng(0).normal(size=(12, 3))
NUMBERS = pd.DataFrame(X, columns=list("abc"))
TABLE = NUMBERS.assign(
    a=np.where(np.arange(12) == 4, np.nan, X[:, 0]), colour=["red", None, "blé"] * 4, wild=[True, False] * 6
)
CODES = np.c_[
    np.where(np.arange(12) == 4, GAP, X[:, 0]),
    X[:, 1:],
    [category_code("red"), GAP, category_code("blé")] * 4,
    [1, 0] * 6,
]
LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas, nullable": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "Arrow's batch": pa.RecordBatch.from_pandas,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_frame_of_any_library_is_read_and_aligned_by_name(library):
    convert = LIBRARIES[library]
    schema, rows = Schema.read(convert(TABLE), "rows", True, "median")
    assert schema == Schema(5, tuple(TABLE), text=(3,), missing="median")
    assert_array_equal(rows, CODES)
    assert_array_equal(schema.align(convert(TABLE.assign(extra="words").iloc[:, ::-1])), CODES)
    assert_array_equal(Data.of(NUMBERS).schema.align(convert(NUMBERS[["c", "a", "b"]])), X)
    assert_array_equal(Schema(3, tuple("abc")).align(convert(NUMBERS[["c", "a", "b"]])), X)
    with pytest.raises(ValueError, match="lacks 1 of the references' 5 features: 'b'"):
        schema.align(convert(TABLE.drop(columns="b")))
    with pytest.raises(TypeError, match=r"'red' at row 0 .* column 'colour'.*`categorical=True`"):
        Data.of(convert(TABLE), missing="median")


def test_a_column_of_lists_is_the_rows_in_any_library():
    for frame in (pl.DataFrame({"embedding": X}), pa.table({"embedding": X.tolist()})):
        assert_array_equal(Data.of(frame).rows, X)


def test_cells_of_mixed_types_and_a_single_row():
    schema = Data.of(TABLE, categorical=True, missing="median").schema
    for given in (TABLE.to_numpy(), TABLE.to_numpy().tolist(), TABLE.astype(object)):
        assert_array_equal(schema.align(given), CODES)
    for row in (TABLE.iloc[3, ::-1], TABLE.iloc[3].tolist(), TABLE.to_numpy()[3]):
        assert_array_equal(schema.align(vector_as_row(row)), CODES[3:4])
    assert_array_equal(Schema(3).align(vector_as_row(pl.Series(X[0]))), X[:1])
    assert_array_equal(Data.of(TABLE.to_numpy().tolist(), categorical=True, missing="median").rows, CODES)


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_matrix])
def test_anndata_is_matched_by_its_genes(matrix):
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(matrix(X), var=pd.DataFrame(index=list("abc")))
    data = Data.of(cells)
    assert data.schema.names == tuple("abc")
    aligned = Data.of(NUMBERS[["c", "a"]]).schema.align(cells[:, ::-1])
    assert_array_equal(read(aligned), X[:, [2, 0]])
    assert is_sparse(aligned) == is_sparse(data.rows) == (matrix is not np.asarray)


def test_data_is_reordered_where_it_lies(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    wanted = Schema(2, ("c", "a"))
    for rows in (sparse.csr_array(X), np.load(tmp_path / "rows.npy", mmap_mode="r"), da.from_array(X)):
        data = replace(Data.of(rows), schema=Schema(3, tuple("abc")))[2:9]
        aligned = wanted.align(data)
        assert not isinstance(aligned, np.ndarray)
        assert is_sparse(aligned) == sparse.issparse(rows)
        assert_array_equal(read(aligned), X[2:9, [2, 0]])


def test_data_is_recoded_or_refused_where_two_schemas_differ():
    table = Data.of(TABLE.iloc[:, ::-1], categorical=True, missing="median")
    assert_array_equal(Schema(5, tuple(TABLE), (3,), "median").align(table), CODES)
    assert_array_equal(Schema(2, ("b", "c")).align(table), X[:, 1:])
    assert_array_equal(Schema(3, tuple("abc"), (1,), "median").align(Data.of(NUMBERS)), X)
    with pytest.raises(ValueError, match=r"'a' has a gap at row 4 .*`missing"):
        Schema(3, tuple("abc")).align(table)
    with pytest.raises(ValueError, match="'colour' holds text in queries, but numbers in the references"):
        Schema(2, ("b", "colour")).align(table)


def test_a_search_takes_plain_data_and_refuses_codes():
    assert_array_equal(Schema(3, tuple("abc")).align(Data.of(NUMBERS.iloc[:, ::-1])), X)
    with pytest.raises(ValueError, match="not encoded yet"):
        Schema.read_plain(Data.of(TABLE, categorical=True, missing="median"), "rows")


def test_leading_zeros_part_categories_except_for_older_models():
    frame = pd.DataFrame({"pest": ["0263", "263", "263.0", "K41", "K41", "B7", "B7", "B7"]})
    data = Data.of(frame.astype("category"), categorical=True)
    assert data.rows[0, 0] != data.rows[1, 0] == data.rows[2, 0] == 263
    older = replace(data.schema, by_meaning=False)
    assert older.align(frame)[:3, 0].tolist() == [263] * 3
    assert_array_equal(older.align(data), older.align(frame))


def test_gaps_are_filled_automatically_only_if_there_are_any():
    holed = TABLE[list("abc")]
    for rows in (X.astype(np.float32), NUMBERS, sparse.csr_array(X), da.from_array(X)):
        assert not Data.of(rows, missing="auto").schema.is_coded
    for rows in (holed, holed.to_numpy(), pl.from_pandas(holed)):
        assert_array_equal(Data.of(rows, missing="auto").rows, CODES[:, :3])
    whole = Data.of(NUMBERS, missing="auto")
    assert whole.ready_for(NUMBERS) is whole
    assert_array_equal(whole.ready_for(holed).aligned(holed).rows, CODES[:, :3])


def test_arrays_and_models_load_no_library_for_tables(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=np.arange(12) % 2)
    mk.Pipeline(k=1).fit(TABLE, np.arange(12) % 2, categorical=True, missing="median").save(tmp_path / "model.npz")
    code = (
        "import sys, metricknn as mk; mk.load_dataset('a.npz', drop=['1']); mk.load('model.npz'); "
        "print({'pyarrow', 'pandas', 'narwhals'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.strip() == "set()", done.stderr


@pytest.mark.parametrize("names", [[400, 410, 420], [0.5, 1.5, 2.5], ["a", 0, 1]])
def test_numbers_name_columns_unless_they_only_count_them(names):
    table = pd.DataFrame(X, columns=names)
    model = mk.Pipeline(k=1).fit(table, np.arange(len(X)) % 2)
    assert_array_equal(model.transform(table[names[::-1]]), X)
    assert_array_equal(model.transform(pd.DataFrame(X, columns=[1, 2, 3])), X)


def test_numbered_columns_in_another_order_are_matched_or_refused(tmp_path):
    numbered = pd.DataFrame(X)
    reordered = numbered[[2, 0, 1]]
    assert_array_equal(Schema.read(reordered, "rows")[0].align(numbered), X[:, [2, 0, 1]])
    with pytest.raises(ValueError, match="numbered out of order"):
        Schema.read(numbered, "rows")[0].align(reordered)
    numbered.assign(label=["a", "b"] * 6).to_csv(tmp_path / "train.csv", index=False)
    reordered.assign(label=["a", "b"] * 6).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(ValueError, match="numbered out of order"):
        mk.load_dataset(tmp_path / "train.csv", test=tmp_path / "test.csv")


@pytest.mark.filterwarnings("error")
def test_a_lazy_frame_is_matched_without_a_warning():
    assert_array_equal(Schema.read(NUMBERS, "rows")[0].align(pl.from_pandas(NUMBERS[list("cab")]).lazy()), X)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (pd.PeriodIndex(["2024-01", None], freq="M"), ["2024-01", ""]),
        (pd.cut([0.5, 5], [0, 1, 2]), ["(0, 1]", ""]),
        (pd.to_timedelta([72, -1], "h").as_unit("s"), ["3 days 00:00:00", "-1 days +23:00:00"]),
        ([Fraction(1, 2), Fraction(1, 3)], ["1/2", "1/3"]),
        ([UUID(int=1), None], ["00000000-0000-0000-0000-000000000001", ""]),
    ],
)
def test_categories_are_spelled_as_pandas_shows_them(values, words):
    table = pd.DataFrame({"kind": values}).iloc[[0, 1] * 6].assign(size=X[:, 0])
    assert_array_equal(Data.of(table, categorical=True).rows[:2, 0], list(map(category_code, words)))


@pytest.mark.parametrize(
    "records",
    [
        lambda frame: [row for _, row in frame.iterrows()],
        lambda frame: [frame.iloc[0], frame.iloc[1][::-1]],
        lambda frame: list(frame.itertuples()),
        lambda frame: next(frame.itertuples(index=False)),
        lambda frame: frame.to_dict("records"),
        lambda frame: pl.Series(frame.to_dict("records")),
        lambda frame: pa.array(frame.to_dict("records")),
    ],
)
def test_records_are_matched_by_name(records):
    frame = pd.DataFrame({"a": [0.0, 9.0], "b": [9.0, 0.0], "y": ["low", "high"]})
    predicted = mk.Pipeline(k=1).fit(frame[["a", "b"]], frame.y).predict(records(frame[["b", "a", "y"]]))
    assert predicted.tolist() == ["low", "high"][: len(predicted)]


def test_records_whose_names_are_no_columns_go_by_position():
    frame = pd.DataFrame({"a (cm)": [0.0, 9.0], "b": [9.0, 0.0]})
    model = mk.Pipeline(k=1).fit(frame, ["low", "high"])
    assert model.predict(list(frame.itertuples(index=False))).tolist() == ["low", "high"]
    series = pd.Series([0.0, 9.0, 0.0], list("pqr"))
    assert model.predict([series[:2], series[1:]]).tolist() == ["low", "high"]


@pytest.mark.parametrize("ends", [["A01", "B01"], [" 08-12", " 09-11"], [" 08:00-12:00", " 09:00-11:00"], ["", "-00"]])
def test_codes_that_begin_with_a_date_stay_apart(ends):
    codes = ["2024-01-01" + end for end in ends]
    table = pd.DataFrame({"lot": codes * 3})
    assert mk.Pipeline(k=1).fit(table, codes * 3, categorical=True).predict(table[:2]).tolist() == codes
