import json
from pathlib import Path

import naive_evaluation
import naive_retrieval as naive
import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

pytestmark = pytest.mark.usefixtures("folder")
ROWS, LABELS, QUERIES, TRUTH = naive_evaluation.split(150, classes=6)
SAME = TRUTH[:, None] == LABELS


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def scores(line):
    found = json.loads(run(f"eval-retrieval {line} --json -").stdout)["results"][0]["scores"]
    return pytest.approx({key: estimate["value"] for key, estimate in found.items()})


def write(path, rows, **columns):
    lines = [[*columns, *"abcdef"], *([*cells, *row] for row, *cells in zip(rows, *columns.values(), strict=True))]
    Path(path).write_text("\n".join(",".join(map(str, line)) for line in lines))


def test_cameras_in_a_column_and_a_split_file():
    cameras = np.array(["east", "west", "door", "west", "east"] * 18)
    write("gallery.csv", ROWS, label=LABELS, camera=cameras)
    write("queries.csv", QUERIES, camera=cameras[30:], label=TRUTH)
    distances = naive.squared(QUERIES, ROWS)
    hidden = SAME & (cameras[30:, None] == cameras)
    assert scores("gallery.csv queries.csv --groups camera --at 3") == naive.scores(distances, SAME, hidden, at=[3])
    np.savez("split.npz", X_train=ROWS, y_train=LABELS, X_test=QUERIES, y_test=TRUTH)
    assert scores("split.npz") == naive.scores(distances, SAME)
    assert "leave out --query-labels" in run("eval-retrieval split.npz --query-labels y.txt", 1).output


def test_judgements_by_id_teach_a_model_of_the_documents_alone():
    write("corpus.csv", ROWS, id=[f"d{90 - row}" for row in range(90)])
    write("queries.csv", QUERIES, id=range(1, 61))
    lines = [f"{query + 1}\td{90 - row}\t1\n" for query, row in np.argwhere(SAME)]
    Path("train.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(lines[:600]))
    Path("test.tsv").write_text("".join(lines[600:]) + "unknown\td1\t1\n")
    given = "corpus.csv queries.csv --id-column id --relevant test.tsv"
    assert scores(given) == naive.scores(naive.squared(QUERIES[40:], ROWS), SAME[40:])
    learned = run("learn rca corpus.csv --queries queries.csv --id-column id --relevant train.tsv -o model.npz")
    assert "held-out queries" in " ".join(learned.output.split())
    model = mk.load("model.npz")
    assert len(model.data) == 90
    assert scores(f"{given} --model model.npz") == naive.scores(
        naive.squared(model.transform(QUERIES[40:]), model.transform(ROWS)), SAME[40:]
    )
    assert "such as 'unknown', were not given" in " ".join(run(f"eval-retrieval {given}").output.split())
    assert "cannot judge" in run(f"eval-retrieval {given.replace('test', 'train')} --model model.npz", 1).output
    assert "give both" in run("learn rca corpus.csv --relevant train.tsv", 1).output


def test_a_models_table_is_read_as_the_model_reads_it():
    towns = np.array(["Oslo", "Bern", ""] * 30)
    write("train.csv", ROWS, label=LABELS, town=towns, ward=np.arange(90) // 2)
    write("new.csv", QUERIES, town=towns[30:], label=TRUTH, ward=np.zeros(60, int))
    run("eval train.csv --categorical --groups ward --k 1 --test-size 0 -o model.npz")
    data = mk.load_dataset("train.csv", test="new.csv", categorical=True, drop=["ward"])
    model = mk.load("model.npz")
    distances = naive.squared(model.transform(data.queries), model.transform(data.references))
    assert scores("train.csv new.csv --model model.npz") == naive.scores(distances, SAME)


def test_a_split_file_keeps_both_parts_under_a_model():
    np.savez("split.npz", X_train=ROWS, y_train=LABELS, X_test=QUERIES, y_test=TRUTH)
    mk.Pipeline(k=1).fit(ROWS, LABELS).save("model.npz")
    assert scores("split.npz --model model.npz") == naive.scores(naive.squared(QUERIES, ROWS), SAME)
