"""A column of embeddings is read whenever all its numbers are there, and refused when they are lost."""

import base64
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from metricknn import load_dataset
from metricknn.data.sparse import is_sparse

LABELS = ["elk", "fox", "owl"] * 4
TOKENS = [5, 9, 7, 7] * 3


def rows(width):
    return np.random.default_rng(width).integers(-999, 999, (12, width)) / 256


def joined(row, separator=", ", item="{}"):
    return separator.join(item.format(value) for value in row.tolist())


PRINTED = {
    "numpy": str,
    "numpy's repr": lambda row: repr(row).replace("])", "], dtype=float32)"),
    "a batch of one": lambda row: str(row[None]),
    "numpy scalars": lambda row: str(list(row)),
    "a list of arrays": lambda row: str([row]),
    "torch": lambda row: f"tensor([[{joined(row)}]], device='cuda:0',\n       grad_fn=<AddmmBackward0>)",
    "tensorflow": lambda row: f"tf.Tensor(\n{row}, shape=({len(row)},), dtype=float32)",
    "tensorflow's repr": lambda row: f"<tf.Tensor: shape=({len(row)},), dtype=float32, numpy=\n{row!r}>",
    "escaped line ends": lambda row: str(row).replace("\n", "\\n"),
    "bytes": lambda row: str(str(row.tolist()).encode()),
    "pgvector's sparse form": lambda row: f"{dict(enumerate(row.tolist(), 1))}/{len(row)}".replace(" ", ""),
    "tuple": lambda row: f"({joined(row)})",
    "postgres": lambda row: "{" + joined(row, ",") + "}",
    "R": lambda row: f"c({joined(row)})",
    "Julia": lambda row: f"Float32[{joined(row)}]",
    "MATLAB": lambda row: f"[{joined(row, ';')}]",
    "quoted items": lambda row: str(list(map(str, row))),
    "commas": lambda row: joined(row, ","),
    "spaces": lambda row: joined(row, " "),
    "semicolons": lambda row: joined(row, ";"),
    "bars": lambda row: joined(row, "|"),
    "decimal commas": lambda row: f"[{joined(row, '; ')}]".replace(".", ","),
    "a JSON record": lambda row: json.dumps({"object": "embedding", "index": 0, "embedding": row.tolist()}),
    "a Python record": lambda row: str({"type": 1, "size": None, "indices": None, "values": row}),
    "Spark's sparse form": lambda row: f"({len(row)},{list(range(len(row)))},{row.tolist()})",
}
LOST = {
    "numpy": lambda row: np.array2string(row, threshold=10),
    "torch": lambda row: f"tensor([{joined(row[:3])},  ..., {joined(row[-3:])}])",
    "pandas": lambda row: f"[{joined(row)}"[:70] + "...",
    "a spreadsheet's limit": lambda row: f"[{joined(row)}"[:200],
    "whole numbers": lambda row: np.array2string((row * 256).astype(int), threshold=10),
    "a series": lambda row: str(pd.Series(row)),
    "an address": lambda row: f"[F@{hash(row[0]) % 2**32:x}",
    "base64": lambda row: base64.b64encode(row.tobytes()).decode(),
    "hexadecimal": lambda row: row.tobytes().hex(),
    "printed bytes": lambda row: str(row.tobytes()),
}


def table(path, cells, name="embedding", **options):
    frame = pd.DataFrame({"tokens": TOKENS, "label": LABELS, name: cells})
    frame.to_csv(path, index=False, **options) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


def whole(path, **options):
    return load_dataset(path, test_size=0, **options)


@pytest.mark.parametrize(("width", "name", "separator"), [(3, "embedding", ","), (8, "e5", "\t"), (384, "out", ",")])
@pytest.mark.parametrize("form", PRINTED)
def test_a_printed_embedding(form, width, name, separator, tmp_path):
    dataset = whole(table(tmp_path / "a.csv", [PRINTED[form](row) for row in rows(width)], name, sep=separator))
    assert_array_equal(dataset.references, rows(width))
    assert dataset.labels.tolist() == LABELS


@pytest.mark.parametrize("file", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("form", LOST)
def test_lost_numbers_are_refused(form, file, tmp_path):
    path = table(tmp_path / file, [LOST[form](row) for row in rows(64)])
    with pytest.raises(ValueError, match=r"'embedding'.*export"):
        whole(path)
    assert whole(path, drop=["embedding"]).feature_names == ("tokens",)


@pytest.mark.parametrize("form", ["numpy", "torch", "pandas", "a spreadsheet's limit"])
def test_lost_numbers_are_refused_under_any_name_and_in_any_row(form, tmp_path):
    cells = [LOST[form](row) for row in rows(64)]
    with pytest.raises(ValueError, match=r"line 2, column 3 \('out'\)"):
        whole(table(tmp_path / "a.csv", cells, "out"))
    with pytest.raises(ValueError, match=r"line 13, column 3 \('out'\)"):
        whole(table(tmp_path / "a.csv", [*map(str, rows(64)[:11].tolist()), cells[11]], "out"))


@pytest.mark.parametrize("form", ["base64", "hexadecimal", "printed bytes"])
def test_spelled_bytes_are_refused_under_any_name(form, tmp_path):
    with pytest.raises(ValueError, match=r"line 2, column 3 \('out'\) .* bytes of no stated type"):
        whole(table(tmp_path / "a.csv", [LOST[form](row) for row in rows(64)], "out"))


def test_hashes_and_sequences_of_letters_are_no_embedding(tmp_path):
    hashes = [row.tobytes().hex() for row in rows(8)]
    bases = ["".join("ACGT"[int(value * 256) % 4] for value in row) for row in rows(300)]
    for cells in (hashes, bases):
        assert whole(table(tmp_path / "a.csv", cells, "out")).feature_names == ("tokens",)


def test_a_sparse_vector_without_its_size_is_refused(tmp_path):
    cells = [{"indices": [3, 70], "values": row} for row in rows(2).tolist()]
    with pytest.raises(ValueError, match="without its size"):
        whole(table(tmp_path / "a.parquet", cells, "out"))


NESTED = {
    "a batch of one": lambda row: [row],
    "a grid": lambda row: [row[:4], row[4:]],
    "text": str,
    "items as text": lambda row: list(map(str, row)),
    "Spark's dense vector": lambda row: {"type": 1, "size": None, "indices": None, "values": row},
    "Spark's sparse vector": lambda row: {"type": 0, "size": 8, "indices": [*range(8)][::-1], "values": row[::-1]},
    "a record": lambda row: {"model": "e5", "values": row},
    "a response": lambda row: {"data": [{"index": 0, "embedding": row}]},
    "wrapped items": lambda row: {"list": [{"element": value} for value in row]},
    "a typed array": lambda row: {str(place): value for place, value in enumerate(row)},
}


@pytest.mark.parametrize("form", NESTED)
def test_a_nested_embedding(form, tmp_path):
    records = [
        {"tokens": tokens, "label": label, "out": NESTED[form](row)}
        for tokens, label, row in zip(TOKENS, LABELS, rows(8).tolist(), strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    for path in tmp_path.iterdir():
        found = whole(path).references
        assert_array_equal(found, rows(8))
        assert is_sparse(found) == ("sparse" in form)


def test_bytes_of_one_length_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'out'.* in place of a list of numbers"):
        whole(table(tmp_path / "a.parquet", [row.tobytes() for row in rows(64)], "out"))


def test_many_columns_of_numbers_outrank_what_only_looks_like_an_embedding(tmp_path):
    shares = [str(tuple(row)) for row in rows(5).tolist()]
    pd.DataFrame(rows(16)).add_prefix("f").assign(label=LABELS, shares=shares).to_csv(tmp_path / "a.csv")
    assert_array_equal(whole(tmp_path / "a.csv").references, rows(16))
    assert_array_equal(whole(tmp_path / "a.csv", features="shares").references, rows(5))


def test_arrow_tensors(tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(rows(8).reshape(12, 2, 4))
    pq.write_table(pa.table({"label": LABELS, "out": tensors}), tmp_path / "a.parquet")
    assert_array_equal(whole(tmp_path / "a.parquet").references, rows(8))


def test_a_vector_for_each_token_is_refused(tmp_path):
    cells = [[row.tolist()] * tokens for row, tokens in zip(rows(8), TOKENS, strict=True)]
    with pytest.raises(ValueError, match="pool the vectors of tokens"):
        whole(table(tmp_path / "a.parquet", cells, "out"))


@pytest.mark.parametrize(
    "cell",
    [
        "(51.5, -0.12)",
        "2024-03-05 10:00",
        "[[0, 3], [4, 9], [10, 12]]",
        "1;2;3",
        "['a']",
        "POLYGON ((0.5 1.5, 2.5 3.5, 4.5 0.5))",
        "[1] see...",
        "2, 4, 6...",
    ],
)
def test_other_cells_of_numbers_are_no_embedding(cell, tmp_path):
    assert whole(table(tmp_path / "a.csv", [cell] * 12, "remark")).feature_names == ("tokens",)
