import csv

import naive
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import metricknn as mk
from metricknn.cli import main

ROWS, QUERIES = np.split(np.random.default_rng(0).normal(size=(36, 4)).round(3), [30])
LABELS = np.array(["=ash", "birch", "cedar"])[np.arange(30) % 3]


def run(*arguments, fails=False):
    result = CliRunner().invoke(main, ["neighbors", *map(str, arguments)], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def column(text, name, kind=str):
    return [kind(line[name]) for line in csv.DictReader(text.splitlines())]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", ROWS)
    np.save("queries.npy", QUERIES)
    return tmp_path


def test_rows_without_labels_among_themselves():
    text = run("rows.npy").stdout
    table = naive.without_own_group(naive.distances(ROWS, ROWS))
    assert text.startswith("row,rank,neighbor,distance\n")
    assert column(text, "row", int) == np.repeat(np.arange(30), 10).tolist()
    assert column(text, "rank", int) == list(range(1, 11)) * 30
    assert column(text, "neighbor", int) == naive.ranking(table, 10).ravel().tolist()
    assert column(text, "distance", float) == pytest.approx(np.sort(table)[:, :10].ravel(), rel=1e-14)


def test_a_table_gives_its_identifiers_and_labels_as_text(folder):
    lines = [f"doc{row},{LABELS[row]},{','.join(map(str, values))}" for row, values in enumerate(ROWS)]
    (folder / "rows.csv").write_text("\n".join(["id,label,a,b,c,d", *lines]))
    run(
        "rows.csv",
        "--id-column",
        "id",
        "--label-column",
        "label",
        "--k",
        2,
        "--metric",
        "l1",
        "--norm",
        "l2",
        "-o",
        "out.csv",
    )
    text = (folder / "out.csv").read_text()
    order = naive.ranking(
        naive.without_own_group(naive.distances(naive.unit(ROWS), naive.unit(ROWS), "manhattan")), 2
    ).ravel()
    assert column(text, "neighbor") == [f"doc{row}" for row in order]
    assert column(text, "label") == [label.replace("=", "'=") for label in LABELS[order]]
    (folder / "queries.csv").write_text("d,c,b,a\n" + ",".join(map(str, ROWS[4, ::-1])))
    assert column(run("rows.csv", "queries.csv", "--label-column", "label", "--k", 1).stdout, "label") == ["birch"]


def test_a_radius_and_a_split_file():
    np.savez("split.npz", X_train=ROWS, y_train=LABELS, X_test=QUERIES, y_test=LABELS[:6])
    text = run("split.npz", "--radius", 1.5).stdout
    pairs = sorted(zip(column(text, "row", int), column(text, "neighbor", int), strict=True))
    assert pairs == list(map(tuple, np.argwhere(naive.distances(ROWS, QUERIES) <= 1.5)))
    nothing = run("rows.npy", "--radius", 0)
    assert nothing.stdout == "row,rank,neighbor,distance\n"
    assert "raise --radius" in nothing.stderr


def test_a_model_keeps_its_transforms_and_its_ids():
    mk.Pipeline("zscore", k=1).fit(ROWS, LABELS).remove([0]).save("model.npz")
    references, queries = ((rows - ROWS.mean(axis=0)) / ROWS.std(axis=0) for rows in (ROWS[1:], QUERIES))
    text = run("model.npz", "queries.npy", "--k", 3).stdout
    assert (
        column(text, "neighbor", int) == (1 + naive.ranking(naive.distances(references, queries), 3)).ravel().tolist()
    )
    assert column(run("model.npz", "--k", 1).stdout, "id", int) == list(range(1, 30))
    assert "leave out --metric" in run("model.npz", "--metric", "cosine", fails=True).stderr


def test_a_sparse_file():
    rows = sparse.random_array((40, 300), density=0.05, format="csr", random_state=0)
    sparse.save_npz("sparse.npz", rows)
    table = naive.without_own_group(naive.distances(rows.toarray(), rows.toarray()))
    assert column(run("sparse.npz", "--k", 2).stdout, "neighbor", int) == naive.ranking(table, 2).ravel().tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--k", 3, "--radius", 1], "not both"),
        (["--k", 30], "lower --k"),
        (["--radius", -1], "--radius must be a number from 0 up"),
        (["--radius", 9, "--memory", "20KB"], "lower --radius"),
    ],
)
def test_refusals_leave_no_file(arguments, message, folder):
    assert message in run("rows.npy", *arguments, "-o", "out.csv", fails=True).stderr
    assert not (folder / "out.csv").exists()
