import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.data.tasks import Classification, Multilabel
from metricknn.data.unlabelled import known_labels

ROWS = np.random.default_rng(0).normal(size=(30, 3))


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "b", "c"],
        [b"b", b"a", b"b", b"c"],
        [2.5, 0.5, 2.5, 1.0],
        [1, "1", 1, b"1"],
        [(1, 2), (1, 3), (1, 2), (0,)],
        [2**63 + 1, 2**63, 2**63 + 1, -1],
        np.array([[9], [3], [9], [5]]),
        pd.Series(["b", "a", "b", "c"], index=[3, 2, 1, 0], dtype="category"),
        pd.Series([9, 3, 9, 5], dtype="Int64"),
        pd.DataFrame({"label": ["b", "a", "b", "c"]}),
        np.array(["2024", "2020", "2024", "2021"], "datetime64[D]"),
    ],
)
def test_classes_are_numbered_by_first_appearance(labels):
    encoded = Labels.encode(labels)
    assert encoded.codes.tolist() == [0, 1, 0, 2]
    assert encoded.classes[encoded.codes].tolist() == (
        labels if isinstance(labels, list) else np.ravel(labels).tolist()
    )


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None],
        ["a", float("nan")],
        np.array([1, np.nan], np.float32),
        np.array([1, np.float32("nan")], object),
        pd.Series(["a", None], dtype="string"),
        pd.Series([1, None], dtype="Int64"),
        pd.Series(["a", None], dtype="category"),
        pd.Series(pd.to_datetime(["2020-01-01", None])),
        np.ma.array([1, 2], mask=[False, True]),
    ],
)
def test_a_missing_label_is_named(labels):
    with pytest.raises(ValueError, match="no value at row 1"):
        Labels.encode(labels)


def test_labels_of_the_wrong_shape():
    with pytest.raises(ValueError, match="argmax"):
        Labels.encode(np.eye(3))
    with pytest.raises(ValueError, match="2 values, but the features have 3 rows"):
        Labels.encode([1, 2], rows=3)
    with pytest.raises(TypeError, match=r"\[1, 2\] at row 0"):
        Labels.encode([[1, 2], [1]])


@pytest.mark.parametrize(
    ("known", "given", "codes"),
    [
        (["a", "b"], ["c", "b", "d", "c"], [2, 1, 3, 2]),
        (["a", "é"], ["é".encode(), b"a"], [1, 0]),
        ([7, 8], ["8", "7.0", "x"], [1, 0, 2]),
        (["7", "8"], [8.0, 7.0], [1, 0]),
        ([7, 8], [8.0, 7.5], [1, 2]),
        (["007", "7"], [7], [1]),
        (["007", "8"], ["7"], [2]),
        ([True, False], ["False", "True"], [1, 0]),
        ([1, "1"], ["1"], [1]),
        (["elk", "1", "-2"], ["-2.0", "1.0", "3.0"], [2, 1, 3]),
        (["1.0", "2.0"], ["2"], [1]),
        (["1", "1.0"], ["1.0"], [1]),
        (["1.1", "10"], ["1.10", "1"], [2, 3]),
        (["True", "False"], ["FALSE", "TRUE"], [1, 0]),
        ([True, False], ["false", "TRUE"], [1, 0]),
        (["true", "TRUE"], ["TRUE"], [1]),
        (["2", "10", "2.5"], ["2.500e+00", "1.000000000000000000e+01", "2.000e+00"], [2, 1, 0]),
        ([b"2.0", b"3.0"], ["3"], [1]),
        (["100000"], ["1e5"], [1]),
    ],
)
def test_test_labels_meet_their_classes_in_any_type(known, given, codes):
    assert Labels.encode(known).aligned(given).codes.tolist() == codes


@pytest.mark.parametrize(
    "ranked",
    [["-1", "2", "2.5", "10"], ["10", "2", "a"], [b"2", b"10"], ["10", "2", "nan"], [2**62, 2**62 + 1], [False, True]],
)
def test_order_is_numeric_only_if_all_look_like_numbers(ranked):
    assert Labels.encode(ranked[::-1]).order.tolist() == list(range(len(ranked)))[::-1]


def test_a_numpy_scalar_among_lists_of_labels_is_a_label():
    read = Multilabel.read([np.int64(5), [5, 7], None, np.nan])
    assert read.as_given().tolist() == [[5], [5, 7], [], []]


def test_truths_as_r_prints_them_mark_labels_by_their_places():
    assert Multilabel.read(["c(TRUE, FALSE)", "c(TRUE, TRUE)"]).marks.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize(
    "make",
    [
        pl.Series,
        pa.array,
        lambda cells: pd.Series(cells, dtype="Int64"),
        lambda cells: pd.DataFrame({"y": pd.array(cells, "Int64")}),
        lambda cells: pl.DataFrame({"y": cells}),
        lambda cells: pa.table({"y": cells}),
    ],
)
def test_whole_numbers_with_gaps_stay_whole(make):
    known, labels = known_labels(make([2**60 + 1, None, 3]), 3)
    assert known.tolist() == [0, 2] and repr(labels) == repr([2**60 + 1, 3])


@pytest.mark.parametrize("mark", [-1, "-1", -1.0])
def test_minus_one_on_most_rows_is_refused_beside_names(mark):
    with pytest.raises(ValueError, match="3 of the 5 labels are -1"):
        known_labels(np.array([mark, "cat", mark, "dog", mark], object), 5)


def test_minus_one_on_a_scale_is_a_class():
    assert len(known_labels([-1, -1, -1, -0.5, 0.5], 5)[0]) == 5


@pytest.mark.parametrize(
    "call",
    [
        lambda labels: mk.learn(ROWS, labels, "lda"),
        lambda labels: mk.evaluate(ROWS, labels),
        lambda labels: mk.evaluate(ROWS, ["a", "b"] * 15, -ROWS, labels),
        lambda labels: mk.study("distances", ROWS, labels),
        lambda labels: mk.Pipeline(k=1).fit(ROWS, labels),
        lambda labels: mk.Pipeline(k=1).fit(ROWS, ["a", "b"] * 15).add(-ROWS, labels),
    ],
)
def test_empty_text_is_refused_where_none_is(call):
    with pytest.raises(ValueError, match="empty label at row 2"):
        call(["a", "b", ""] * 10)


def test_a_model_that_has_empty_text_as_a_class_still_meets_it(tmp_path):
    mk.KNNClassifier(1).fit(ROWS, ["a", "b", ""] * 10).model_.save(tmp_path / "model.npz")
    model = mk.load(tmp_path / "model.npz")
    assert model.add(-ROWS[:1], [""]).predict(-ROWS[:1]).tolist() == [""]


@pytest.mark.parametrize(
    ("names", "count"),
    [("a b NA", 1), ("a ? null", 2), ("a b -1", 1), ("-1 0 1 2", 1), ("-1 0 1", 0), ("-1 1", 0), ("-2 -1 0 1", 0)],
)
def test_usual_marks_for_no_label_are_doubted(names, count):
    assert len(list(Classification.read(names.split()).doubts_of_marks())) == count
