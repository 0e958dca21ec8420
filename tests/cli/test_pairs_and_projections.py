"""``eval-pairs``, ``neighbors --mutual``, and the commands that take a projection."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

RNG = np.random.default_rng(0)
LABELS = np.arange(80) % 10
ROWS, QUERIES = RNG.normal(size=(10, 4))[LABELS] + 0.5 * RNG.normal(size=(2, 80, 4))
NAMES = np.array([f"item-{row}" for row in range(80)])
PROJECTION = mk.learn(ROWS, LABELS, "whiten")


@pytest.fixture(autouse=True)
def files(folder):
    np.savez("data.npz", X_train=ROWS, y_train=LABELS, X_test=QUERIES, y_test=LABELS)
    np.savez("rows.npz", X=ROWS, y=LABELS, id=NAMES)
    np.save("queries.npy", QUERIES)
    PROJECTION.save("projection.npz")
    mk.Pipeline(PROJECTION, "manhattan", k=1).fit(
        mk.load_dataset("rows.npz", split=False, id_column="id").training
    ).save("model.npz")


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--metric cosine", {"metric": "cosine"}),
        ("--model projection.npz", {"projection": PROJECTION}),
        ("--model model.npz", {"projection": PROJECTION, "metric": "manhattan"}),
    ],
)
def test_the_test_rows_get_the_librarys_scores(flags, settings):
    found = json.loads(run(f"eval-pairs data.npz {flags} --far 0.02 --far 0.01 --json -").stdout)
    assert found["at_far"] == mk.evaluate_pairs(QUERIES, LABELS, far=[0.02, 0.01], **settings).record()["at_far"]
    assert "At a FAR of 0.02" in found["verdict"]


def test_stated_pairs_go_by_identifier():
    pairs = RNG.integers(80, size=(300, 2))
    alike = LABELS[pairs[:, 0]] == LABELS[pairs[:, 1]]
    np.savetxt("pairs.csv", np.c_[NAMES[pairs], alike], "%s", ",")
    shown = run("eval-pairs rows.npz --id-column id --pairs-file pairs.csv").stdout
    assert f"{100 * mk.evaluate_pairs(ROWS, pairs=pairs, similar=alike).eer.value:.2f}%" in shown


@pytest.mark.slow
def test_the_report_has_both_charts():
    run("eval-pairs data.npz --report page.html")
    page = Path("page.html").read_text("utf-8")
    assert "ROC curve" in page and "Precision against recall" in page


def test_mutual_neighbours_are_the_librarys_matches():
    found = mk.match(PROJECTION.transform(ROWS), PROJECTION.transform(QUERIES), metric="manhattan")
    lines = [line.split(",") for line in run("neighbors model.npz queries.npy --mutual").stdout.splitlines()[1:]]
    assert [(int(line[0]), line[2]) for line in lines] == list(zip(found.queries, NAMES[found.references], strict=True))


def test_a_saved_projection_maps_rows_alike_and_knows_what_it_learned_from():
    loaded = mk.load("projection.npz")
    assert np.array_equal(loaded.transform(QUERIES), PROJECTION.transform(QUERIES)) and loaded.notes == PROJECTION.notes
    with pytest.raises(ValueError, match="was learned from 80 of the 80 test rows"):
        mk.evaluate(QUERIES, LABELS, ROWS, LABELS, projection=loaded, k=1)


def test_a_projection_exports_itself():
    runtime = pytest.importorskip("onnxruntime")
    PROJECTION.export("python.onnx", dtype="float64")
    assert "distance: euclidean" in run("export projection.npz -o command.onnx --dtype float64").stdout
    assert Path("python.onnx").read_bytes() == Path("command.onnx").read_bytes()
    (mapped,) = runtime.InferenceSession("python.onnx").run(None, {"rows": QUERIES})
    np.testing.assert_allclose(mapped, PROJECTION.transform(QUERIES), atol=1e-12)


@pytest.mark.parametrize(
    ("source", "more"), [("model.npz", {"label": LABELS.tolist()}), ("projection.npz rows.npz --id-column id", {})]
)
def test_parquet_holds_ids_and_embeddings_and_the_references_labels(source, more):
    run(f"transform {source} -o out.parquet --float32")
    table = pq.read_table("out.parquet")
    assert table.drop_columns("embedding").to_pydict() == {"id": NAMES.tolist(), **more}
    assert np.array_equal(table["embedding"].to_pylist(), PROJECTION.transform(ROWS).astype(np.float32))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval-pairs data.npz --far 0.0001", "takes 30,000 unlike pairs"),
        ("eval-pairs rows.npz --model model.npz", "learned from 80 of the 80 rows"),
        ("eval-pairs data.npz --model model.npz --metric cosine", "leave out --metric"),
        ("neighbors rows.npz --mutual", "give QUERIES too"),
        ("neighbors rows.npz queries.npy --mutual --k 2", "leave out --k"),
        ("transform projection.npz", "give DATA too"),
        ("transform model.npz --id-column id", "leave out --id-column"),
        *((f"{name} projection.npz queries.npy", "is a projection") for name in ("predict", "neighbors")),
        ("export projection.npz -o index.faiss", "is a projection"),
    ],
)
def test_bad_input_ends_with_one_message(line, message):
    result = run(line)
    assert result.exit_code != 0 and message in result.stderr and not result.stdout


@pytest.mark.parametrize("flags", ["", "--model projection.npz"])
def test_stated_pairs_find_identifiers_and_labels_as_learn_does(flags):
    """The identifiers could pass for row numbers."""
    ids = np.arange(80)[::-1] * 7 % 80
    table = np.c_[ids, LABELS, QUERIES]
    np.savetxt("new.csv", table, ["%d"] * 2 + ["%.17g"] * 4, ",", header="id,label,a,b,c,d", comments="")
    pairs = np.r_[np.c_[0:40:2, 10:50:2], np.c_[0:70, 3:73]]
    similar = LABELS[pairs[:, 0]] == LABELS[pairs[:, 1]]
    np.savetxt("pairs.txt", np.c_[ids[pairs], similar], "%d")
    found = json.loads(run(f"eval-pairs new.csv --pairs-file pairs.txt {flags} --json -").stdout)
    expected = mk.evaluate_pairs(
        QUERIES, LABELS, pairs=pairs, similar=similar, projection=PROJECTION if flags else None
    )
    assert found["auc"] == pytest.approx(expected.auc._asdict())
