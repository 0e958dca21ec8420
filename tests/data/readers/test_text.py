import re

import numpy as np
import pandas as pd
import pytest
from forms import frame, sample
from numpy.testing import assert_array_equal

from metricknn.data.data import Data
from metricknn.data.dataset import load_dataset, read_data
from metricknn.data.readers import source
from metricknn.data.readers.text import open_text

X, codes = sample(rows=24, width=3)
y = np.array(["elk", "red fox", "café"])[codes - 1]
CLEAN = frame(X, y).to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_dataset(tmp_path / "a.csv", test_size=0, **options)

    return load


def european(content):
    return content.replace(",", ";").replace(".", ",")


def each_line(content, change):
    return "".join(f"{change(number, line)}\n" for number, line in enumerate(content.splitlines()))


SAVED_AS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": european(CLEAN),
    "decimal commas and tabs": european(CLEAN).replace(";", "\t"),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "decimal commas and no header": european(BODY),
    "bars": CLEAN.replace(",", "|"),
    "aligned columns": CLEAN.replace("red fox", '"red fox"').replace(",", " \t  "),
    "spaces around cells": CLEAN.replace(",", " , "),
    "all quoted": frame(X, y).to_csv(index=False, quoting=1),
    "blank rows": "\n" + CLEAN.replace("elk\n", "elk\n\n  \n,,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty first column": each_line(CLEAN, lambda _, line: f",{line}"),
    "title": "Embeddings, run 3\n\n" + CLEAN,
    "padded title": "Embeddings of 2024,,,\nRows,24,,\n,,,\n" + CLEAN,
    "title and no header": "My embeddings\n" + BODY,
    "title and semicolons": "Embeddings, all of them, run 3\n" + european(CLEAN),
    "separator line": "sep=;\n" + european(CLEAN),
    "comment header": "# made today\n# " + CLEAN,
    "two header rows": "size,size,mass,kind\n" + CLEAN,
    "no header": BODY,
    "letter case": f"{HEADER.upper()}\n{BODY}",
    "label first": frame(X, y)[["label", "f0", "f1", "f2"]].to_csv(index=False),
    "lone text column": CLEAN.replace("label", "species"),
    "pandas index": frame(X, y).to_csv(),
    "shuffled pandas index": frame(X, y).set_axis(np.arange(24) * 7 % 101).to_csv(),
    "pandas index saved twice": frame(X, y).reset_index(names="Unnamed: 0").to_csv(),
    "numbers for names": pd.DataFrame(X).assign(label=y).to_csv(index=False),
    "only numbers for names": pd.DataFrame(X).assign(**{"3": y}).to_csv(index=False),
    "wavelengths for names": "400.5,410,420,Class\n" + BODY,
    "R's row names": each_line(CLEAN, lambda row, line: f'"{row}",{line}' if row else line),
    "row numbers and no header": each_line(BODY, lambda row, line: f"{row + 1},{line}"),
    "row numbers by another name": each_line(CLEAN, lambda row, line: f"{row or 'sample'},{line}"),
    "identifiers": each_line(CLEAN, lambda row, line: f"{row * 37 or 'PatientID'},{line}"),
    "file names": each_line(CLEAN, lambda row, line: f"{line},{f'{row}.jpg' if row else 'image'}"),
    "remarks": each_line(CLEAN, lambda row, line: line + (",remarks", ',"two\nlines, quoted"', ",")[min(row, 2)]),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "accents in two parts": CLEAN.replace("é", "e\u0301", 3),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("block", [200, 1 << 20])
@pytest.mark.parametrize("kind", SAVED_AS)
def test_a_file_as_people_save_it(kind, block, load, monkeypatch):
    monkeypatch.setattr(source, "_LARGEST_BLOCK", block)
    dataset = load(SAVED_AS[kind])
    assert_array_equal(dataset.references, X)
    assert dataset.labels.tolist() == y.tolist()


@pytest.mark.parametrize("mark", ".,")
def test_numbers_are_read_to_the_last_bit(mark, load):
    random = np.random.default_rng(0)
    features = random.normal(size=(300, 20)) * 10.0 ** random.integers(-300, 300, (300, 20))
    content = frame(features, np.arange(300) % 2).to_csv(index=False, sep=";", decimal=mark)
    assert_array_equal(load(content).references, features)


def test_labels_stay_as_written(load):
    labels = ["NA", "007", "7", "None", "nan", "1.0", "=1+1", 'a "b", c', "TRUE", "null", "#1", "[b\0ld]"] * 2
    assert load(frame(X, labels).to_csv(index=False)).labels.tolist() == labels
    assert load(frame(X, ["007", "07", "1.50"] * 8).to_csv(index=False)).labels.tolist() == ["007", "07", "1.50"] * 8


def test_a_class_called_y_is_not_a_header(load):
    labels = ["y", "n"] * 12
    assert load(frame(X, labels).to_csv(index=False, header=False)).labels.tolist() == labels


def test_truth_values_are_features(load):
    dataset = load(frame(X, y).assign(wild=codes == 1).to_csv(index=False))
    assert_array_equal(dataset.references, np.c_[X, codes == 1])


@pytest.mark.parametrize("block", [200, 1 << 20])
@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf", "1e999", "#DIV/0!", "12 kg", "1_0"])
@pytest.mark.parametrize("row", [0, 20])
def test_a_bad_cell_is_named_by_line_and_column(cell, row, block, load, monkeypatch):
    monkeypatch.setattr(source, "_LARGEST_BLOCK", block)
    with pytest.raises(ValueError, match=rf"line {row + 4}, column 2 \('f1'\) of a\.csv"):
        load("Title\n\n" + CLEAN.replace(repr(float(X[row, 1])), cell))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1,2,elk\n", "line 26 of a.csv has 3 cells, but the table has 4"),
        (CLEAN + "1,2,3,4,elk\n", "line 26 of a.csv has 5 cells"),
        (CLEAN + "1,2,3,elk,,4\n", "line 26 of a.csv has 6 cells"),
        ("1.5,2.5,elk\n" + BODY, "line 1 of a.csv has 3 cells"),
        (CLEAN + '1,2,3,"elk\n1,2,3,elk\n', "quote that opens on line 26"),
        (frame(X, y).assign(z=[1.5] + [None] * 23).to_csv(index=False, na_rep="NA"), "line 3, column 5 .* 'NA'"),
        (CLEAN + "1,2,3,\n", r"line 26, column 4 \('label'\) of a.csv is empty"),
        (european(CLEAN) + "1.234;2;3;elk\n", "line 26, column 1 .* `decimal"),
        (european(CLEAN).replace(";", ","), "line 2 of a.csv has 7 cells|line 2, column"),
        (f"{HEADER}\ncm,cm,kg,-\n{BODY}", "line 2, column 1 .* 'cm'"),
        (each_line(CLEAN, lambda row, line: line.replace(",", " kg,", row > 0)), "line 2, column 1 .* kg"),
        ("n/a,1.5,2.5,owl\n" + BODY, "line 1 .* 'n/a' in column 1; give `header=True` or `header=False`"),
        ("400,410,420,430\n" + frame(X, codes).to_csv(index=False, header=False), "`header=True` or `header=False`"),
        ("2019,2020,2021,tree\n" + BODY, "line 1 .* no other row has any of its cells; give `header=True`"),
        (HEADER, "no rows of numbers"),
        ("\n \n", "is empty"),
        (CLEAN.encode("utf-16"), "not utf-8 text.*`encoding`"),
        (CLEAN.encode("cp1252"), "not utf-8 text.*`encoding`"),
        (
            CLEAN.replace("f0", "class").replace(repr(float(X[0, 0])), "1"),
            "candidates: 'class', 'label'.*`label_column`",
        ),
        (frame(X, y).rename(columns={"label": "kind"}).assign(site=codes).to_csv(), "candidates: 'kind', 'site'"),
        (frame(X.round(), codes).to_csv(index=False, header=False), "candidates: column 1, .*column 4"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_that_is_wrong_or_ambiguous(content, message, load):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_flags_settle_what_is_ambiguous(load):
    assert load(CLEAN.encode("utf-16"), encoding="utf-16").labels.tolist() == y.tolist()
    numbers = "400,410,420,430\n" + frame(X, codes).to_csv(index=False, header=False)
    assert len(load(numbers, header=True, label_column="430").labels) == 24
    assert len(load(numbers, header=False, label_column="-1").labels) == 25
    grouped = "a;b;label\n1,234;5;x\n2,500;6;x\n"
    with pytest.raises(ValueError, match=r"line 2, column 1 .* '1,234'.*`decimal"):
        load(grouped)
    assert load(grouped, decimal=",").references[:, 0].tolist() == [1.234, 2.5]
    assert load(grouped, decimal=".").references[:, 0].tolist() == [1234, 2500]


def test_a_second_column_of_classes_is_not_a_feature(load):
    dataset = load(frame(X, y).assign(target=codes).to_csv(index=False), label_column="label")
    assert_array_equal(dataset.references, X)
    assert "left out 'target' (labels)" in dataset.notes[0]


def test_a_coordinate_called_y_is_a_feature(load):
    assert load("x,y,z,label\n" + BODY).feature_names == ("x", "y", "z")


def test_identifiers_never_become_features_unnoticed(load):
    features, labels = sample(rows=40, width=3)
    table = frame(features, labels)
    assert "left out 'user_id' (identifiers)" in load(table.assign(user_id=labels).to_csv(index=False)).notes[0]
    counted = table.assign(n=np.arange(40)[::-1]).to_csv(index=False)
    assert "left out 'n' (row numbers)" in load(counted).notes[0]
    assert load(counted, keep=("n",)).references.shape == (40, 4)
    serial = table.assign(serial=np.arange(40) ** 2 + 5000).to_csv(index=False)
    with pytest.warns(UserWarning, match="'serial' .* identifier"):
        assert load(serial).references.shape == (40, 4)
    assert load(serial, id_column="SERIAL").ids[:2].tolist() == ["5000", "5001"]
    assert_array_equal(load(serial, drop=("serial",)).references, features)
    with pytest.raises(ValueError, match=r"no column 'cereal'; give `drop` .* 'serial'"):
        load(serial, drop=("cereal",))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_spreadsheets_dates_never_become_a_feature_unnoticed(load):
    content = frame(X, y).assign(seen=45_300 + np.arange(24) % 4).to_csv(index=False)
    with pytest.warns(UserWarning, match="'seen' .* could be a spreadsheet's dates"):
        load(content)
    assert load(content, keep=["seen"]).references.shape == (24, 4)


@pytest.mark.parametrize(
    "top", ["", "Trees\n\nlabel,v\n", "sep=,\nlabel,v\n", "Exported,2024-01-03\nlabel,v\n", "about,\nlabel,v\n"]
)
def test_a_list_without_brackets_keeps_its_first_number_under_any_title(top, load):
    rows = np.c_[X, X]
    lines = [f"{'abc'[code - 1]},{' '.join(map(str, row))}\n" for code, row in zip(codes, rows.tolist(), strict=True)]
    dataset = load(top + "".join(lines))
    assert_array_equal(dataset.references, rows)
    assert set(dataset.labels) == set("abc")


def test_a_decimal_comma_beside_many_whole_numbers_starts_no_list(load):
    rows = np.c_[X[:, :1], np.arange(24 * 20).reshape(24, 20) % 7]
    lines = [f"{'abc'[row % 3]},{rows[row, 0]},{','.join(map('{:.0f}'.format, rows[row, 1:]))}\n" for row in range(24)]
    assert_array_equal(load(european("".join(lines))).references, rows)


def test_a_flag_names_one_column_by_name_or_else_by_number(load):
    assert_array_equal(load(SAVED_AS["numbers for names"], drop=("1",)).references, X[:, [0, 2]])
    assert_array_equal(load(SAVED_AS["label first"], drop=("-1",)).references, X[:, :2])
    assert load("a,A,b,label\n" + BODY, drop=("A",)).feature_names == ("a", "b")


@pytest.mark.parametrize("file", ["a.csv", "a.npz"])
def test_keeping_one_column_hides_no_other_identifier(file, tmp_path):
    features, labels = sample(rows=40, width=3)
    features = np.c_[features, np.arange(40) ** 2, np.arange(40) ** 3]
    frame(features, labels).to_csv(tmp_path / "a.csv", index=False)
    np.savez(tmp_path / "a.npz", X=features, y=labels)
    with pytest.warns(UserWarning, match=r"'f4'|column 5") as caught:
        dataset = load_dataset(tmp_path / file, keep=("4",), drop=("1",), test_size=0)
    assert len(caught) == 1
    assert_array_equal(dataset.references, features[:, 1:])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_columns_are_matched_by_name(suffix, tmp_path):
    def queries(table):
        getattr(table, f"to_{suffix}")(tmp_path / f"a.{suffix}")
        return read_data(tmp_path / f"a.{suffix}", like=Data.of(frame(X, y).iloc[:, :3])).references

    table = frame(X, y).assign(extra=1.5)
    assert_array_equal(queries(table.iloc[:, ::-1].rename(columns=str.upper)), X)
    assert_array_equal(queries(table.iloc[:1]), X[:1])
    assert_array_equal(queries(pd.DataFrame(X, columns=["0", "1", "2"])), X)
    with pytest.raises(ValueError, match="lacks 1 of the references' 3 features: 'f1'"):
        queries(table.drop(columns="f1"))


def test_few_headerless_queries_lose_their_row_numbers(tmp_path):
    pd.DataFrame(X[:3]).to_csv(tmp_path / "a.csv", header=False)
    assert_array_equal(read_data(tmp_path / "a.csv", like=Data.of(X)).references, X[:3])


RENTS = "rent;size;label\n2.626;-0,13;a\n2.092;0,64;b\n688;-0,54;a\n1.075;1,5;b\n"


@pytest.mark.parametrize("content", [RENTS, RENTS.replace("688", "1.688"), re.sub(r",\d+", "", RENTS)])
def test_thousands_marks_are_never_read_as_decimals(content, load):
    as_target = {"task": "regression", "label_column": "rent"}
    assert load(content, decimal=",").references[:2, 0].tolist() == [2626, 2092]
    assert load(content, decimal=",", **as_target).labels[:2].tolist() == [2626, 2092]
    for options in ({}, as_target):
        with pytest.raises(ValueError, match=r"line 2, column 1 .* '2.626'.*`decimal`"):
            load(content, **options)


def test_three_decimals_are_decimals_where_nothing_speaks_against_it(load):
    assert load("a,label\n2.626,x\n2.092,y\n3,x\n").references[0, 0] == 2.626
    assert load("a,b,label\n2.626,0.5,x\n688,1.5,y\n").references[0, 0] == 2.626
    assert load('a,b,labels\n2.626,1,"1,2"\n1.5,5,3\n', task="multilabel").references[0, 0] == 2.626
    assert load("a;y\n0,5;1,234\n1,5;2,345\n", task="regression").labels[0] == 1.234


def test_a_workbooks_own_numbers_have_no_thousands_marks(tmp_path):
    pd.DataFrame({"a": [2.626, "0,5"], "b": [1.125, 2.375], "label": ["x", "y"]}).to_excel(tmp_path / "a.xlsx")
    assert load_dataset(tmp_path / "a.xlsx", decimal=",", split=False).references.tolist()[0] == [2.626, 1.125]


@pytest.mark.parametrize("block", [200, 1 << 20])
@pytest.mark.parametrize("later", ['said "great" about', 'the end"', "no quote"])
def test_a_stray_quote_swallows_no_rows(later, block, load, monkeypatch):
    monkeypatch.setattr(source, "_LARGEST_BLOCK", block)
    table = frame(X, y).assign(remark=["fine"] * 3 + ['"cut off'] + [later] * 20)
    for columns in (table.columns, table.columns[::-1]):
        assert load(table[columns].to_csv(index=False, sep="\t", quoting=3)).labels.tolist() == y.tolist()
    if later != 'the end"':  # with commas, that is a cell of several lines
        with pytest.raises(ValueError, match="quote that opens on line 5"):
            load(table.to_csv(index=False, quoting=3))


def test_quoted_cells_may_hold_tabs_and_line_ends(load):
    table = frame(X, y).assign(remark=["one\ntwo", "a\tb", '"c" d'] * 8)
    assert_array_equal(load(table.to_csv(index=False, sep="\t")).references, X)


@pytest.fixture
def queries(tmp_path):
    def queries(content, like, **options):
        (tmp_path / "q.csv").write_text(content)
        return read_data(tmp_path / "q.csv", like=like, **options)

    return queries


def test_a_query_without_any_value_keeps_its_place(queries):
    table = pd.DataFrame({"a": [0.5, None, 1.5, None], "b": [2.5, None, 3.5, None]})
    assert len(queries(table.to_csv(index=False), Data.of(table, missing="median")).training) == 3
    assert "line 3" in queries(table.to_csv(index=False), Data.of(table.dropna())).notes[0]
    with pytest.raises(ValueError, match=r"line 3, column 1 .* is empty"):
        queries(table[["a"]].to_csv(index=False), Data.of(table[["a"]].dropna()))


@pytest.mark.parametrize("names", [["400.5", "410.5"], ["9", "7", "2"], ["400 nm", "410 nm", "420 nm"], [0, 1]])
def test_the_references_names_are_no_query(names, queries):
    table = pd.DataFrame(X[:, : len(names)], columns=names)
    for separator in ",\t":
        assert_array_equal(queries(table.to_csv(index=False, sep=separator), Data.of(table)).references, table)


@pytest.mark.parametrize("header", [True, False])
def test_a_first_row_without_numbers_is_no_header(header, load):
    table = frame(X, y).rename(columns={"label": "kind"})
    table.iloc[0, :3] = np.nan
    assert load(table.to_csv(index=False, header=header), missing="median").references.shape == (24, 3)
    assert len(load(table[["f0", "kind"]].to_csv(index=False, header=header), missing="median").labels) == 24
    with pytest.raises(ValueError, match=r"'n\.d\.'"):
        load(table.to_csv(index=False, header=header, na_rep="n.d."))
    named = table.assign(kind=[f"tree {row}" for row in range(24)]).to_csv(index=False)
    assert load(named, missing="median", need_labels=False).references.shape == (24, 3)


def test_decimal_commas_part_no_narrow_table(load, queries):
    narrow = "".join(f"{-(row % 2)},{1257 + row};{row % 5};{row % 2}\n" for row in range(8))
    for content in (narrow, narrow.replace(";0\n", ";a\n").replace(";1\n", ";b\n")):
        assert load(content, label_column="-1").references[0].tolist() == [0.1257, 0]
    like = Data.of(pd.DataFrame({"x": [0.5, 1.5]}))
    assert queries("x\n0,1035\n0,2246\n1,7000\n", like).references[0, 0] == 0.1035
    assert queries("0,1035\n0,2246\n1,7000\n", like, decimal=",").references[0, 0] == 0.1035


@pytest.mark.parametrize("offset", [0, 5])
def test_a_nameless_feature_is_not_taken_for_the_labels(offset, load, queries):
    table = frame(X, codes).assign(f2=codes[::-1] + offset)
    like = load(table.to_csv(index=False, header=False), label_column="4", drop=["1"]).training
    with pytest.raises(ValueError, match="has 3 features, but the references have 2"):
        queries(table.iloc[:, :3].to_csv(index=False, header=False), like)
    unlabelled = queries(table.iloc[:, :3].to_csv(index=False, header=False), like, drop=["1"])
    assert_array_equal(unlabelled.references, like.rows)


@pytest.mark.parametrize("form", ["%m.%Y", "%Y.%m.%d", "%Y-%m-%d %H:%M:%S UTC", "quarters", "unpadded"])
def test_times_sort_as_times(form, load):
    days = pd.date_range("2021-01-01", periods=24, freq="QS")
    written = {"quarters": days.to_period("Q"), "unpadded": [f"{day.year}.{day.month}" for day in days]}
    table = frame(X, y).assign(date=written.get(form, days.strftime(form)))
    assert_array_equal(load(table[::-1].to_csv(index=False), time_column="date").references, X)
    with pytest.raises(ValueError, match="write the year first"):
        load(table.assign(date=days.strftime("%d%m%Y")).to_csv(index=False), time_column="date")


@pytest.mark.parametrize("separator", " \t")
def test_rs_side_file_has_no_name_above_its_row_names(separator, tmp_path):
    (tmp_path / "a.txt").write_text('"x"\n' + "".join(f'"{row + 1}"{separator}"s{row // 2}"\n' for row in range(6)))
    side = source.Source(path=tmp_path / "a.txt", is_table=lambda rows, _: len(rows[1]) == 2)
    assert open_text(side).names == ["", "x"]


def test_sentences_are_not_split_at_their_one_comma(load):
    texts = ["Hello there, my card is lost", "I paid twice, please refund it", "When it came, the box was empty"]
    assert load("\n".join(texts), need_labels=False).training.items.tolist() == texts
    tagged = "".join(f"red fox, seen near the {place}\n" for place in ("old mill", "river", "road"))
    assert load(tagged, need_labels=False).training.items[0] == "seen near the old mill"


@pytest.mark.parametrize("separator", ",\t ")
def test_three_decimals_beside_hundreds_are_thousands_only_with_a_final_zero(separator, load):
    content = "rent,rooms,label\n2.626,2,a\n688,1,b\n2.092,3,a\n".replace(",", separator)
    assert load(content).references[:, 0].tolist() == [2.626, 688, 2.092]
    assert load(content, task="regression", label_column="rent").labels.tolist() == [2.626, 688, 2.092]
    with pytest.raises(ValueError, match="decimals or for thousands"):
        load(content.replace("2.092", "2.090"))


def test_decimal_years_are_numbers(load):
    years = [f"{2000 + row // 3}.{25 * (row % 3 + 1)}" for row in range(24)]
    assert_array_equal(load(frame(X, y).assign(t=years)[::-1].to_csv(index=False), time_column="t").references, X)


@pytest.mark.parametrize("options", [{"groups": "site"}, {"drop": ["site"]}, {}])
def test_a_y_is_the_target_if_no_feature_follows(options, load):
    table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "site" if options else "id": np.arange(24) // 2})
    assert_array_equal(load(table.to_csv(index=False), task="regression", **options).labels, X[:, 1])


def test_a_first_row_that_is_taken_for_pandas_header_is_told_of(queries):
    assert "`header=False`" in queries("0,1\n0.1,0.995\n0.2,0.98\n", None).notes[0]


def test_a_remembered_name_of_features_does_not_take_a_column_of_words(queries, tmp_path):
    np.savez(tmp_path / "a.npz", X=-X, text=X, y=y)
    like = load_dataset(tmp_path / "a.npz", features="text").training
    assert_array_equal(queries(frame(X, y).assign(text="a remark").to_csv(index=False), like).references, X)
