import csv
import json
from pathlib import Path

import naive_evaluation as naive
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

pytestmark = pytest.mark.slow

NAMES = np.array(["<script>", "=1+1", "\x1b[2J"])
ROWS, CODES = naive.blobs(150, features=10, gap=6)
ROWS[149] = ROWS[2] + 1e-5
CODES[30] = 1
LABELS = NAMES[CODES]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", X=ROWS, y=LABELS)


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def csv_rows(name):
    with open(name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_audit_checks_every_row_in_the_terminal_a_csv_and_a_page():
    output = run("audit data.npz --values -o suspects.csv --report audit.html").stdout
    assert "Likely wrong: 1 of 150 labels (0.7%). Copies: 1 pair, 0 with clashing labels." in output
    assert "Least valuable rows" in output
    assert "\x1b" not in output
    lines = csv_rows("suspects.csv")
    found = mk.audit(ROWS, LABELS)
    assert [int(line["row"]) for line in lines] == found.ranking.tolist()
    assert [float(line["value"]) for line in lines] == found.values[found.ranking].tolist()
    assert [lines[0][name] for name in ("row", "label", "suggested", "suspect")] == ["30", "'=1+1", "<script>", "1"]
    assert int(lines[0]["neighbor_1"]) == naive.ranked(ROWS)[30][0]
    assert {line["row"]: line["copies"] for line in lines if line["copies"]} == {"2": "149", "149": "2"}
    page = Path("audit.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("<img") == 4


def test_audit_takes_a_metrics_settings():
    matrix = np.diag(np.arange(1.0, 11))
    np.save("matrix.npy", matrix)
    found = json.loads(run("audit data.npz --metric mahalanobis --matrix matrix.npy --json -").stdout)
    expected = mk.audit(ROWS * np.sqrt(matrix.diagonal()), LABELS)
    np.testing.assert_allclose(found["suspicion"], expected.suspicion, atol=1e-6)


def test_audit_names_rows_by_their_identifiers():
    frame = pd.DataFrame(ROWS).add_prefix("x").assign(label=CODES, id=[f"row-{number}" for number in range(150)])
    frame[:100].to_csv("train.csv", index=False)
    frame[100:].to_csv("test.csv", index=False)
    output = run("audit train.csv --test test.csv --id-column id -o suspects.csv").stdout
    assert "Leaks: 1 of 50 test rows; accuracy is 100.00% with them" in output
    lines = csv_rows("suspects.csv")
    assert lines[0]["row"] == "row-30"
    assert {line["row"]: line["test_copies"] for line in lines if line["test_copies"]} == {"row-2": "row-149"}
    record = json.loads(run("audit train.csv --test test.csv --id-column id --json -").stdout)
    assert (record["leaks"], record["query_ids"][49], record["values"]) == ([[49, 2]], "row-149", None)


def test_audit_splits_only_on_request_and_keeps_the_files_row_numbers():
    record = json.loads(run("audit data.npz --test-size 0.2 --json -").stdout)
    assert sorted(map(int, record["ids"] + record["query_ids"])) == list(range(150))
    assert len(record["query_ids"]) == 30


@pytest.fixture
def embeddings():
    rows, labels = naive.blobs(400, features=4, gap=2.5)
    np.savez("good.npz", X=rows, y=labels)
    np.savez("same.npz", X=rows[:, ::-1], y=labels.astype(str))
    np.savez("poor.npz", X=rows[:, 1:], y=labels)
    np.savez("shuffled.npz", X=rows[::-1], y=np.roll(labels, 1))


def test_compare_picks_on_training_rows_and_tests_on_one_split(embeddings, quick_maps):
    record = json.loads(run("compare poor.npz good.npz same.npz --metric euclidean --json - --report r.html").stdout)
    assert record["best"] == "good.npz"
    findings = [(found["baseline"], found["finding"]) for found in record["comparisons"]]
    assert findings == [("same.npz", "within noise"), ("poor.npz", "better")]
    alone = json.loads(run("eval poor.npz --json -").stdout)["results"][0]
    assert (record["results"][0]["name"], record["results"][0]["accuracy"]) == ("poor.npz", alone["accuracy"])
    assert "It is better than poor.npz" in Path("r.html").read_text(encoding="utf-8")


def test_compare_matches_identifiers_that_differ_in_type():
    table = pd.DataFrame(ROWS).add_prefix("f").assign(id=7 * np.arange(150), label=CODES).sort_values("label")
    table.to_csv("a.csv", index=False)
    table.to_parquet("same.parquet", index=False)
    table.sort_values(["label", "f0"]).to_parquet("moved.parquet", index=False)
    run("compare a.csv same.parquet --id-column id --metric euclidean")
    assert "their ids differ" in CliRunner().invoke(main, "compare a.csv moved.parquet --id-column id").stderr


@pytest.mark.parametrize(("score", "title"), [("log-loss", "Log loss"), ("map-at-r", "MAP@R")])
def test_compare_by_another_score(embeddings, score, title):
    output = run(f"compare poor.npz good.npz --score {score}").stdout
    assert "Best on the training rows is good.npz" in output
    assert f"{title}, " in output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare good.npz", "two files or more"),
        ("compare good.npz shuffled.npz", "shuffled.npz does not hold the rows of good.npz"),
        ("compare good.npz data.npz", "data.npz does not hold the rows of good.npz"),
        ("compare good.npz poor.npz --test good.npz", "give one for each"),
        ("compare good.npz poor.npz --cv none", "needs both validation and test rows"),
        ("compare good.npz poor.npz --json poor.npz", "poor.npz"),
        ("audit good.npz -o good.npz", "good.npz"),
    ],
)
def test_refusals(embeddings, line, message):
    before = Path("poor.npz").read_bytes()
    assert message in run(line, 1).stderr
    assert Path("poor.npz").read_bytes() == before


def test_compare_predicts_numbers():
    np.savez("whole.npz", X=ROWS, y=ROWS[:, 0] + 0.5)
    np.savez("noise.npz", X=ROWS[:, 2:], y=ROWS[:, 0] + 0.5)
    assert "It is better than noise.npz" in run("compare noise.npz whole.npz --task regression --plot p.svg").stdout
