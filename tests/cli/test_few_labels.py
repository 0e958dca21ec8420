"""From a file without labels, through `select` and a spreadsheet, to `tune`; and `audit` on such a file."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from items import LABELS, TEXTS, predicted, run, stand_in, write_images, write_settings, write_table
from naive_labelling import rings
from scipy import sparse

import metricknn as mk

pytestmark = [pytest.mark.usefixtures("folder", "embedding_cache"), pytest.mark.slow]
QUICK = ["--metric", "euclidean", "--norm", "none", "--method", "none", "--no-probe", "--cv", "3"]
ROWS, RINGS = rings(400)


def lines_of(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fill(name, label_of):
    lines = lines_of(name)
    columns = {key: [line[key] for line in lines] for key in lines[0]}
    write_table(name, columns | {"label": [line["label"] or label_of(line) for line in lines]})
    return lines


def write_rings(name):
    colours = np.array(["red", "blue"])[np.arange(400) // 2 % 2]
    writers = {
        "rows.npy": lambda: np.save(name, ROWS.astype(np.float32)),
        "split.npz": lambda: np.savez(name, X_train=ROWS, y_train=RINGS, X_test=-ROWS[:9], y_test=RINGS[:9]),
        "sparse.npz": lambda: sparse.save_npz(name, sparse.csr_array(ROWS)),
        "bare.csv": lambda: np.savetxt(name, ROWS, delimiter=","),
        "commas.csv": lambda: pd.DataFrame(ROWS, columns=["a", "b"]).to_csv(name, sep=";", decimal=",", index=False),
        "table.csv": lambda: write_table(
            name, {"a": ROWS[:, 0], "colour": colours, "b": ROWS[:, 1], "label": [""] * 400}
        ),
        "lists.parquet": lambda: pd.DataFrame({"note": RINGS, "embedding": list(ROWS)}).to_parquet(name),
    }
    writers[name]()


@pytest.mark.parametrize(
    "name", ["rows.npy", "split.npz", "sparse.npz", "bare.csv", "commas.csv", "table.csv", "lists.parquet"]
)
def test_the_sheet_holds_the_rows_of_its_source(name):
    write_rings(name)
    run("select", name, "--budget", 16, "-o", "sheet.csv")
    lines = fill("sheet.csv", lambda line: RINGS[int(line["row"])])
    numbers = [int(line["row"]) for line in lines]
    found = mk.load_dataset("sheet.csv", unlabelled=name, categorical="auto")
    assert found.test is None and len(found.unlabelled) == 400
    assert (found.labels == RINGS[numbers]).all()
    assert np.flatnonzero(found.unlabelled.among(found.training.signatures)).tolist() == sorted(numbers)


def test_two_rounds_and_a_model():
    write_rings("rows.npy")
    run("select", "rows.npy", "--budget", 11, "-o", "first.csv")
    *first, skipped = lines_of("first.csv")
    fill("first.csv", lambda line: RINGS[int(line["row"])] * (line != skipped))
    assert "may hold labels" in run("select", "rows.npy", "--budget", 10, "-o", "first.csv", fails=True).output
    run("select", "rows.npy", "--budget", 8, "--labelled", "first.csv", "-o", "second.csv")
    second = fill("second.csv", lambda line: RINGS[int(line["row"])])
    assert [line["row"] for line in second[:10]] == [line["row"] for line in first]
    assert [bool(line["label"]) for line in second] == [True] * 10 + [False] * 8
    assert len({line["row"] for line in second}) == 18
    tuned = run("tune", "second.csv", "--unlabelled", "rows.npy", *QUICK, "-o", "model.npz")
    assert "18 training rows, 400 without labels, no test rows" in tuned.output
    assert np.mean([line["label"] for line in predicted("model.npz", "rows.npy")] == RINGS) > 0.98


@pytest.mark.usefixtures("quick_maps")
def test_empty_cells_are_rows_without_labels():
    labels = np.where(np.arange(400) < 20, RINGS, "")
    write_table("rows.csv", {"a": ROWS[:, 0], "b": ROWS[:, 1], "label": labels})
    queries, truth = rings(60, seed=1)
    write_table("test.csv", {"a": queries[:, 0], "b": queries[:, 1], "label": np.r_[truth[:57], truth[1:4][::-1]]})
    tuned = run("tune", "rows.csv", "--test", "test.csv", *QUICK, "--report", "page.html", "--json", "-")
    assert "spread labels" in json.loads(tuned.stdout)["verdict"]
    assert "spread labels" in Path("page.html").read_text()
    assert "380 rows without labels are not checked" in run("audit", "rows.csv").output
    assert "is empty" in run("eval", "rows.csv", fails=True).output
    assert "is empty" in run("tune", "test.csv", "--test", "rows.csv", fails=True).output
    run("select", "rows.csv", "--budget", 3, "-o", "sheet.csv")
    assert [line["label"] for line in lines_of("sheet.csv")] == [*RINGS[:20], "", "", ""]


def test_a_sheet_of_texts_gets_the_encoder_of_the_embedded_rows(monkeypatch):
    stand_in(monkeypatch)
    write_table("tickets.csv", {"id": [f"t{row}" for row in range(45)], "text": TEXTS})
    run("embed", "tickets.csv", "--encoder", write_settings("encoder"), "-o", "rows.npz")
    run("select", "rows.npz", "--budget", 9, "-o", "sheet.csv")
    assert "no row has a label yet" in run("tune", "sheet.csv", "--unlabelled", "rows.npz", fails=True).output
    lines = fill("sheet.csv", lambda line: LABELS[TEXTS.index(line["text"])])
    assert all(TEXTS[int(line["id"][1:])] == line["text"] for line in lines)
    run("tune", "sheet.csv", "--unlabelled", "rows.npz", *QUICK, "-o", "model.npz")
    assert mk.load("model.npz").data.schema.encoder.kind == "text"


def test_a_sheet_of_images_finds_them_from_its_own_folder(monkeypatch):
    stand_in(monkeypatch)
    Path("flat").mkdir()
    Path("out").mkdir()
    for path in write_images("images"):
        path.rename(f"flat/{path.parent.name}_{path.name}")
    encoder = ["--encoder", write_settings("encoder", preprocessor_config={})]
    assert "Rows to keep: 36 of 36" in run("audit", "flat", *encoder).output
    run("select", "flat", *encoder, "--budget", 9, "-o", "out/sheet.csv")
    fill("out/sheet.csv", lambda line: line["path"].removeprefix("../flat/").partition("_")[0])
    run("tune", "out/sheet.csv", "--unlabelled", "flat", *encoder, *QUICK, "-o", "model.npz")
    assert [line["label"] for line in predicted("model.npz", "flat")] == np.repeat(
        ["blue", "green", "red"], 12
    ).tolist()


def test_an_audit_without_labels_writes_the_rows_to_keep():
    texts = [*TEXTS[:20], "=1+1 is my card", TEXTS[3], TEXTS[3].upper()]
    write_table("tickets.csv", {"id": [f"t{row}" for row in range(23)], "text": texts})
    audited = run("audit", "tickets.csv", "-o", "keep.csv", "--json", "audit.json")
    assert "3 rows in 1 cluster" in audited.output
    assert [line["text"] for line in lines_of("keep.csv")] == [*TEXTS[:20], "'=1+1 is my card"]
    assert json.loads(Path("audit.json").read_text())["clusters"] == [[3, 21, 22]]
    assert "leave out --values" in run("audit", "tickets.csv", "--values", fails=True).output


def test_a_second_round_keeps_the_labels_and_numbers_that_a_spreadsheet_saved():
    signs = np.where(RINGS[0] == RINGS, "+ve", "-ve")
    write_table("rows.csv", {"-a": ROWS[:, 0], "b": ROWS[:, 1]})
    run("select", "rows.csv", "--budget", 8, "-o", "first.csv")
    first = pd.read_csv("first.csv")
    first.assign(label=signs[first.row]).to_csv("first.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    run("select", "rows.csv", "--labelled", "first.csv", "--budget", 8, "-o", "second.csv")
    numbers = [int(line["row"]) for line in fill("second.csv", lambda line: signs[int(line["row"])])]
    found = mk.load_dataset("second.csv", unlabelled="rows.csv")
    assert found.labels.tolist() == signs[numbers].tolist()
    assert found.feature_names == ("-a", "b") and np.allclose(found.references, ROWS[numbers], 0, 1e-12)


def test_nan_in_an_array_is_no_label_and_minus_one_is_refused():
    is_known = np.arange(400) % 25 == 0
    codes = np.arange(400) % 3
    np.savez("nan.npz", X=ROWS, y=np.where(is_known, codes, np.nan))
    found = mk.load_dataset("nan.npz", partly_labelled=True)
    assert found.labels.tolist() == codes[is_known].tolist() and len(found.unlabelled) == 384
    run("select", "nan.npz", "--budget", 2, "-o", "sheet.csv")
    assert [line["label"] for line in lines_of("sheet.csv")] == [*map(str, codes[is_known]), "", ""]
    np.savez("marked.npz", X=ROWS, y=np.where(is_known, codes, -1))
    assert (
        "384 of the 400 labels are -1" in run("select", "marked.npz", "--budget", 2, "-o", "no.csv", fails=True).output
    )


@pytest.mark.parametrize("flag", ["--test", "--unlabelled"])
def test_text_columns_are_not_on_offer_if_another_file_lacks_them(flag):
    rows = pd.DataFrame(ROWS, columns=["a", "b"]).assign(label=RINGS)
    rows[:30].assign(town=["Oslo", "Bern"] * 15).to_csv("known.csv", index=False)
    rows[30:60].to_csv("others.csv", index=False)
    assert "left out 'town' (text)" in run("tune", "known.csv", flag, "others.csv", *QUICK).output


def test_texts_of_equally_many_words_are_one_column():
    write_table("names.csv", {"text": [f"order {number} late" for number in range(30)]})
    run("select", "names.csv", "--budget", 30, "-o", "sheet.csv")
    assert all(line["text"] == f"order {line['row']} late" for line in lines_of("sheet.csv"))


@pytest.mark.parametrize("settings", [{"score": "map"}, {"score": "eer"}, {"retrieval": True}])
def test_spread_labels_never_say_what_is_relevant(settings):
    with pytest.raises(ValueError, match="guessed labels for true ones"):
        mk.tune(ROWS[:20], RINGS[:20], ROWS[20:40], RINGS[20:40], unlabelled=ROWS[40:], methods=(), **settings)


def test_references_of_a_model_with_spread_labels_are_removed_by_their_ids():
    picks = mk.select(ROWS, 12)
    settings = {"metrics": "euclidean", "norms": "none", "methods": (), "probe": False, "cv": 3}
    mk.tune(ROWS[picks], RINGS[picks], unlabelled=ROWS, **settings).model.save("model.npz")
    Path("gone.txt").write_text("0\nunlabelled 1\n")
    run("update", "model.npz", "--remove", "gone.txt", "-o", "new.npz")
    assert set(mk.load("model.npz").reference_ids) - set(mk.load("new.npz").reference_ids) == {0, "unlabelled 1"}


def test_measurements_among_blanks_get_a_warning_and_sentences_a_note():
    labels = [f"{value:.4f}" for value in ROWS[:40, 1]] + [""] * 360
    texts = [f"this is ticket {row}" for row in range(400)]
    write_table("rows.csv", {"a": ROWS[:, 0], "body": texts, "label": labels})
    with pytest.warns(UserWarning, match="to predict numbers"):
        found = mk.load_dataset("rows.csv", partly_labelled=True)
    assert "left out 'body' (sentences); `text_column` embeds" in " ".join(found.notes)
